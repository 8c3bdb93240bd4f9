package joinplan

import (
	"context"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const exciteName = "squeeze-and-excite"

// ExciteConfig is a [joined.Excite] with a config for its source, whose Product is nil if there is none.
type ExciteConfig struct {
	joined.Excite
	From   LayerConfig
	Tuning tuning.Options
}

// NewExcite plans squeeze-and-excite, on a device that compiles kernels.
func NewExcite(ctx context.Context, dev *executor.Device, c ExciteConfig) (*plan.Plan, error) {
	p, err := c.Problem(dev)
	if err != nil {
		return nil, err
	}
	return plan.New(ctx, dev, p, c.Tuning)
}

// Problem checks a config. Only its candidates need the device.
func (c ExciteConfig) Problem(dev *executor.Device) (plan.Problem, error) {
	p, t := c.Excite, c.DType
	images := t.Shape(p.Images, p.Pixels, p.Channels)
	operands := []plan.Operand{plan.In("X", images), {}, {}, {}, plan.Out("Y", images, "X")}
	if c.From.Product != nil {
		source, err := c.From.check(dev)
		if err != nil {
			return plan.Problem{}, errs.In(exciteName, err)
		}
		p.Source, operands = &source.Layer, source.product.Operands
	}
	operands = append(operands,
		plan.In("ReduceW", t.Shape(p.Hidden, p.Channels)), plan.In("ReduceBias", t.Shape(p.Hidden)).If(p.Reduce.Bias),
		plan.In("ExpandW", t.Shape(p.Channels, p.Hidden)), plan.In("ExpandBias", t.Shape(p.Channels)).If(p.Expand.Bias))
	operands = appendOperands(operands, p.Epilogue, p.Images*p.Pixels)
	return plan.Problem{Name: exciteName, Key: p, Operands: operands, Candidates: portable(dev, p, gpu.Excite)}, nil
}

// portable offers kernels for a problem that no platform has its own for.
func portable[P any](dev *executor.Device, p P, offer func(driver.Description, P) []driver.Candidate) func() []driver.Candidate {
	return func() []driver.Candidate {
		if _, ok := dev.Driver().(driver.Compiler); !ok {
			return nil
		}
		return offer(dev.Description(), p)
	}
}

func appendOperands(operands []plan.Operand, e expr.Epilogue, rows int) []plan.Operand {
	for i, o := range e.Operands {
		operands = append(operands, plan.In(OperandName(i), o.Shape(rows)))
	}
	return operands
}
