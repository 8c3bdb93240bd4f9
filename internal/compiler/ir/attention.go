package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Attention under PackedQKV, which only fusion makes, has the shapes of Q, K and V in its config already.
type Attention struct{ dnn.AttentionConfig }

func (op Attention) operands() (args, results []string) {
	lengths := when(op.Lengths != 0, "Lengths")
	if op.Layout == dnn.PackedQKV {
		return names("QKV", lengths, "Mask"), names("Y", "LogSumExp")
	}
	return names("Q", "K", "V", lengths, "Mask"), names("Y", "LogSumExp")
}

func (op Attention) traits() Traits {
	if op.Lengths != 0 {
		return Traits{} // Narrowing a cache would read all of it.
	}
	return multiplies
}

// Config completes the config.
func (op Attention) Config(args []executor.Shape) dnn.AttentionConfig {
	mask := args[1:]
	if op.Layout != dnn.PackedQKV {
		op.Q, op.K, op.V, mask = args[0], args[1], args[2], args[3:]
	}
	if op.Lengths != 0 {
		mask = mask[1:]
	}
	if len(mask) > 0 {
		op.Mask = mask[0]
	}
	return op.AttentionConfig
}

func (op Attention) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	if operands, _ := op.operands(); err == nil && op.Lengths != 0 {
		err = expect(op.Lengths.Shape(shapes.Y.Dims[0]), args[slices.Index(operands, "Lengths"):][:1], "lengths")
	}
	if op.Statistics {
		return []executor.Shape{shapes.Y, shapes.LogSumExp}, err
	}
	return one(shapes.Y, err)
}

func (op Attention) products(args, results []executor.Shape) float64 {
	c := op.Config(args)
	keys := c.K.Dims[1]
	if c.Layout == dnn.HeadsFirst {
		keys = c.K.Dims[2]
	}
	return float64(c.Q.Len()+results[0].Len()) * float64(keys)
}

func (op Attention) backward(b *backprop) []Value {
	if op.Lengths != 0 {
		b.g.Fail(b.node, errs.Unsupported("it has no gradient with lengths: hide the keys with a mask"))
		return nil
	}
	if b.wants(3) {
		b.g.Fail(b.node, errs.Unsupported("its mask has no gradient: to learn one, use MatMul and Softmax"))
	}
	op.Statistics = true
	b.keepStatistics(op)
	return b.addAll(AttentionGrad{op}, slices.Concat([]Value{b.dy, b.y, b.node.Result(1)}, b.node.Args)...)
}

func (op Attention) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.ArgShapes()), dnn.NewAttention, (*dnn.Attention).Forward)
}

// AttentionGrad is the backward pass of an [Attention].
type AttentionGrad struct{ Of Attention }

func (AttentionGrad) operands() (args, results []string) {
	return names("DY", "Y", "LogSumExp", "Q", "K", "V", "Mask"), names("DQ", "DK", "DV")
}

func (AttentionGrad) traits() Traits { return multiplies }

func (op AttentionGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Of.Config(args[3:]).Shapes()
	return args[3:6:6], cmp.Or(err, expect(shapes.Y, args[:2], "dy", "y"))
}

func (op AttentionGrad) Lower(n *Node, _ Target) []Call {
	type args struct {
		dnn.AttentionArgs
		DY, DQ, DK, DV *executor.Tensor
	}
	return library(n, op.Of.Config(n.ArgShapes()[3:]), dnn.NewAttentionGrad, func(grad *dnn.AttentionGrad, s *executor.Stream, a args) error {
		return grad.Backward(s, dnn.AttentionGradArgs{Forward: a.AttentionArgs, DY: a.DY, DQ: a.DQ, DK: a.DK, DV: a.DV})
	})
}
