package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// steady is what a builder needs to make one graph for every length of a cache, from 1 to a longest.
//
// The graph has the shapes of the longest length, and is given the shortfall: how much shorter the cache now is. Every
// size is affine in the shortfall, so the model's values at the two ends tell it. A value that depends on the length is
//
//	growing  one axis is longer than it should be, and what lies past its true size is padding
//	sized    it is a constant whose integers are affine in the shortfall, as a shape's are
//
// A node that reads one needs a rule which keeps all this true. If it has none, the model has no such graph.
type steady struct {
	// shortest has the model's values at a length of 1, where the shortfall is span.
	shortest  map[string]*value
	span      int
	shortfall *value
	// insides remembers [call.inside], which all layers share.
	insides map[[3]int]*value
}

// filling is what is known of the elements past a growing value's true size.
type filling uint8

const (
	anything filling = iota
	// zeroes may be NaN in a line along the axis that is NaN throughout.
	zeroes
	// products are those of zeros, so they are zeros too except in a line where nothing is finite.
	products
	// hidden is -∞, with the same exception. A softmax passes over it.
	hidden
)

// growing returns the axis that grows, or -1. v may be nil.
func (v *value) growing() int {
	if v == nil || v.shortest == nil {
		return -1
	}
	for axis, size := range v.shape.Dims {
		if size != v.shortest.shape.Dims[axis] {
			return axis
		}
	}
	return -1
}

func (v *value) grows() bool  { return v.growing() >= 0 }
func (v *value) sized() bool  { return v.varies() && !v.grows() }
func (v *value) varies() bool { return v != nil && v.shortest != nil }

// atShortest returns what the value, which may be nil, is at the shortest length.
func (v *value) atShortest() *value {
	if v.varies() {
		return v.shortest
	}
	return v
}

// padded returns a copy of v with other padding.
func (v *value) padded(with filling) *value {
	marked := *v
	marked.padding = with
	return &marked
}

// refuse says why one graph cannot serve all lengths.
func (c *call) refuse(format string, args ...any) *value {
	return c.fail(errs.Unsupported("it depends on the cache's length, and "+format, args...))
}

// buildSteadily is the operator's build, for a graph that serves all lengths.
func (c *call) buildSteadily() *value {
	if !slices.ContainsFunc(reads(c.node), func(name string) bool { return c.values[name].varies() }) {
		return c.operator.build(c)
	}
	rule, affine := steadyRules[c.node.Op], c.staysAffine()
	if affine {
		rule = c.operator.build
	} else if rule == nil {
		return c.refuse("there is no rule for it")
	}
	for i, v := range c.inputs {
		if static := slices.Contains(c.operator.static, i); static && v.grows() {
			return c.refuse("input %d decides what is built", i+1)
		} else if !static && !affine && v.sized() {
			c.inputs[i] = c.cast(c.now(c.knownInts(v), c.knownInts(v.shortest), v.shape.Dims...), v.shape.DType)
		}
	}
	results := slices.Concat([]*value{rule(c)}, c.more)
	for i, y := range results {
		if c.err == nil && c.wanted(i) && y != nil && y.promised == "" {
			results[i] = c.compared(y, c.steady.shortest[c.node.Outputs[i]], affine)
		}
	}
	return c.yield(results)
}

// compared returns a node's result with what it is at the shortest length, if that differs.
func (c *call) compared(y, shortest *value, affine bool) *value {
	if shortest == nil || y.kind != aTensor || y.shape.Rank() != shortest.shape.Rank() || affine && (!y.constant || !shortest.constant) {
		return c.refuse("its result changes its form")
	}
	marked := *y
	marked.shortest = shortest
	switch axis := marked.growing(); {
	case axis >= 0:
		if !slices.Equal(y.shape.Dims[axis+1:], shortest.shape.Dims[axis+1:]) || shortest.shape.Len() == 0 ||
			y.shape.Dims[axis] < shortest.shape.Dims[axis] || !c.steady.divides(y.shape.Dims[axis], shortest.shape.Dims[axis]) {
			return c.refuse("its result goes from %v to %v", shortest.shape, y.shape)
		}
	case !affine || slices.Equal(y.data, shortest.data):
		marked.shortest, marked.padding = nil, anything
	case !slices.EqualFunc(c.knownInts(y), c.knownInts(shortest), c.steady.divides):
		return c.refuse("its result is too large")
	}
	return &marked
}

// divides reports whether a number changes by a whole step at each length, and is far from overflowing.
func (s *steady) divides(longest, shortest int) bool {
	small := func(n int) bool { return math.MinInt32 <= n && n <= math.MaxInt32 }
	return longest == shortest || small(longest) && small(shortest) && (longest-shortest)%s.span == 0
}

