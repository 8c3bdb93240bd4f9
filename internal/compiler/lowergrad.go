package compiler

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// lowerTraining returns the tasks of a node that only training has, and none for any other.
func (p *planner) lowerTraining(n *ir.Node) []*task {
	switch op := n.Op.(type) {
	case ir.ConvGrad:
		return p.convGrad(n, op)
	case ir.NormAddTraining:
		return p.normAddTraining(n, op.Config(n.Shapes[0]))
	case ir.NormAddGrad:
		return p.normAddGrad(n, op)
	case ir.PoolGrad:
		return p.poolGrad(n, op.Forward)
	case ir.SoftmaxGrad:
		return p.softmaxGrad(n, op.Of.Config(n.Shapes[0]))
	case ir.LRNGrad:
		return p.lrnGrad(n, op.Of.Config(n.Shapes[0]))
	case ir.LayerNormGrad:
		c := op.Forward
		c.Tuning = p.opts.Tuning
		return call(p, n, c, dnn.NewLayerNormGrad, normBackward(c.Scale, c.Offset, !c.RMS))
	case ir.GroupNormGrad:
		c := op.Forward
		c.Tuning = p.opts.Tuning
		return call(p, n, c, dnn.NewGroupNormGrad, normBackward(c.Scale, c.Offset, true))
	case ir.AttentionGrad:
		return p.attentionGrad(n, op.Of.Config(n.ArgShapes()[3:]))
	case ir.CrossEntropy:
		return p.crossEntropy(n, op.Config(n.ArgShapes()))
	case ir.CrossEntropyGrad:
		return p.crossEntropyGrad(n, op.Forward)
	}
	return nil
}

func (p *planner) convGrad(n *ir.Node, op ir.ConvGrad) []*task {
	c := op.Forward
	c.AllowTF32, c.Tuning = p.opts.AllowTF32, p.opts.Tuning
	if op.Filter {
		return call(p, n, c, dnn.NewConvFilterGrad, func(grad *dnn.ConvFilterGrad, s *executor.Stream, t tensors) error {
			return grad.Backward(s, dnn.ConvFilterGradArgs{DY: t[0], X: t[1], DW: t[2]})
		})
	}
	return call(p, n, c, dnn.NewConvDataGrad, func(grad *dnn.ConvDataGrad, s *executor.Stream, t tensors) error {
		return grad.Backward(s, dnn.ConvDataGradArgs{DY: t[0], W: t[1], DX: t[2]})
	})
}

func (p *planner) poolGrad(n *ir.Node, c dnn.PoolConfig) []*task {
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewPoolGrad, func(grad *dnn.PoolGrad, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return grad.Backward(s, dnn.PoolGradArgs{DY: all.next(), X: all.nextIf(c.Mode == dnn.MaxPool), DX: all.next()})
	})
}

func (p *planner) softmaxGrad(n *ir.Node, c dnn.SoftmaxConfig) []*task {
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewSoftmaxGrad, func(grad *dnn.SoftmaxGrad, s *executor.Stream, t tensors) error {
		return grad.Backward(s, dnn.SoftmaxGradArgs{DY: t[0], Y: t[1], DX: t[2]})
	})
}

func (p *planner) lrnGrad(n *ir.Node, c dnn.LRNConfig) []*task {
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewLRNGrad, func(grad *dnn.LRNGrad, s *executor.Stream, t tensors) error {
		return grad.Backward(s, dnn.LRNGradArgs{DY: t[0], X: t[1], DX: t[2]})
	})
}

func normBackward(scale, offset, mean bool) func(*dnn.NormGrad, *executor.Stream, tensors) error {
	return func(grad *dnn.NormGrad, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return grad.Backward(s, dnn.NormGradArgs{
			DY: all.next(), X: all.next(), Scale: all.nextIf(scale), Mean: all.nextIf(mean), InvStdDev: all.next(),
			DX: all.next(), DScale: all.nextIf(scale), DOffset: all.nextIf(offset),
		})
	}
}

func (p *planner) attentionGrad(n *ir.Node, c dnn.AttentionConfig) []*task {
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewAttentionGrad, func(grad *dnn.AttentionGrad, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return grad.Backward(s, dnn.AttentionGradArgs{
			DY: all.next(),
			Forward: dnn.AttentionArgs{
				Y: all.next(), LogSumExp: all.next(), Q: all.next(), K: all.next(), V: all.next(), Mask: all.nextIf(c.Mask.DType != 0),
			},
			DQ: all.next(), DK: all.next(), DV: all.next(),
		})
	})
}

func (p *planner) crossEntropy(n *ir.Node, c dnn.CrossEntropyConfig) []*task {
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewCrossEntropy, func(loss *dnn.CrossEntropy, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return loss.Forward(s, dnn.CrossEntropyArgs{
			Logits: all.next(), Labels: all.next(), Weights: all.nextIf(c.Weights),
			Loss: all.next(), LogSumExp: all.next(), TotalWeight: all.nextIf(c.Reduction == dnn.MeanLoss),
		})
	})
}

func (p *planner) crossEntropyGrad(n *ir.Node, c dnn.CrossEntropyConfig) []*task {
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewCrossEntropyGrad, func(grad *dnn.CrossEntropyGrad, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return grad.Backward(s, dnn.CrossEntropyGradArgs{
			DLoss: all.next(), Logits: all.next(), Labels: all.next(), Weights: all.nextIf(c.Weights),
			LogSumExp: all.next(), TotalWeight: all.nextIf(c.Reduction == dnn.MeanLoss), DLogits: all.next(),
		})
	})
}
