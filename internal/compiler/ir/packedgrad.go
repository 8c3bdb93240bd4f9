package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/tune/attend"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// PackedAttentionGrad is an [AttentionGrad] under PackedQKV.
type PackedAttentionGrad struct {
	// Of has the shapes of Q, K and V, whose type is that of the argument QKV.
	Of    dnn.AttentionConfig
	Spans bool
}

func (PackedAttentionGrad) Kind() string { return "AttentionGrad" }

func (PackedAttentionGrad) operands() (args, results []string) {
	return names("DY", "Y", "LogSumExp", "QKV", "Mask", "Spans"), names("DQKV")
}

func (PackedAttentionGrad) traits() Traits { return multiplies }

func (op PackedAttentionGrad) Config(args []executor.Shape) attend.Config {
	c, t := op.Of, args[3].DType
	if c.Q.DType, c.K.DType, c.V.DType = t, t, t; len(args) > 4 {
		c.Mask = args[4]
	}
	return attend.Config{Settings: attend.Settings(c), Spans: op.Spans}
}

func (op PackedAttentionGrad) WithSpans() Op {
	op.Spans = true
	return op
}

func (op PackedAttentionGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	return one(args[3], cmp.Or(err, expect(shapes.Y, args[:2], "dy", "y"), expect(shapes.QKV, args[3:4], "qkv")))
}

func (op PackedAttentionGrad) Lower(n *Node, t Target) []Call {
	op.Of.AllowTF32 = t.AllowTF32
	c := op.Config(n.ArgShapes())
	return posed(n, []any{op, c}, func(dev *executor.Device) (plan.Problem, error) { return plan.Posed(dev, attend.NewGrad, c) })
}

// packedBackward gives the gradient straight to the value that Q, K and V are cut from, if they are all of it and lie
// as PackedQKV says. Otherwise each would be copied out, and its gradient padded with zeros and added to the others.
func (op Attention) packedBackward(b *backprop) bool {
	if b.g.err != nil || op.Cap != 0 {
		return false
	}
	choices := ChoicesOf(b.node, func(n *Node) Value {
		if slices.Contains(b.sources, n.Result(0)) || n.Device != b.node.Device {
			return Value{}
		}
		return MovedFrom(n)
	})
	placed, chosen, ok := op.Among(choices)
	base := chosen[0].Base
	if !ok || !b.wanted[base] || chosen[1].Base != base || chosen[2].Base != base || !placed.packs(base.Shape().Len()) {
		return false
	}
	swap, c := []int{0, 2, 1, 3}, op.AttentionConfig
	sequenceFirst := func(s executor.Shape) executor.Shape { return s.DType.Shape(Permuted(s.Dims, swap)...) }
	c.Layout, c.Q, c.K, c.V = dnn.PackedQKV, sequenceFirst(placed.Q), sequenceFirst(placed.K), sequenceFirst(placed.V)
	dy, y := b.dy, b.y
	if op.Layout == dnn.HeadsFirst {
		dy, y = b.add(Transpose{Perm: swap}, dy), b.add(Transpose{Perm: swap}, y)
	}
	batch, length := c.Q.Dims[0], c.Q.Dims[1]
	args := []Value{dy, y, b.node.Result(1), b.reshape(base, batch, length, base.Shape().Len()/(batch*length))}
	gradient := b.add(PackedAttentionGrad{Of: c}, append(args, b.node.Args[3:]...)...)
	b.parts[base] = append(b.parts[base], b.reshape(gradient, base.Shape().Dims...))
	return true
}

// packs reports whether a placed attention's Q, K and V lie side by side in the rows of one operand of a size.
func (op Attention) packs(size int) bool {
	length, offset := op.Q.Dims[2], 0
	width := size / (op.Q.Dims[0] * length)
	for i, s := range []executor.Shape{op.Q, op.K, op.V} {
		view := []dnndriver.HeadView{op.Placed.Q, op.Placed.K, op.Placed.V}[i]
		steps := func(axis, stride, want int) bool { return s.Dims[axis] == 1 || stride == want }
		if s.Dims[2] != length || view.Offset != offset ||
			!steps(0, view.Batch, length*width) || !steps(1, view.Head, s.Dims[3]) || !steps(2, view.Position, width) {
			return false
		}
		offset += s.Dims[1] * s.Dims[3]
	}
	return op.Q.Len()+op.K.Len()+op.V.Len() == size
}