// staysAffine reports whether the node makes a constant that is affine in the shortfall.
func (c *call) staysAffine() bool {
	if c.node.Op == "Shape" || c.node.Op == "Size" {
		return true
	}
	if slices.ContainsFunc(c.inputs, func(v *value) bool { return v != nil && (!v.constant || v.grows()) }) {
		return false
	}
	switch c.node.Op {
	case "Add", "Sub", "Neg", "Concat", "Where":
		return true
	case "Identity", "Reshape", "Squeeze", "Unsqueeze", "Gather", "Slice", "Expand":
		return !slices.ContainsFunc(c.inputs[1:], (*value).varies)
	case "Cast":
		to := c.elementType(c.int("to", 0))
		return to.narrow == 0 && (to.held == executor.I64 || to.held == executor.I32)
	case "Mul":
		return !c.inputs[0].varies() || !c.inputs[1].varies()
	case "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Min", "Max":
		if len(c.inputs) != 2 {
			return false
		}
		// Two lines that are in one order at both ends do not cross.
		order := func(a, b *value) []int {
			return c.knownInts(c.apply(expr.Sub, c.cast(c.apply(expr.Less, a, b), executor.I64), c.cast(c.apply(expr.Less, b, a), executor.I64)))
		}
		return slices.Equal(order(c.inputs[0], c.inputs[1]), order(c.inputs[0].atShortest(), c.inputs[1].atShortest()))
	}
	return false
}

// now returns, as I64 on the device, what some numbers are at the present length.
func (c *call) now(longest, shortest []int, dims ...int) *value {
	if slices.Equal(longest, shortest) || c.err != nil {
		return c.indices(longest, dims...)
	}
	steps := make([]int, len(longest))
	for i := range steps {
		steps[i] = (longest[i] - shortest[i]) / c.steady.span
	}
	less := c.cast(c.steady.shortfall, executor.I64)
	if !slices.Equal(steps, []int{1}) {
		less = c.apply(expr.Mul, less, c.indices(steps, dims...))
	}
	return c.apply(expr.Sub, c.indices(longest, dims...), less)
}

// sizeNow returns the present size of some axes of v, taken as one.
func (c *call) sizeNow(v *value, from, to int) *value {
	return c.now([]int{product(v.shape.Dims[from:to])}, []int{product(v.atShortest().shape.Dims[from:to])})
}

// inside returns Bools that broadcast to a growing value, and are false for its padding.
func (c *call) inside(v *value) *value {
	axis := v.growing()
	key := [3]int{v.shape.Dims[axis], v.shortest.shape.Dims[axis], v.shape.Rank() - axis}
	if c.steady.insides[key] == nil {
		c.steady.insides[key] = c.apply(expr.Less, c.coordinates(v, axis), c.sizeNow(v, axis, axis+1))
	}
	return c.steady.insides[key]
}

// pad gives a value zeroes or hidden as its padding, if it grows.
func (c *call) pad(v *value, with filling) *value {
	if !v.grows() || v.padding == with {
		return v
	}
	filler := 0.0
	if with == hidden {
		filler = math.Inf(-1)
	}
	y := c.apply(expr.Select, c.inside(v), v, c.full(v.shape.DType, filler)).padded(with)
	if c.err == nil {
		y.shortest = v.shortest
	}
	return y
}

// regroup reshapes a growing value. If the growing axis then has more or fewer lines, the padding must move too.
func (c *call) regroup(x *value, dims, shortest []int) *value {
	like := &value{shape: x.shape.DType.Shape(dims...), shortest: &value{shape: x.shape.DType.Shape(shortest...)}}
	if len(dims) != len(shortest) || !like.grows() {
		return c.refuse("its result changes its form")
	}
	from, to := x.growing(), like.growing()
	if product(x.shape.Dims[:from]) == product(dims[:to]) {
		return c.reshape(x, dims...).padded(x.padding)
	}
	lines, width := product(dims[:to]), product(dims[to:])
	place := c.apply(expr.Add, c.apply(expr.Mul, c.iota(lines, 1), c.sizeNow(like, to, len(dims))), c.iota(width))
	size := c.sizeNow(x, from, x.shape.Rank())
	start := c.with(expr.Mul, c.apply(expr.Div, place, size), float64(product(x.shape.Dims[from:])))
	return c.reshape(c.gather(c.reshape(x, x.shape.Len()), c.apply(expr.Add, start, c.apply(expr.Rem, place, size)), 0), dims...)
}

// appendNow writes fresh in a room, after the positions that are now filled. The rest of a room holds zeros.
func (c *call) appendNow(past, fresh *value) *value {
	axis := past.lodging.axis
	if fresh.grows() || !ir.Is[ir.Input](past.lodging.whole.placed.Node) {
		return c.refuse("it appends twice, or appends what grows")
	}
	count := fresh.shape.Dims[axis]
	places := c.apply(expr.Add, c.sizeNow(past, axis, axis+1), c.iota(count))
	op := ir.ScatterInPlace{Scatter: ir.Scatter{Addressing: ir.Addressing{Axis: axis, Span: 1}, Op: expr.Replace}, Appends: true}
	return c.grow(past, past.shape.Dims[axis]+count, op, places, fresh).padded(zeroes)
}

// enterGrowing makes a value of an operand that is as long as it can be. One that has no room comes without padding.
func (b stager) enterGrowing(v, shortest *value) (*value, error) {
	if v.shortest = shortest; v.lodging != nil {
		return v, nil
	}
	c := &call{builder: b.builder, node: &onnxpb.Node{Name: v.name}}
	packed := *c.reshape(v, v.shape.Len())
	packed.shortest = &value{shape: v.shape.DType.Shape(shortest.shape.Len())}
	y := c.regroup(&packed, v.shape.Dims, shortest.shape.Dims)
	y.shortest, y.narrow = shortest, cmp.Or(y.narrow, v.narrow)
	return y, c.err
}
