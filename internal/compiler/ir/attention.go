package ir

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/attend"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// Attention has the settings of [attend.Config] beside dnn's, which only the compiler gives it, and under which it has
// no gradient. Once it is placed, its config has the shapes of Q, K and V already.
type Attention struct {
	dnn.AttentionConfig
	Placed attend.Placement
	Cap    float64
	Spans  bool
}

func (op Attention) operands() (args, results []string) {
	has := func(operand int) bool { return !op.Placed.IsSet() || op.Placed.Inputs[operand].DType != 0 }
	lengths, pages := when(op.Lengths != 0, "Lengths"), when(op.Pages.DType != 0, "Pages")
	return names("Q", when(has(1), "K"), when(has(2), "V"), lengths, pages, "Mask", when(op.Spans, "Spans")), names("Y", "LogSumExp")
}

func (op Attention) traits() Traits {
	if op.Lengths != 0 {
		return Traits{} // Narrowing a cache would read all of it.
	}
	return multiplies
}

// shapeOf returns that of the argument with a name, or the zero value.
func (op Attention) shapeOf(name string, args []executor.Shape) executor.Shape {
	operands, _ := op.operands()
	if i := slices.Index(operands, name); 0 <= i && i < len(args) {
		return args[i]
	}
	return executor.Shape{}
}

// Config completes the config.
func (op Attention) Config(args []executor.Shape) attend.Config {
	if !op.Placed.IsSet() {
		op.Q, op.K, op.V = args[0], args[1], args[2]
	}
	op.Mask, op.Pages = op.shapeOf("Mask", args), op.shapeOf("Pages", args)
	return attend.Config{Settings: attend.Settings(op.AttentionConfig), Placed: op.Placed, Cap: op.Cap, Spans: op.Spans}
}

func (op Attention) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c := op.Config(args)
	shapes, err := c.Shapes()
	if err == nil && op.Lengths != 0 {
		err = expect(op.Lengths.Shape(c.Q.Dims[0]), []executor.Shape{op.shapeOf("Lengths", args)}, "lengths")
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
	if c.Pages.DType != 0 {
		keys *= c.Pages.Dims[1]
	}
	return float64(c.Q.Len()+results[0].Len()) * float64(keys)
}

func (op Attention) backward(b *backprop) []Value {
	if op.Lengths != 0 {
		b.g.Fail(b.node, errs.Unsupported("it has no gradient with lengths: hide the keys with a mask"))
		return nil
	}
	if op.Placed.IsSet() {
		b.g.Fail(b.node, errs.Unsupported("it is fused: take the gradient of the unfused graph"))
		return nil
	}
	op.Statistics = true
	b.keepStatistics(op)
	gradients := make([]Value, 3)
	if !op.packedBackward(b) {
		gradients = b.addAll(AttentionGrad{op}, slices.Concat([]Value{b.dy, b.y, b.node.Result(1)}, b.node.Args)...)
	}
	if b.wants(3) && b.g.err == nil {
		gradients = append(gradients, op.maskGradient(b))
	}
	return gradients
}

// maskGradient is the gradient at the scores, which it computes again and in full, in F32.
func (op Attention) maskGradient(b *backprop) Value {
	headsFirst := func(v Value) Value {
		if op.Layout == dnn.SequenceFirst {
			v = b.add(Transpose{Perm: []int{0, 2, 1, 3}}, v)
		}
		return b.widen(v)
	}
	args, mask := b.node.Args, b.node.Args[3]
	q, k, v, y, dy := headsFirst(args[0]), headsFirst(args[1]), headsFirst(args[2]), headsFirst(b.y), headsFirst(b.dy)
	batch, heads, queries, keyHeads, keys := q.Shape().Dims[0], q.Shape().Dims[1], q.Shape().Dims[2], k.Shape().Dims[1], k.Shape().Dims[2]
	// The heads that share keys are the rows of one matrix.
	dots := func(x, with Value, scale float64) Value {
		rows := b.reshape(x, batch, keyHeads, heads/keyHeads*queries, x.Shape().Dims[3])
		return b.reshape(b.add(MatMul{TransposeB: true, Scale: scale}, rows, with), batch, heads, queries, keys)
	}
	scores := b.apply(expr.Add, dots(q, k, cmp.Or(op.Scale, 1/math.Sqrt(float64(q.Shape().Dims[3])))), b.widen(mask))
	visible := b.with(expr.NotEqual, scores, math.Inf(-1))
	if op.Causal {
		grid := executor.I64.Shape(queries, keys)
		ahead := b.apply(expr.Sub, b.add(Iota{Shape: grid, Axis: 1}), b.add(Iota{Shape: grid}))
		visible = b.apply(expr.And, visible, b.with(expr.LessEqual, ahead, float64(min(op.Diagonal, keys))))
	}
	weights := b.apply(expr.Exp, b.apply(expr.Sub, scores, b.reshape(b.node.Result(1), batch, heads, queries, 1)))
	mean := b.add(Reduce{Op: expr.ReduceSum, Axes: []int{3}, KeepDims: true}, b.mul(dy, y))
	all := b.where(visible, b.mul(weights, b.apply(expr.Sub, dots(dy, v, 0), mean)))
	return b.cast(b.sumTo(all, mask.Shape().Dims...), mask.Shape().DType)
}

func (op Attention) Lower(n *Node, t Target) []Call {
	op.AllowTF32 = t.AllowTF32
	return library(n, op.Config(n.ArgShapes()), attend.New, attend.Forward)
}

// Spannable is an operation that can take the [MaskSpans] of its mask as one more argument.
type Spannable interface {
	Op
	Config(args []executor.Shape) attend.Config
	WithSpans() Op
}

func (op Attention) WithSpans() Op {
	op.Spans = true
	return op
}

// MaskSpans summarises the rows of attention's mask.
type MaskSpans struct{ attend.SpansConfig }

func (MaskSpans) operands() (args, results []string) { return names("Mask"), names("Spans") }

func (MaskSpans) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(attend.SpansOf(args[0]), nil)
}

func (op MaskSpans) Lower(n *Node, _ Target) []Call {
	type args struct{ Mask, Spans *executor.Tensor }
	op.Mask = n.Args[0].Shape()
	return library(n, op.SpansConfig, attend.NewSpans, func(p *plan.Plan, s *executor.Stream, a args) error {
		return p.Run(s, []*executor.Tensor{a.Mask, a.Spans})
	})
}

// AttentionGrad is the backward pass of an [Attention].
type AttentionGrad struct{ Of Attention }

func (AttentionGrad) operands() (args, results []string) {
	return names("DY", "Y", "LogSumExp", "Q", "K", "V", "Mask", "Spans"), names("DQ", "DK", "DV")
}

func (AttentionGrad) traits() Traits { return multiplies }

func (op AttentionGrad) Config(args []executor.Shape) attend.Config { return op.Of.Config(args[3:]) }

func (op AttentionGrad) WithSpans() Op {
	op.Of.Spans = true
	return op
}

func (op AttentionGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	return args[3:6:6], cmp.Or(err, expect(shapes.Y, args[:2], "dy", "y"))
}

func (op AttentionGrad) Lower(n *Node, t Target) []Call {
	op.Of.AllowTF32 = t.AllowTF32
	return library(n, op.Config(n.ArgShapes()), attend.NewGrad, attend.Backward)
}
