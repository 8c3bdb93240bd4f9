package compiler

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// operandList hands out a task's tensors in order, to a library that takes some only if its config has them.
type operandList struct{ rest tensors }

func (l *operandList) next() *executor.Tensor { return l.nextIf(true) }

func (l *operandList) nextIf(present bool) (t *executor.Tensor) {
	if present {
		t, l.rest = l.rest[0], l.rest[1:]
	}
	return t
}

func (p *planner) layerNorm(n *ir.Node, op ir.LayerNorm) []*task {
	c := op.Config(n.ArgShapes())
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewLayerNorm, func(norm *dnn.LayerNorm, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return norm.Forward(s, dnn.LayerNormArgs{
			X: all.next(), Residual: all.nextIf(c.Residual), Scale: all.nextIf(c.Scale), Offset: all.nextIf(c.Offset),
			Y: all.next(), Mean: all.nextIf(c.Statistics && !c.RMS), InvStdDev: all.nextIf(c.Statistics), Sum: all.nextIf(c.Sum),
		})
	})
}

func (p *planner) groupNorm(n *ir.Node, op ir.GroupNorm) []*task {
	c := op.Config(n.ArgShapes())
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewGroupNorm, func(norm *dnn.GroupNorm, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return norm.Forward(s, dnn.GroupNormArgs{
			X: all.next(), Scale: all.nextIf(c.Scale), Offset: all.nextIf(c.Offset),
			Y: all.next(), Mean: all.nextIf(c.Statistics), InvStdDev: all.nextIf(c.Statistics),
		})
	})
}

func (p *planner) lrn(n *ir.Node, op ir.LRN) []*task {
	c := op.Config(n.Args[0].Shape())
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewLRN, func(lrn *dnn.LRN, s *executor.Stream, t tensors) error {
		return lrn.Forward(s, dnn.LRNArgs{X: t[0], Y: t[1]})
	})
}

func (p *planner) attention(n *ir.Node, op ir.Attention) []*task {
	c := op.Config(n.ArgShapes())
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewAttention, func(attention *dnn.Attention, s *executor.Stream, t tensors) error {
		all := operandList{t}
		packed := c.Layout == dnn.PackedQKV
		return attention.Forward(s, dnn.AttentionArgs{
			QKV: all.nextIf(packed), Q: all.nextIf(!packed), K: all.nextIf(!packed), V: all.nextIf(!packed),
			Mask: all.nextIf(c.Mask.DType != 0), Y: all.next(), LogSumExp: all.nextIf(c.Statistics),
		})
	})
}

func (p *planner) transform(n *ir.Node, op ir.FFT) ([]*task, error) {
	c, err := op.ConfigFor(n.Args[0].Shape())
	if err != nil {
		return nil, err
	}
	c.Tuning = p.opts.Tuning
	tasks := call(p, n, c, fft.New, func(transform *fft.Transform, s *executor.Stream, t tensors) error {
		return transform.Run(s, fft.Args{X: t[0], Y: t[1]})
	})
	operands := tasks[0].operands
	operands[0].shape = c.X
	operands[1].shape, err = c.Output()
	return tasks, err
}
