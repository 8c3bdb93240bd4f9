package ir

import (
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// MatMul multiplies batches of matrices as NumPy does.
type MatMul struct {
	TransposeA, TransposeB bool
	// Scale, unless it is 0, multiplies the sums before they are rounded.
	Scale float64
}

func (MatMul) operands() (args, results []string) { return Dense{}.operands() }

func (MatMul) traits() Traits { return Traits{Half: Product, Arithmetic: true} }

// Config returns the product to run. A vector has become a matrix in it.
func (op MatMul) Config(args []executor.Shape) (blas.GEMMConfig, error) {
	c := blas.GEMMConfig{A: args[0], B: args[1], TransposeA: op.TransposeA, TransposeB: op.TransposeB}
	if c.A.Rank() == 1 {
		c.A, c.TransposeA = c.A.DType.Shape(1, c.A.Len()), false
	}
	if c.B.Rank() == 1 {
		c.B, c.TransposeB = c.B.DType.Shape(c.B.Len(), 1), false
	}
	if c.A.Rank() <= 2 || c.B.Rank() <= 2 {
		return c, nil
	}
	batchOf := func(s executor.Shape) []int { return s.Dims[:s.Rank()-2] }
	if _, ok := broadcast(batchOf(c.A), batchOf(c.B)); !ok {
		return c, errs.Invalid("the batches of %v and %v do not broadcast together", c.A.Dims, c.B.Dims)
	}
	return c, nil
}

func (op MatMul) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c, err := op.Config(args)
	if err != nil {
		return nil, err
	}
	out, err := c.Output()
	if err != nil {
		return nil, err
	}
	if rows := out.Rank() - 2; args[0].Rank() == 1 {
		out.Dims = slices.Delete(out.Dims, rows, rows+1)
	}
	if args[1].Rank() == 1 {
		out.Dims = out.Dims[:out.Rank()-1]
	}
	return one(out, nil)
}

func (op MatMul) products(args, results []executor.Shape) float64 {
	a := args[0].Dims
	inner := a[len(a)-1]
	if op.TransposeA && len(a) > 1 {
		inner = a[len(a)-2]
	}
	return float64(results[0].Len()) * float64(inner)
}

func (op MatMul) backward(b *backprop) []Value {
	c, _ := op.Config(b.node.ArgShapes())
	y, _ := c.Output()
	if c.B.Rank() == 2 && !c.TransposeA {
		// One product over all rows sums B's gradient without storing one for each matrix of the batch.
		rows := executor.Shape{Dims: y.Dims[:y.Rank()-1]}.Len()
		c.A.Dims, y.Dims = []int{rows, c.A.Dims[c.A.Rank()-1]}, []int{rows, y.Dims[y.Rank()-1]}
	}
	left, right, dy := b.reshape(b.x, c.A.Dims...), b.reshape(b.node.Args[1], c.B.Dims...), b.reshape(b.dy, y.Dims...)
	return b.each(func(i int, arg Value) Value {
		var product Value
		switch {
		case i == 0 && c.TransposeA:
			product = b.add(MatMul{TransposeA: c.TransposeB, TransposeB: true, Scale: op.Scale}, right, dy)
		case i == 0:
			product = b.add(MatMul{TransposeB: !c.TransposeB, Scale: op.Scale}, dy, right)
		case c.TransposeB:
			product = b.add(MatMul{TransposeA: true, TransposeB: c.TransposeA, Scale: op.Scale}, dy, left)
		default:
			product = b.add(MatMul{TransposeA: !c.TransposeA, Scale: op.Scale}, left, dy)
		}
		return b.reshape(b.sumTo(product, []executor.Shape{c.A, c.B}[i].Dims...), arg.Shape().Dims...)
	})
}

func (op MatMul) Lower(n *Node, t Target) []Call { return Dense{Product: op}.Lower(n, t) }

// Dense is a MatMul with an epilogue. Only fusion makes it.
type Dense struct {
	Product        MatMul
	Bias, Residual bool
	Activation     blas.Activation
}

func (op Dense) operands() (args, results []string) {
	return names("A", "B", when(op.Bias, "Bias"), when(op.Residual, "Residual")), names("C")
}

func (op Dense) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	return op.Product.Infer(args[:2], dims)
}

func (op Dense) products(args, results []executor.Shape) float64 {
	return op.Product.products(args, results)
}

func (op Dense) configFor(n *Node, t Target) blas.GEMMConfig {
	c, _ := op.Product.Config(n.ArgShapes())
	c.Bias, c.Residual, c.Activation, c.Unscaled = op.Bias, op.Residual, op.Activation, op.Product.Scale == 0
	c.AllowTF32, c.ConstantB, c.FrozenB = t.AllowTF32, n.hasConstant("B", "Bias"), t.FreezeWeights && n.hasConstant("B")
	return c
}

func (op Dense) Lower(n *Node, t Target) []Call {
	var scale *blas.Scale
	if op.Product.Scale != 0 {
		scale = &blas.Scale{Alpha: complex(op.Product.Scale, 0)}
	}
	c := op.configFor(n, t)
	out, _ := c.Output()
	calls := library(n, c, blas.NewGEMM, func(gemm *blas.GEMM, s *executor.Stream, args blas.GEMMArgs) error {
		args.Scale = scale
		return gemm.Run(s, args)
	})
	// The scale is no part of the config, but a kernel is bound to it.
	calls[0].Key = []any{calls[0].Key, op.Product.Scale}
	bias := out.DType.Shape(out.Dims[out.Rank()-1])
	return reshaped(calls, map[string]executor.Shape{"A": c.A, "B": c.B, "Bias": bias, "Residual": out, "C": out})
}
