package dnn

import (
	"context"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

const (
	convDataGradName   = "dnn: conv data gradient"
	convFilterGradName = "dnn: conv filter gradient"
	convBiasGradName   = "dnn: conv bias gradient"
)

// ConvDataGradArgs holds the operands of the gradient at X.
//
// Here and in a convolution's other gradients, DY is the gradient at the activation's input, which is also that at
// Residual. The config's Bias, Residual and Activation therefore have no effect: see [NewActivateGrad].
type ConvDataGradArgs struct {
	DY, W, DX *executor.Tensor
}

// ConvFilterGradArgs holds the operands of the gradient at W. DY is as in [ConvDataGradArgs].
type ConvFilterGradArgs struct {
	DY, X, DW *executor.Tensor
}

// ConvBiasGradArgs holds the operands of the gradient at Bias. DY is as in [ConvDataGradArgs].
type ConvBiasGradArgs struct {
	DY, DBias *executor.Tensor
}

type (
	// ConvDataGrad is the planned gradient of a convolution at its input.
	ConvDataGrad struct{ planned }
	// ConvFilterGrad is the planned gradient of a convolution at its filter.
	ConvFilterGrad struct{ planned }
	// ConvBiasGrad is the planned gradient of a convolution at its bias.
	ConvBiasGrad struct{ planned }
)

// NewConvDataGrad plans the gradient at X.
func NewConvDataGrad(ctx context.Context, dev *executor.Device, c ConvConfig) (*ConvDataGrad, error) {
	conv, y, err := c.problem()
	if err != nil {
		return nil, errs.In(convDataGradName, err)
	}
	return as[ConvDataGrad](plan.New(ctx, dev, plan.Problem{
		Name:     convDataGradName,
		Key:      convGradKey{conv, c.Transposed},
		Operands: []plan.Operand{plan.In("DY", y), plan.In("W", c.W), plan.Out("DX", c.X)},
		Candidates: func() []driver.Candidate {
			if c.Transposed {
				return rearranged(convCandidates(dev, conv, epilogue{}), 0, 1, absent, absent, 2)
			}
			return convGradCandidates(dev, dnndriver.ConvGrad{Mode: dnndriver.ConvDataGrad, Conv: conv})
		},
	}, c.Tuning))
}

// NewConvFilterGrad plans the gradient at W.
func NewConvFilterGrad(ctx context.Context, dev *executor.Device, c ConvConfig) (*ConvFilterGrad, error) {
	conv, y, err := c.problem()
	if err != nil {
		return nil, errs.In(convFilterGradName, err)
	}
	return as[ConvFilterGrad](plan.New(ctx, dev, plan.Problem{
		Name:     convFilterGradName,
		Key:      convGradKey{conv, c.Transposed},
		Operands: []plan.Operand{plan.In("DY", y), plan.In("X", c.X), plan.Out("DW", c.W)},
		Candidates: func() []driver.Candidate {
			candidates := convGradCandidates(dev, dnndriver.ConvGrad{Mode: dnndriver.ConvFilterGrad, Conv: conv})
			if c.Transposed {
				return rearranged(candidates, 1, 0, 2)
			}
			return candidates
		},
	}, c.Tuning))
}

// NewConvBiasGrad plans the gradient at Bias.
func NewConvBiasGrad(ctx context.Context, dev *executor.Device, c ConvConfig) (*ConvBiasGrad, error) {
	_, y, err := c.problem()
	if err != nil {
		return nil, errs.In(convBiasGradName, err)
	}
	e := epilogue{y: y, layout: c.Layout}
	sum := dnndriver.BiasGrad{DType: y.DType, Channels: around(y, e.axis())}
	problem := plan.Problem{
		Name:       convBiasGradName,
		Key:        sum,
		Operands:   []plan.Operand{plan.In("DY", y), plan.Out("DBias", e.vector())},
		Candidates: plan.Offers(dev, sum, dnndriver.BiasGradProvider.BiasGrad, gpu.BiasGrad),
	}
	if y.Len() == 0 {
		problem.Candidates = func() []driver.Candidate { return emptySum(1, y.DType, sum.Channels.Count) }
	}
	return as[ConvBiasGrad](plan.New(ctx, dev, problem, c.Tuning))
}

type convGradKey struct {
	Conv       dnndriver.Conv
	Transposed bool
}

func convGradCandidates(dev *executor.Device, p dnndriver.ConvGrad) []driver.Candidate {
	c := p.Conv
	inputs := c.Batch * c.InChannels * c.Window.In.Count()
	switch {
	case inputs > 0 && c.OutChannels > 0:
		return plan.Offers(dev, p, dnndriver.ConvGradProvider.ConvGrad, gpu.ConvGrad)()
	case p.Mode == dnndriver.ConvDataGrad:
		return emptySum(2, c.DType, inputs)
	}
	return emptySum(2, c.DType, c.OutChannels*c.InChannels/c.Groups*c.Window.Size.Count())
}

// emptySum offers the candidate for sums of no terms, which clears an operand.
func emptySum(operand int, t executor.DType, count int) []driver.Candidate {
	return plan.Only("empty", func(call *driver.Call) error {
		return call.Stream.Fill(call.Operands[operand], 0, t.Size(), count)
	})
}

// Backward enqueues the gradient.
func (g *ConvDataGrad) Backward(s *executor.Stream, a ConvDataGradArgs) error {
	return plan.OrZero(g).run(s, a.DY, a.W, a.DX)
}

// Close releases the plan, once the work that uses it has finished.
func (g *ConvDataGrad) Close() error { return plan.OrZero(g).plan.Close() }

// Backward enqueues the gradient.
func (g *ConvFilterGrad) Backward(s *executor.Stream, a ConvFilterGradArgs) error {
	return plan.OrZero(g).run(s, a.DY, a.X, a.DW)
}

// Close releases the plan, once the work that uses it has finished.
func (g *ConvFilterGrad) Close() error { return plan.OrZero(g).plan.Close() }

// Backward enqueues the gradient.
func (g *ConvBiasGrad) Backward(s *executor.Stream, a ConvBiasGradArgs) error {
	return plan.OrZero(g).run(s, a.DY, a.DBias)
}

// Close releases the plan, once the work that uses it has finished.
func (g *ConvBiasGrad) Close() error { return plan.OrZero(g).plan.Close() }
