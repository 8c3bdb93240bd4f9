package dnn

import (
	"context"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

const poolGradName = "dnn: pool gradient"

// PoolGradArgs holds the operands of pooling's backward pass. X is given only with MaxPool, where all of a window's
// gradient goes to its winner.
type PoolGradArgs struct {
	DY, X, DX *executor.Tensor
}

// PoolGrad is the planned backward pass of pooling.
type PoolGrad struct{ planned }

// NewPoolGrad plans the backward pass, on which the config's Indices has no effect.
func NewPoolGrad(ctx context.Context, dev *executor.Device, c PoolConfig) (*PoolGrad, error) {
	pool, y, err := c.problem()
	if err != nil {
		return nil, errs.In(poolGradName, err)
	}
	problem := dnndriver.PoolGrad{Pool: pool}
	return as[PoolGrad](plan.New(ctx, dev, plan.Problem{
		Name:       poolGradName,
		Key:        problem,
		Operands:   []plan.Operand{plan.In("DY", y), plan.In("X", c.X).If(c.Mode == MaxPool), plan.Out("DX", c.X)},
		Candidates: plan.Offers(dev, problem, dnndriver.PoolGradProvider.PoolGrad, gpu.PoolGrad),
	}, c.Tuning))
}

// Backward enqueues the backward pass.
func (p *PoolGrad) Backward(s *executor.Stream, a PoolGradArgs) error {
	return plan.OrZero(p).run(s, a.DY, a.X, a.DX)
}

// Close releases the plan, once the work that uses it has finished.
func (p *PoolGrad) Close() error { return plan.OrZero(p).plan.Close() }
