package compute

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// GEMM multiplies matrices, and applies the epilogue to each tile before it leaves the cache.
func GEMM(p blasdriver.GEMM, args Args) {
	switch p.DType {
	case executor.C64:
		complexGEMM[complex64](p, args)
	case executor.C128:
		complexGEMM[complex128](p, args)
	case executor.F64:
		gemm(p, args, doubles)
	default:
		gemm(p, args, floats)
	}
}

func gemm[T float](p blasdriver.GEMM, args Args, open func(executor.DType, driver.Ptr, int) *array[T]) {
	spanA, spanB, spanC := p.Spans()
	a, b := open(p.DType, args.Operands[0], spanA).strided(0, p.LeadingA), open(p.DType, args.Operands[1], spanB).strided(0, p.LeadingB)
	if p.TransposeA {
		a = a.transposed()
	}
	if p.TransposeB {
		b = b.transposed()
	}
	e := epilogue[T]{out: open(p.DType, args.Operands[2], spanC), alpha: T(args.Scalars[0]), beta: T(args.Scalars[2])}
	e.function, e.activates = productActivations[p.Activation]
	if p.Bias {
		e.bias = open(p.DType, args.Operands[3], p.N).view(span{0, p.N}, new(buffer))
	}
	if p.Residual {
		e.residual = open(p.DType, args.Operands[4], spanC)
	}
	frozenB := args.frozenIf(p.FrozenB, 1)
	if e.alpha == 0 {
		p.K = 0
	}
	product[T]{m: p.M, n: p.N, k: p.K, a: a, b: b, frozenB: frozenB}.runBatch(p.Products(), func(i int) (at origin) {
		at.a, at.b, at.out = p.Offsets(i)
		return at
	}, &e, p.LeadingC)
}

// productActivations holds all but the identity.
var productActivations = map[blasdriver.Activation]vector.Function{
	blasdriver.Relu: vector.Relu, blasdriver.Relu6: vector.Relu6, blasdriver.Sigmoid: vector.Sigmoid, blasdriver.Tanh: vector.Tanh,
	blasdriver.Gelu: vector.Gelu, blasdriver.GeluTanh: vector.GeluTanh, blasdriver.Silu: vector.Silu,
}
