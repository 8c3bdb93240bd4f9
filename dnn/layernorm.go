package dnn

import (
	"cmp"
	"context"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const layerNormName = "dnn: layer norm"

// LayerNormConfig describes Y = (X - Mean) * InvStdDev * Scale + Offset, where the statistics are those of the last
// axes of X, and InvStdDev is 1 / sqrt(biased variance + Epsilon). It serves the forward and the backward pass.
type LayerNormConfig struct {
	X executor.Shape
	// Axes is how many of the last axes are normalised together: 1 if it is 0.
	Axes int
	// RMS makes it RMS normalisation, which takes the mean to be 0 and has no Mean operand.
	RMS bool
	// Epsilon is 1e-5 if it is 0.
	Epsilon float64
	// Scale and Offset say whether that operand is given. Each has the shape of the normalised axes.
	Scale, Offset bool
	// Parameters is their type: F32, or that of X, as it is by default.
	Parameters executor.DType
	// Statistics makes the forward pass write Mean and InvStdDev, which the backward pass needs.
	// They are F32, with the shape of the other axes.
	Statistics bool
	// Residual normalises X + Residual, and Sum writes that too. The backward pass takes the sum as its X.
	Residual, Sum bool
	Tuning        tuning.Options
}

// LayerNormArgs holds the operands of the forward pass. Y and Sum may each be X or Residual.
type LayerNormArgs struct {
	X, Residual, Scale, Offset *executor.Tensor
	Y, Sum, Mean, InvStdDev    *executor.Tensor
}

// LayerNorm is planned layer or RMS normalisation.
type LayerNorm struct{ planned }

// Shapes checks the config and returns the shapes of the parameters and the statistics.
func (c LayerNormConfig) Shapes() (NormShapes, error) {
	_, shapes, err := c.problem(false)
	return shapes, errs.In(layerNormName, err)
}

func (c LayerNormConfig) problem(backward bool) (p dnndriver.LayerNorm, s NormShapes, err error) {
	first := c.X.Rank() - cmp.Or(c.Axes, 1)
	switch err := checkFloat("input", c.X); {
	case err != nil:
		return p, s, err
	case c.Axes < 0 || first < 0:
		return p, s, errs.Invalid("input %v does not have %d axes to normalise", c.X.Dims, cmp.Or(c.Axes, 1))
	case c.Sum && !c.Residual:
		return p, s, errs.Invalid("Sum is set, but there is no Residual to add")
	}
	p.Norm, err = checkNorm(dnndriver.Norm{
		Backward: backward, DType: c.X.DType, Parameters: c.Parameters, Epsilon: c.Epsilon,
		Scale: c.Scale, Offset: c.Offset, Statistics: c.Statistics,
	})
	if err != nil {
		return p, s, err
	}
	s = NormShapes{Parameters: p.Parameters.Shape(c.X.Dims[first:]...), Statistics: executor.F32.Shape(c.X.Dims[:first]...)}
	p.Rows, p.Count = s.Statistics.Len(), s.Parameters.Len()
	p.RMS, p.Residual, p.Sum = c.RMS, c.Residual && !backward, c.Sum && !backward
	return p, s, nil
}

func (c LayerNormConfig) plan(ctx context.Context, dev *executor.Device, backward bool) (*plan.Plan, error) {
	p, shapes, err := c.problem(backward)
	if err != nil {
		return nil, errs.In(layerNormName, err)
	}
	operands := shapes.operands(p.Norm, c.X, !p.RMS)
	if !backward {
		operands = append(operands, plan.In("Residual", c.X).If(p.Residual), plan.Out("Sum", c.X, "X", "Residual").If(p.Sum))
	}
	return plan.New(ctx, dev, plan.ClearedIfEmpty(c.X, plan.Problem{
		Name: layerNormName, Key: p, Operands: operands,
		Candidates: plan.Offers(dev, p, dnndriver.LayerNormProvider.LayerNorm, gpu.LayerNorm),
	}), c.Tuning)
}

// NewLayerNorm plans the forward pass.
func NewLayerNorm(ctx context.Context, dev *executor.Device, c LayerNormConfig) (*LayerNorm, error) {
	return as[LayerNorm](c.plan(ctx, dev, false))
}

// NewLayerNormGrad plans the backward pass.
func NewLayerNormGrad(ctx context.Context, dev *executor.Device, c LayerNormConfig) (*NormGrad, error) {
	return as[NormGrad](c.plan(ctx, dev, true))
}

// Forward enqueues the normalisation.
func (p *LayerNorm) Forward(s *executor.Stream, a LayerNormArgs) error {
	return plan.OrZero(p).run(s, a.X, a.Scale, a.Offset, a.Y, a.Mean, a.InvStdDev, a.Residual, a.Sum)
}

// Close releases the plan, once the work that uses it has finished.
func (p *LayerNorm) Close() error { return plan.OrZero(p).plan.Close() }
