package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Scaling holds the optional operands of a quantised product or convolution, in any representation. The zero T is absent.
type Scaling[T comparable] struct{ Bias, Scale, Zero, ZeroIn, ZeroOut, Levels T }

// After returns which operands there are, and a node's arguments.
func (s Scaling[T]) After(x, weights T) (Scaling[bool], []T) {
	var none T
	rest := slices.DeleteFunc([]T{s.Bias, s.Scale, s.Zero, s.ZeroIn, s.ZeroOut, s.Levels}, func(v T) bool { return v == none })
	has := Scaling[bool]{s.Bias != none, s.Scale != none, s.Zero != none, s.ZeroIn != none, s.ZeroOut != none, s.Levels != none}
	return has, append([]T{x, weights}, rest...)
}

// ScalingOf undoes [Scaling.After].
func ScalingOf[T comparable](has Scaling[bool], args []T) Scaling[T] {
	rest := args[2:]
	next := func(present bool) (v T) {
		if present {
			v, rest = rest[0], rest[1:]
		}
		return v
	}
	return Scaling[T]{next(has.Bias), next(has.Scale), next(has.Zero), next(has.ZeroIn), next(has.ZeroOut), next(has.Levels)}
}

// namedShapes returns a function that gives the shape of a named argument, or the zero Shape.
func namedShapes(op interface{ operands() (_, _ []string) }, args []executor.Shape) func(name string) executor.Shape {
	names, _ := op.operands()
	return func(name string) (shape executor.Shape) {
		if i := slices.Index(names, name); i >= 0 {
			shape = args[i]
		}
		return shape
	}
}

// expectNamed checks those of some arguments that there are.
func expectNamed(op interface{ operands() (_, _ []string) }, args []executor.Shape, want map[string]executor.Shape) error {
	names, _ := op.operands()
	for i, name := range names {
		if shape, ok := want[name]; ok && !shape.Equal(args[i]) {
			return errs.Invalid("%s is %v, but must be %v", name, args[i], shape)
		}
	}
	return nil
}

// QuantizedMatMul is a [blas.QuantizedGEMM].
type QuantizedMatMul struct {
	Bits, Group int
	Result      executor.DType
	Relu        bool
	FastSums    bool
	Has         Scaling[bool]
}

func (op QuantizedMatMul) operands() (args, results []string) {
	has := op.Has
	return names("A", "B", when(has.Bias, "Bias"), when(has.Scale, "Scale"), when(has.Zero, "Zero"),
		when(has.ZeroIn, "ZeroA"), when(has.ZeroOut, "ZeroC"), when(has.Levels, "Levels")), names("C")
}

func (QuantizedMatMul) traits() Traits { return multiplies }

func (op QuantizedMatMul) config(args []executor.Shape) blas.QuantizedGEMMConfig {
	shape := namedShapes(op, args)
	return blas.QuantizedGEMMConfig{
		A: args[0], B: args[1], Bits: op.Bits, Group: op.Group, Scale: shape("Scale"), Zero: shape("Zero"), Result: op.Result,
		Bias: shape("Bias").DType, ZeroA: op.Has.ZeroIn, ZeroC: op.Has.ZeroOut, Relu: op.Relu, Levels: op.Has.Levels,
		FastSums: op.FastSums,
	}
}

func (op QuantizedMatMul) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c := op.config(args)
	out, err := c.Output()
	if err != nil {
		return nil, err
	}
	return one(out, expectNamed(op, args, map[string]executor.Shape{
		"Bias": c.Bias.Shape(c.B.Dims[:c.B.Rank()-1]...), "ZeroA": c.A.DType.Shape(), "ZeroC": out.DType.Shape(),
		"Levels": executor.F32.Shape(1 << cmp.Or(op.Bits, 8)),
	}))
}

func (QuantizedMatMul) products(args, results []executor.Shape) float64 {
	return MatMul{}.products(args, results)
}

func (op QuantizedMatMul) Lower(n *Node, t Target) []Call {
	c := op.config(n.ArgShapes())
	c.FrozenB = t.FreezeWeights && n.hasConstant("B", "Zero", "Levels")
	return library(n, c, blas.NewQuantizedGEMM, (*blas.QuantizedGEMM).Run)
}

// QuantizedConv is a [dnn.QuantizedConv].
type QuantizedConv struct {
	// Window gives the layout, strides, dilations, padding and groups.
	Window Conv
	Result executor.DType
	Relu   bool
	Has    Scaling[bool]
}

func (op QuantizedConv) operands() (args, results []string) {
	has := op.Has
	return names("X", "W", when(has.Bias, "Bias"), when(has.Scale, "Scale"), when(has.Zero, "ZeroW"),
		when(has.ZeroIn, "ZeroX"), when(has.ZeroOut, "ZeroY")), names("Y")
}

// Config returns the convolution that a node runs.
func (op QuantizedConv) Config(n *Node) dnn.QuantizedConvConfig {
	c := op.config(n.ArgShapes())
	c.ConstantW = n.hasConstant("W", "Bias", "Scale", "ZeroW", "ZeroX", "ZeroY")
	return c
}

func (op QuantizedConv) config(args []executor.Shape) dnn.QuantizedConvConfig {
	w := op.Window
	return dnn.QuantizedConvConfig{
		X: args[0], W: args[1], Layout: w.Layout, Groups: w.Groups,
		Stride: w.Stride, Dilation: w.Dilation, Padding: w.Padding, PaddingAfter: w.PaddingAfter,
		Result: op.Result, Bias: namedShapes(op, args)("Bias").DType, Relu: op.Relu,
		Scale: op.Has.Scale, ZeroX: op.Has.ZeroIn, ZeroW: op.Has.Zero, ZeroY: op.Has.ZeroOut,
	}
}

func (op QuantizedConv) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c := op.config(args)
	y, err := c.Output()
	if err != nil {
		return nil, err
	}
	filters := c.W.Dims[0]
	return one(y, expectNamed(op, args, map[string]executor.Shape{
		"Bias": c.Bias.Shape(filters), "Scale": executor.F32.Shape(filters), "ZeroW": c.W.DType.Shape(filters),
		"ZeroX": c.X.DType.Shape(), "ZeroY": y.DType.Shape(),
	}))
}

func (QuantizedConv) products(args, results []executor.Shape) float64 {
	return filtered(results[0], args[1])
}

func (op QuantizedConv) channelsLast(r *Relayout) Op {
	r.Convolves = true
	return inNHWC(&op, &op.Window.Layout)
}

func (op QuantizedConv) Lower(n *Node, t Target) []Call {
	c := op.Config(n)
	c.FrozenW = t.FreezeWeights && n.hasConstant("W", "ZeroW")
	return library(n, c, dnn.NewQuantizedConv, (*dnn.QuantizedConv).Forward)
}
