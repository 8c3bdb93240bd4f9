package dnn

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const (
	convName           = "dnn: conv"
	transposedConvName = "dnn: transposed conv"
)

// ConvConfig describes Y = Activation(X ⋆ W + Bias + Residual), a cross-correlation over 1 to 3 spatial axes.
// It also serves the gradients.
type ConvConfig struct {
	// Under NHWC, X is [batch, spatial..., channels] and W is [filters, window..., channels/Groups].
	// Under NCHW, X is [batch, channels, spatial...] and W is [filters, channels/Groups, window...].
	X, W   executor.Shape
	Layout Layout
	// Stride, Dilation and Padding hold one value for each spatial axis, or one for all. They default to 1, 1 and 0.
	Stride, Dilation, Padding []int
	// PaddingAfter is the padding at the end of each axis, if that differs from Padding.
	PaddingAfter []int
	// Groups splits channels and filters into independent sets. 0 means 1.
	Groups int
	// Transposed makes ⋆ the adjoint of the convolution with this filter, which would take Y's shape to X's. W's first
	// axis then counts X's channels, and its channel axis counts Y's channels/Groups. Along each spatial axis, Y has
	// (X-1)*Stride + (window-1)*Dilation + 1 - Padding - PaddingAfter + OutputPadding elements.
	Transposed bool
	// OutputPadding must be less than Stride + PaddingAfter.
	OutputPadding []int
	// Bias and Residual say whether those operands are given.
	Bias, Residual bool
	Activation     Activation
	// AllowTF32 lets F32 products be rounded to 10 bits of mantissa, which tensor cores run several times faster.
	AllowTF32 bool
	// ConstantW promises that, whenever Forward is called, all work that writes W and Bias has finished. A kernel can
	// then fetch them while the one before it still runs.
	ConstantW bool
	// FrozenW promises that, until the plan is closed, the memory of each W given to Forward keeps its values and is
	// not freed. The host then packs each only once, and keeps that copy with the plan.
	FrozenW bool
	Tuning  tuning.Options
}

// ConvArgs holds a convolution's operands, all of one type. Bias has one value for each channel of Y, and Residual
// has Y's shape.
type ConvArgs struct {
	X, W, Bias, Residual, Y *executor.Tensor
}

// Conv is a planned convolution.
type Conv struct{ planned }

// Output checks the config and returns the shape of Y.
func (c ConvConfig) Output() (executor.Shape, error) {
	_, y, err := c.problem()
	return y, errs.In(convName, err)
}

// problem returns the config's convolution without its epilogue. That of a transposed config goes from Y to X.
func (c ConvConfig) problem() (p dnndriver.Conv, y executor.Shape, err error) {
	x, err := splitImage("input", c.X, c.Layout)
	if err != nil {
		return p, y, err
	}
	w, err := splitImage("filter", c.W, c.Layout)
	if err != nil {
		return p, y, err
	}
	p = dnndriver.Conv{
		DType: c.X.DType, Layout: c.Layout, Batch: x.count, OutChannels: w.count, Groups: cmp.Or(c.Groups, 1),
		AllowTF32: c.AllowTF32 && c.X.DType == executor.F32,
	}
	if err := c.checkFilter(x, w, p.Groups); err != nil {
		return p, y, err
	}
	p.InChannels = w.channels * p.Groups
	s := sliding{size: w.spatial, stride: c.Stride, dilation: c.Dilation, padding: c.Padding, paddingAfter: c.PaddingAfter}
	out := image{count: x.count, channels: w.count}
	switch {
	case c.Transposed:
		out.channels = p.InChannels
		p.Window, out.spatial, err = s.onto(x.spatial, c.OutputPadding)
	case len(c.OutputPadding) > 0:
		err = errs.Invalid("output padding %v applies only to a transposed convolution", c.OutputPadding)
	default:
		p.Window, out.spatial, err = s.over(x.spatial)
	}
	if err != nil {
		return p, y, err
	}
	y = out.shape(c.X.DType, c.Layout)
	return p, y, cmp.Or(checkActivation(c.Activation), errs.In("output", y.Validate()))
}

