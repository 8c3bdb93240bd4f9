package cublas

import (
	"errors"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// Library is cuBLAS and cuBLASLt on one device. It loads nothing until it is asked for candidates.
type Library struct {
	ctx       cu.Context
	Handles   gpuhost.Pool[*session]
	LtHandles gpuhost.Pool[ltHandle]
	loaded    loaded
}

// New returns the library for a context. Its owner closes the pools of handles.
func New(ctx cu.Context) *Library {
	return &Library{
		ctx: ctx,
		Handles: gpuhost.Pool[*session]{
			Create:  newSession,
			Destroy: func(s *session) error { return errors.Join(setStream(s.handle, 0), destroy(s.handle)) },
		},
		LtHandles: gpuhost.Pool[ltHandle]{
			Create: func() (h ltHandle, err error) {
				err = ltCreate(&h)
				return h, err
			},
			Destroy: ltDestroy,
		},
	}
}

func use[H comparable](ctx cu.Context, pool *gpuhost.Pool[H], stream uintptr, fn func(H) error) error {
	return ctx.Do(func() error { return pool.Use(stream, fn) })
}

// GEMM returns cuBLAS's own choice for a matrix product, and cuBLASLt's likeliest algorithms.
func (l *Library) GEMM(g blasdriver.GEMM) (candidates []driver.Candidate) {
	if !expressible(g) {
		return nil
	}
	p, err := newProduct(g)
	if err != nil {
		return gpuhost.Declined("cublas", err)
	}
	if g.Epilogue == (blasdriver.Epilogue{}) {
		candidates = append(candidates, l.classic(workspaceFor(p.batch, p.m, p.n, p.k), hostPointers, p.multiply))
	}
	if g.DType.IsComplex() {
		return candidates
	}
	p.thorough = large(p.batch, p.m, p.n, p.k)
	light := l.light(p, func(call *driver.Call) operands {
		a, b, c, bias, residual := call.Operands[0], call.Operands[1], call.Operands[2], call.Operands[3], call.Operands[4]
		o := operands{left: b, right: a, addend: c, out: c, alpha: factor(call, 0), beta: factor(call, 1)}
		if g.Bias {
			o.bias = bias
		}
		if g.Residual {
			o.addend, o.beta = residual, 1
		}
		return o
	})
	if len(candidates) > 0 && p.borrows() && light[0].Name != lightName {
		candidates[0] = unlessBorrowing(candidates[0])
	}
	return append(candidates, light...)
}

// Conv returns cuBLASLt's likeliest algorithms for a convolution that multiplies each pixel by one matrix,
// and nothing for any other.
func (l *Library) Conv(c dnndriver.Conv) []driver.Candidate {
	w := c.Window
	pointwise := w.Size.Count() == 1 && w.Stride.Count() == 1 && w.PadBefore == dnndriver.Extent{} && w.PadAfter == dnndriver.Extent{}
	if !pointwise || c.Layout != dnndriver.NHWC || c.Groups != 1 || (c.Activation != dnndriver.Identity && c.Activation != dnndriver.Relu) {
		return nil
	}
	p, err := newProduct(blasdriver.GEMM{
		DType: c.DType, M: c.Batch * w.Out.Count(), N: c.OutChannels, K: c.InChannels,
		LeadingA: c.InChannels, LeadingB: c.InChannels, LeadingC: c.OutChannels, TransposeB: true, AllowTF32: c.AllowTF32,
	})
	if err != nil {
		return gpuhost.Declined("cublaslt", err)
	}
	if c.Bias {
		p.epilogue |= epilogueBias
	}
	if c.Activation == dnndriver.Relu {
		p.epilogue |= epilogueRelu
	}
	return l.light(p, func(call *driver.Call) operands {
		x, filter, bias, residual, y := call.Operands[0], call.Operands[1], call.Operands[2], call.Operands[3], call.Operands[4]
		o := operands{left: filter, right: x, bias: bias, addend: y, out: y, alpha: 1}
		if c.Residual {
			o.addend, o.beta = residual, 1
		}
		return o
	})
}
