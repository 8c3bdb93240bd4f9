package dnn

import (
	"cmp"
	"context"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const quantizedConvName = "dnn: quantized conv"

// QuantizedConvConfig describes a convolution of eight-bit integers, whose sums are exact in int32, or wrap:
//
//	sum = (X - ZeroX) ⋆ (W - ZeroW)
//
// Padding adds nothing to it. With no Scale, Y is that sum, as I32. Otherwise Y is sum * Scale, computed in float32. If
// Y is I8 or U8, that is rounded with ties to even, ZeroY is added, and it saturates.
type QuantizedConvConfig struct {
	// X and W are each I8 or U8. They and the five fields after them are as in [ConvConfig].
	X, W                                    executor.Shape
	Layout                                  Layout
	Stride, Dilation, Padding, PaddingAfter []int
	Groups                                  int
	// Result is the type of Y. With a Scale it may be F16, BF16, F32, I8 or U8, and 0 means F32.
	Result executor.DType
	// Bias is 0 for none, I32 for one that is added to the sums, or F32 for one that is added after Scale.
	Bias executor.DType
	// These say whether those operands are given.
	Scale, ZeroX, ZeroW, ZeroY bool
	// Relu takes what is negative to 0, before it is rounded. It needs a Scale.
	Relu bool
	// ConstantW is as in [ConvConfig], and covers the scale and all the zero points too.
	ConstantW bool
	// FrozenW is as in [ConvConfig], and covers ZeroW too.
	FrozenW bool
	Tuning  tuning.Options
}

// QuantizedConvArgs holds a quantised convolution's operands. Bias, Scale and ZeroW have a value for each filter, and
// ZeroX and ZeroY are scalars. Scale is F32, and each zero point has the type of its tensor.
type QuantizedConvArgs struct {
	X, W, Y                          *executor.Tensor
	Bias, Scale, ZeroX, ZeroW, ZeroY *executor.Tensor
}

// QuantizedConv is a planned convolution of integers.
type QuantizedConv struct{ planned }

// Output checks the config and returns the shape of Y.
func (c QuantizedConvConfig) Output() (executor.Shape, error) {
	_, y, err := c.problem()
	return y, errs.In(quantizedConvName, err)
}

func (c QuantizedConvConfig) problem() (p dnndriver.QuantizedConv, y executor.Shape, err error) {
	for _, o := range []plan.Operand{plan.In("input", c.X), plan.In("filter", c.W)} {
		if t := o.Shape.DType; t != executor.I8 && t != executor.U8 {
			return p, y, errs.Unsupported("%s is %v: want i8 or u8", o.Name, o.Shape)
		}
	}
	conv, y, err := ConvConfig{
		X: executor.F32.Shape(c.X.Dims...), W: executor.F32.Shape(c.W.Dims...), Layout: c.Layout,
		Stride: c.Stride, Dilation: c.Dilation, Padding: c.Padding, PaddingAfter: c.PaddingAfter, Groups: c.Groups,
	}.problem()
	if err != nil {
		return p, y, err
	}
	patch := conv.InChannels / conv.Groups * conv.Window.Size.Count()
	product := blasdriver.QuantizedGEMM{
		DType: c.X.DType, Result: cmp.Or(c.Result, executor.I32), Codes: c.W.DType, Bits: 8, Group: patch,
		Batch: conv.Groups, M: conv.Batch * conv.Window.Out.Count(), N: conv.OutChannels / conv.Groups, K: patch,
		Bias: c.Bias, ZeroA: c.ZeroX, ZeroC: c.ZeroY, Relu: c.Relu, FrozenB: c.FrozenW,
	}
	if c.Scale {
		product.Scale, product.Result = executor.F32, cmp.Or(c.Result, executor.F32)
	}
	if c.ZeroW {
		product.Zero = c.W.DType
	}
	y.DType = product.Result
	p = dnndriver.QuantizedConv{Product: product, Layout: c.Layout, Batch: conv.Batch, InChannels: conv.InChannels, Window: conv.Window, ConstantW: c.ConstantW}
	return p, y, ops.CheckRescaling(product)
}

// NewQuantizedConv plans a convolution of integers.
func NewQuantizedConv(ctx context.Context, dev *executor.Device, c QuantizedConvConfig) (*QuantizedConv, error) {
	p, y, err := c.problem()
	if err != nil {
		return nil, errs.In(quantizedConvName, err)
	}
	perFilter := func(name string, t executor.DType) plan.Operand {
		return plan.In(name, t.Shape(c.W.Dims[0])).If(t != 0)
	}
	return as[QuantizedConv](plan.New(ctx, dev, plan.Problem{
		Name: quantizedConvName,
		Key:  p,
		Operands: []plan.Operand{
			plan.In("X", c.X), plan.In("W", c.W), plan.Out("Y", y),
			perFilter("Bias", c.Bias), perFilter("Scale", p.Product.Scale), perFilter("ZeroW", p.Product.Zero),
			plan.In("ZeroX", c.X.DType.Shape()).If(c.ZeroX), plan.In("ZeroY", y.DType.Shape()).If(c.ZeroY),
		},
		Candidates: plan.Offers(dev, p, dnndriver.QuantizedConvProvider.QuantizedConv, gpu.QuantizedConv),
	}, c.Tuning))
}

// Forward enqueues the convolution.
func (c *QuantizedConv) Forward(s *executor.Stream, a QuantizedConvArgs) error {
	return plan.OrZero(c).run(s, a.X, a.W, a.Y, a.Bias, a.Scale, a.ZeroW, a.ZeroX, a.ZeroY)
}

// Close releases the plan, once the work that uses it has finished.
func (c *QuantizedConv) Close() error { return plan.OrZero(c).plan.Close() }
