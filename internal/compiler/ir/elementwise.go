package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Pointwise is an operation that computes each element from the matching ones of its broadcast arguments.
type Pointwise interface {
	Op
	// Emit adds the computation to an expression.
	Emit(e *expr.Program, args []expr.Ref) expr.Ref
}

// accepts reports a type that an operation does not work on.
func accepts(op expr.Op, shape executor.Shape) error {
	if !op.Accepts(shape.DType) {
		return errs.Unsupported("it does not work on %v", shape.DType)
	}
	return nil
}

// Elementwise is an operation of package expr.
type Elementwise expr.Op

func (op Elementwise) Kind() string { return expr.Op(op).String() }

func (op Elementwise) traits() Traits {
	switch op := expr.Op(op); op {
	case expr.Add, expr.Sub, expr.Neg, expr.Abs, expr.Min, expr.Max, expr.Select:
		return moves
	case expr.Mul, expr.Div:
		return Traits{Half: BetweenProducts, Arithmetic: true, Cheap: op == expr.Mul}
	case expr.Pow, expr.Sigmoid:
		return Traits{Half: BetweenProducts}
	case expr.Floor, expr.Ceil, expr.Round:
		return Traits{Half: AfterProduct, Arithmetic: true}
	case expr.Rem, expr.Mod:
		return Traits{Arithmetic: true}
	case expr.Exp, expr.Expm1, expr.Log, expr.Log1p, expr.Sqrt, expr.Rsqrt, expr.Reciprocal:
		return Traits{}
	default:
		logical := expr.Equal <= op && op <= expr.Select
		return Traits{Half: AfterProduct, Cheap: logical || op == expr.Relu}
	}
}

func (op Elementwise) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	if op.GradientOf() != dnn.Identity && !args[0].Equal(args[1]) {
		return nil, errs.Invalid("dy is %v, but y is %v", args[0], args[1])
	}
	if expr.Op(op) == expr.Select {
		if args[0].DType != executor.Bool {
			return nil, errs.Invalid("the condition is %v, but must be bool", args[0])
		}
		args = []executor.Shape{args[1].DType.Shape(args[0].Dims...), args[1], args[2]}
	}
	return one(broadcastAll(args, expr.Op(op)))
}

// Activation returns the activation that op is, or Identity.
func (op Elementwise) Activation() dnn.Activation { return activations[expr.Op(op)] }

// GradientOf returns the activation whose gradient op is, or Identity.
func (op Elementwise) GradientOf() dnn.Activation { return gradients[expr.Op(op)] }

func (op Elementwise) Emit(e *expr.Program, args []expr.Ref) expr.Ref {
	return e.Apply(expr.Op(op), args...)
}

func (op Elementwise) backward(b *backprop) []Value {
	rules, ok := partials[expr.Op(op)]
	if !ok {
		return b.noRule()
	}
	return b.each(func(i int, arg Value) Value {
		if rules[i] == nil {
			return Value{}
		}
		at := *b
		if len(b.node.Args) > 1 {
			at.other = b.node.Args[1]
		}
		if arg.Shape().DType == executor.F16 && steep(expr.Op(op), i) {
			at.widenOperands()
		}
		return b.cast(b.sumTo(rules[i](&at), arg.Shape().Dims...), arg.Shape().DType)
	})
}

var (
	activations = map[expr.Op]dnn.Activation{
		expr.Relu: dnn.Relu, expr.Relu6: dnn.Relu6, expr.Sigmoid: dnn.Sigmoid, expr.Tanh: dnn.Tanh,
	}
	gradients = map[expr.Op]dnn.Activation{
		expr.ReluGrad: dnn.Relu, expr.Relu6Grad: dnn.Relu6, expr.SigmoidGrad: dnn.Sigmoid, expr.TanhGrad: dnn.Tanh,
	}
)

// Parametric is a floating-point operation of package expr whose last arguments are fixed numbers.
type Parametric struct {
	Op      expr.Op
	Numbers [2]float64
}