func (c ConvConfig) checkFilter(x, w image, groups int) error {
	switch {
	case c.W.DType != c.X.DType || c.W.Rank() != c.X.Rank():
		return errs.Invalid("filter %v and input %v differ in type or rank", c.W, c.X)
	case c.Transposed && w.count != x.channels:
		return errs.Invalid("transposed filter has %d input channels, but input %v has %d", w.count, c.X.Dims, x.channels)
	case groups < 1 || w.count%groups != 0 || x.channels%groups != 0:
		return errs.Invalid("%d groups do not divide %d input channels and %d filters", groups, x.channels, w.count)
	case !c.Transposed && w.channels != x.channels/groups:
		return errs.Invalid("filter has %d input channels, but input %v has %d (groups %d)", w.channels, c.X.Dims, x.channels, groups)
	case x.channels == 0:
		return errs.Invalid("input %v has no channels", c.X.Dims)
	case w.channels == 0:
		return errs.Invalid("transposed filter %v has no output channels", c.W.Dims)
	}
	return nil
}

// NewConv plans a convolution.
func NewConv(ctx context.Context, dev *executor.Device, c ConvConfig) (*Conv, error) {
	bare, y, err := c.problem()
	if err != nil {
		return nil, errs.In(convName, err)
	}
	bare.ConstantW, bare.FrozenW = c.ConstantW && !c.Transposed, c.FrozenW && !c.Transposed
	e := epilogue{y: y, layout: c.Layout, bias: c.Bias, residual: c.Residual, activation: c.Activation}
	problem := plan.Problem{
		Name: convName,
		Key:  e.fuse(bare),
		Operands: []plan.Operand{
			plan.In("X", c.X),
			plan.In("W", c.W),
			plan.In("Bias", e.vector()).If(c.Bias),
			plan.In("Residual", y).If(c.Residual),
			plan.Out("Y", y),
		},
		Candidates: func() []driver.Candidate {
			// In haste, what needs no compiling stays first.
			if haste.On(ctx) {
				return convCandidates(dev, bare, e)
			}
			return gpu.ThinFirst(dev.Description(), convCandidates(dev, bare, e))
		},
	}
	if c.Transposed {
		problem.Name = transposedConvName
		problem.Candidates = func() []driver.Candidate {
			return e.after(dev, convGradCandidates(dev, dnndriver.ConvGrad{Mode: dnndriver.ConvDataGrad, Conv: bare}), slotX, slotW, slotY)
		}
	}
	return as[Conv](plan.New(ctx, dev, problem, c.Tuning))
}

// convCandidates lists the platform's fused candidates, its bare ones followed by the epilogue, and the portable kernels.
func convCandidates(dev *executor.Device, bare dnndriver.Conv, e epilogue) []driver.Candidate {
	return plan.Offers(dev, e.fuse(bare), func(provider dnndriver.ConvProvider, p dnndriver.Conv) []driver.Candidate {
		fused := provider.Conv(p)
		if _, compiles := dev.Driver().(driver.Compiler); e.empty() || !compiles {
			return fused
		}
		return append(fused, e.after(dev, rivals(provider.Conv(bare), fused), slotX, slotW, absent, absent, slotY)...)
	}, gpu.Conv)()
}

// rivals returns the bare candidates that are worth timing with a second pass. The fused ones may all be rejected, or
// be slow, so there are always some: the first few of each library, which its candidates' names begin with.
func rivals(bare, fused []driver.Candidate) (kept []driver.Candidate) {
	const each = 4
	// Deterministic ones are counted apart, so that some remain when only they are allowed.
	type kind struct {
		library          string
		nondeterministic bool
	}
	taken := map[kind]int{}
	for _, c := range bare {
		library, _, _ := strings.Cut(c.Name, "/")
		// A kernel that can finish the sums itself always does it faster.
		fuses := slices.ContainsFunc(fused, func(f driver.Candidate) bool { return f.Name == c.Name && !f.MayDropNaN })
		if k := (kind{library, c.Nondeterministic}); !fuses && taken[k] < each {
			kept = append(kept, c)
			taken[k]++
		}
	}
	return kept
}

// Forward enqueues the convolution.
func (c *Conv) Forward(s *executor.Stream, a ConvArgs) error {
	return plan.OrZero(c).run(s, a.X, a.W, a.Bias, a.Residual, a.Y)
}

// Close releases the plan, once the work that uses it has finished.
func (c *Conv) Close() error { return plan.OrZero(c).plan.Close() }
