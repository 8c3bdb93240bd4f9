// Package joinplan plans a convolution and a neighbour as one kernel, on the devices that have one. There is no portable
// form, since a program that gets no offer runs them apart.
package joinplan

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// Config has the configs that [joined.Problem]'s parts would be planned from.
type Config struct {
	Main           dnn.ConvConfig
	Shortcut, Next *dnn.ConvConfig
	Pool           *dnn.PoolConfig
	Interleaved    bool
	Tuning         tuning.Options
}

const name = "joined conv"

// Offered reports whether a device has a kernel for a config.
func Offered(dev *executor.Device, c Config) bool {
	p, err := c.problem(dev)
	return err == nil && len(p.Candidates()) > 0
}

// New plans a config. The plan's operands are in the places that package joined names.
func New(ctx context.Context, dev *executor.Device, c Config) (*plan.Plan, error) {
	p, err := c.problem(dev)
	if err != nil {
		return nil, errs.In(name, err)
	}
	return plan.New(ctx, dev, p, c.Tuning)
}

func (c Config) problem(dev *executor.Device) (plan.Problem, error) {
	if dev == nil {
		return plan.Problem{}, errs.Invalid("the device is nil")
	}
	provider, ok := dev.Driver().(joined.Provider)
	if !ok {
		return plan.Problem{}, errs.Unsupported("%v joins no convolutions", dev)
	}
	p, operands := joined.Problem{Interleaved: c.Interleaved}, make([]plan.Operand, joined.Operands)
	main, y, err := convolution(c.Main)
	if err != nil {
		return plan.Problem{}, err
	}
	p.Main = *main
	copy(operands[joined.X:], inputs("", c.Main))
	operands[joined.Residual] = plan.In("Residual", y).If(main.Residual && c.Shortcut == nil)
	operands[joined.Y] = plan.Out("Y", y).If(c.Pool == nil && !c.Interleaved)
	var z executor.Shape
	var errShortcut error
	if c.Shortcut != nil {
		p.Shortcut, _, errShortcut = convolution(*c.Shortcut)
		copy(operands[joined.ShortcutX:], inputs("Shortcut", *c.Shortcut))
	}
	if c.Next != nil {
		p.Next, z, err = convolution(*c.Next)
		copy(operands[joined.NextW:], inputs("Next", *c.Next)[joined.W:])
	} else if c.Pool != nil {
		p.Pool, z, err = Pooling(*c.Pool)
	} else if c.Interleaved {
		z, err = interleaving(*main)
	}
	operands[joined.Z] = plan.Out("Z", z)
	offers := func() []driver.Candidate { return provider.Joined(p) }
	return plan.Problem{Name: name, Key: p, Operands: operands, Candidates: offers}, cmp.Or(errShortcut, err)
}

func inputs(prefix string, c dnn.ConvConfig) []plan.Operand {
	return []plan.Operand{plan.In(prefix+"X", c.X), plan.In(prefix+"W", c.W), plan.In(prefix+"Bias", c.W.DType.Shape(c.W.Dims[0])).If(c.Bias)}
}

// convolution returns a config's problem and the shape of its result.
func convolution(c dnn.ConvConfig) (*dnndriver.Conv, executor.Shape, error) {
	y, err := c.Output()
	if err != nil || c.Layout != dnn.NHWC || c.X.Rank() != 4 || c.Transposed || c.Groups > 1 {
		return nil, y, cmp.Or(err, errs.Unsupported("only plain NHWC convolutions over two axes are joined"))
	}
	return &dnndriver.Conv{
		DType: y.DType, Batch: y.Dims[0], InChannels: c.X.Dims[3], OutChannels: y.Dims[3], Groups: 1,
		Window: window(c.X, y, c.W.Dims[1:3], c.Stride, c.Dilation, c.Padding, c.PaddingAfter),
		Bias:   c.Bias, Residual: c.Residual, Activation: c.Activation, ConstantW: c.ConstantW,
	}, y, nil
}

// Pooling returns a config's windows and the shape of its result.
func Pooling(c dnn.PoolConfig) (*dnndriver.Window, executor.Shape, error) {
	y, err := c.Output()
	if err != nil || c.Layout != dnn.NHWC || c.X.Rank() != 4 || c.Mode != dnn.MaxPool || c.Indices != dnn.NoIndices || len(c.Window) == 0 {
		return nil, y, cmp.Or(err, errs.Unsupported("only plain NHWC max pooling is joined"))
	}
	return new(window(c.X, y, c.Window, c.Stride, c.Dilation, c.Padding, c.PaddingAfter)), y, nil
}

func interleaving(c dnndriver.Conv) (executor.Shape, error) {
	w, one, padding := c.Window, dnndriver.Extent{1, 1, 1}, dnndriver.Extent{0, 1, 1}
	if w.Size != (dnndriver.Extent{1, 2, 2}) || w.Stride != one || w.Dilation != one || w.PadBefore != padding || w.PadAfter != padding || c.OutChannels%4 != 0 || c.Residual {
		return executor.Shape{}, errs.Unsupported("only four phases of 2×2 windows are interleaved")
	}
	return c.DType.Shape(c.Batch, 2*w.In[1], 2*w.In[2], c.OutChannels/4), nil
}

func window(x, y executor.Shape, size, stride, dilation, before, after []int) dnndriver.Window {
	if len(after) == 0 {
		after = before
	}
	return dnndriver.Window{
		In: extent(x.Dims[1:3], 1), Out: extent(y.Dims[1:3], 1), Size: extent(size, 1),
		Stride: extent(stride, 1), Dilation: extent(dilation, 1), PadBefore: extent(before, 0), PadAfter: extent(after, 0),
	}
}

// extent spreads none, one or two values over the height and width.
func extent(values []int, neutral int) dnndriver.Extent {
	e := dnndriver.Extent{neutral, neutral, neutral}
	copy(e[1:], slices.Repeat(values, 2))
	return e
}