func (op Parametric) Kind() string { return op.Op.String() }

func (Parametric) traits() Traits { return layer }

func (op Parametric) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	out, err := broadcastAll(args, op.Op)
	return one(out, cmp.Or(err, needFloat(out)))
}

func (op Parametric) Emit(e *expr.Program, args []expr.Ref) expr.Ref {
	args = slices.Clone(args)
	for _, x := range op.Numbers[:op.Op.Arity()-len(args)] {
		args = append(args, e.Const(e.Type(args[0]), x))
	}
	return e.Apply(op.Op, args...)
}

func (op Parametric) backward(b *backprop) []Value {
	switch op.Op {
	case expr.LeakyRelu:
		return []Value{b.add(Parametric{expr.LeakyReluGrad, op.Numbers}, b.dy, b.x)}
	case expr.Elu:
		return []Value{b.add(Parametric{expr.EluGrad, op.Numbers}, b.dy, b.x)}
	case expr.HardSigmoid:
		sloped := b.apply(expr.And, b.with(expr.Greater, b.y, 0), b.with(expr.Less, b.y, 1))
		return []Value{b.where(sloped, b.with(expr.Mul, b.dy, op.Numbers[0]))}
	default:
		return b.noRule()
	}
}

func needFloat(shape executor.Shape) error { return accepts(expr.Sqrt, shape) }

// AddN sums its arguments from left to right.
type AddN struct{}

func (AddN) traits() Traits { return moves }

func (AddN) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	if len(args) == 0 {
		return nil, errs.Invalid("there is nothing to add")
	}
	return one(broadcastAll(args, expr.Add))
}

func (AddN) Emit(e *expr.Program, args []expr.Ref) expr.Ref {
	sum := args[0]
	for _, arg := range args[1:] {
		sum = e.Apply(expr.Add, sum, arg)
	}
	return sum
}

func (AddN) backward(b *backprop) []Value {
	return b.each(func(_ int, arg Value) Value { return b.sumTo(b.dy, arg.Shape().Dims...) })
}

// Cast converts to another element type.
type Cast struct{ To executor.DType }

func (Cast) traits() Traits { return Traits{Arithmetic: true, Cheap: true} }

func (op Cast) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	out := op.To.Shape(args[0].Dims...)
	return one(out, cmp.Or(out.Validate(), accepts(expr.Cast, args[0]), accepts(expr.Cast, out)))
}

func (op Cast) Emit(e *expr.Program, args []expr.Ref) expr.Ref { return e.Cast(op.To, args[0]) }

func (Cast) backward(b *backprop) []Value { return []Value{b.cast(b.dy, b.x.Shape().DType)} }

func broadcastAll(args []executor.Shape, op expr.Op) (executor.Shape, error) {
	out := args[0]
	for _, arg := range args[1:] {
		if arg.DType != out.DType {
			return out, errs.Invalid("%v and %v differ in type: Cast one of them", args[0], arg)
		}
		dims, ok := broadcast(out.Dims, arg.Dims)
		if !ok {
			return out, errs.Invalid("%v and %v do not broadcast together", out.Dims, arg.Dims)
		}
		out.Dims = dims
	}
	return op.Result(out.DType).Shape(out.Dims...), accepts(op, out)
}

// broadcast applies NumPy's rule.
func broadcast(a, b []int) ([]int, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	out := slices.Clone(a)
	for i, size := range b {
		switch d := &out[len(a)-len(b)+i]; {
		case *d == 1:
			*d = size
		case size != 1 && size != *d:
			return nil, false
		}
	}
	return out, true
}

// StopGradient yields its argument, and passes no gradient back.
type StopGradient struct{}

func (StopGradient) traits() Traits { return Traits{Half: AfterProduct, Arithmetic: true} }

func (StopGradient) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[0], nil)
}

func (StopGradient) Emit(_ *expr.Program, args []expr.Ref) expr.Ref { return args[0] }

func (StopGradient) backward(*backprop) []Value { return nil }
