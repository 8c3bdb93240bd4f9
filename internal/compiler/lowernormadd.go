package compiler

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

func (p *planner) normAddTraining(n *ir.Node, c dnn.BatchNormConfig) []*task {
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewBatchNormTraining, func(norm *dnn.BatchNormTraining, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return norm.Forward(s, dnn.BatchNormTrainingArgs{
			X: all.next(), Scale: all.next(), Offset: all.next(), Residual: all.next(),
			Y: all.next(), Mean: all.next(), Variance: all.next(), Mask: all.nextIf(c.Mask),
		})
	})
}

func (p *planner) normAddGrad(n *ir.Node, op ir.NormAddGrad) []*task {
	c := op.Of.Config(n.Shapes[0])
	c.DY2, c.Tuning = op.DY2, p.opts.Tuning
	return call(p, n, c, dnn.NewBatchNormGrad, func(grad *dnn.BatchNormGrad, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return grad.Backward(s, dnn.BatchNormGradArgs{
			X: all.next(), Scale: all.next(), Mean: all.next(), Variance: all.next(), DY: all.next(), DY2: all.nextIf(c.DY2),
			Y: all.nextIf(c.Activation != dnn.Identity && !c.Mask), Mask: all.nextIf(c.Mask),
			DX: all.next(), DScale: all.next(), DOffset: all.next(), DResidual: all.next(),
		})
	})
}
