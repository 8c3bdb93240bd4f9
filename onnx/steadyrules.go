package onnx

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// steadyRules build the nodes that read what depends on a cache's length: see [steady]. Of their inputs, only the
// static ones may be sized.
var steadyRules = map[string]func(*call) *value{
	"Add": steadyAdd, "Mul": steadyScaling, "Div": steadyScaling, "Where": steadyWhere, "Cast": steadyCast, "CastLike": steadyCast,
	"Identity": identity, "Transpose": steadyTranspose, "Expand": steadyExpand, "ConstantOfShape": constantOfShape,
	"Reshape": steadyReshape, "Squeeze": steadyReshape, "Unsqueeze": steadyReshape, "Flatten": steadyReshape,
	"Slice": steadySlice, "Concat": steadyConcat, "Range": steadyRange, "Trilu": trilu,
	"Gather": steadyGather, "GatherND": steadyGatherND, "ScatterND": steadyScatterND,
	"MatMul": steadyMatMul, "Softmax": steadySoftmax, "ReduceSum": steadySum, "CumSum": steadyCumSum,
	"Attention":                         steadyAttention(pastKeyInput, maskInput),
	"com.microsoft.MultiHeadAttention":  steadyAttention(6, 4, 5),
	"com.microsoft.GroupQueryAttention": steadyGroupQuery,
}

func init() {
	steadyRules["If"] = steadyBranch
	for _, name := range []string{
		"Sub", "Neg", "Abs", "Min", "Max", "Mod", "Pow", "Sqrt", "Log", "Exp", "Tanh", "Sin", "Cos", "Floor", "Clip", "IsNaN", "IsInf",
		"Not", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual",
	} {
		steadyRules[name] = steadyElementwise
	}
}

// shortestResult is the node's first output at the shortest length.
func (c *call) shortestResult() executor.Shape {
	if y := c.steady.shortest[c.node.Outputs[0]]; y != nil {
		return y.shape
	}
	return executor.Shape{}
}

// needFullSize refuses a growing operand that is broadcast along that axis, as it can be only when it has one element.
func (c *call) needFullSize(v *value) {
	axis, out := v.growing(), c.shortestResult()
	if axis < 0 {
		return
	}
	if at := out.Rank() - v.shape.Rank() + axis; at < 0 || out.Dims[at] != v.shortest.shape.Dims[axis] {
		c.refuse("%q is broadcast only at some lengths", v.name)
	}
}

// needPositive refuses sizes that change from or to one with a special meaning, such as 0 or -1.
func (c *call) needPositive(sizes *value) {
	if !sizes.varies() {
		return
	}
	shortest := c.knownInts(sizes.shortest)
	for i, size := range c.knownInts(sizes) {
		if size != shortest[i] && min(size, shortest[i]) < 1 {
			c.refuse("a size goes from %d to %d", shortest[i], size)
		}
	}
}

func steadyElementwise(c *call) *value {
	for i, v := range c.inputs {
		if !slices.Contains(c.operator.unread, i) {
			c.needFullSize(v)
		}
	}
	return c.operator.build(c).padded(anything)
}

// steadyAdd has a mask hide the padding of the scores. They then come to a softmax as fusion expects.
func steadyAdd(c *call) *value {
	for i, scores := range c.inputs {
		if mask := c.inputs[1-i]; scores.padding >= products && mask.grows() && scores.shape.DType.IsFloat() {
			c.inputs[1-i] = c.pad(mask, hidden)
			return steadyElementwise(c).padded(hidden)
		}
	}
	return steadyElementwise(c)
}

func steadyScaling(c *call) *value {
	x, factor := c.inputs[0], c.number(c.inputs[1])
	if c.node.Op == "Mul" && !x.grows() {
		x, factor = c.inputs[1], c.number(c.inputs[0])
	}
	if 0 < factor && factor < math.Inf(1) {
		return steadyElementwise(c).padded(x.padding)
	}
	return steadyElementwise(c)
}

// steadyWhere knows the guard by which exporters give zeros to a query that sees no key.
func steadyWhere(c *call) *value {
	test, weights := c.inputs[0].placed.Node, c.inputs[2]
	if test != nil && test.Op == ir.Op(ir.Elementwise(expr.IsNaN)) && test.Args[0] == weights.placed && c.number(c.inputs[1]) == 0 && weights.padding == zeroes {
		return steadyElementwise(c).padded(zeroes)
	}
	return steadyElementwise(c)
}

func steadyCast(c *call) *value {
	y := steadyElementwise(c)
	if y.shape.DType.IsFloat() && y.narrow == 0 {
		return y.padded(c.inputs[0].padding)
	}
	return y
}

func steadyTranspose(c *call) *value { return transpose(c).padded(c.inputs[0].padding) }

func steadyExpand(c *call) *value {
	c.needFullSize(c.inputs[0])
	c.needPositive(c.inputs[1])
	return expand(c).padded(c.inputs[0].padding)
}

func steadyReshape(c *call) *value {
	if c.node.Op != "Reshape" && c.input(1).varies() {
		return c.refuse("its axes change")
	}
	c.needPositive(c.input(1))
	x, y := c.inputs[0], c.operator.build(c)
	if c.err != nil || !x.grows() {
		return y
	}
	return c.regroup(x, y.shape.Dims, c.shortestResult().Dims)
}

func steadySlice(c *call) *value {
	if c.input(3).varies() || c.input(4).varies() || c.unknownInputs(1, 2) != nil || c.input(2) == nil {
		return c.refuse("its range is not known")
	}
	x, axes, steps := c.inputs[0], c.list("axes", 3), c.list("steps", 4)
	starts, ends := c.knownInts(c.inputs[1]), c.knownInts(c.inputs[2])
	firstStarts, firstEnds := c.knownInts(c.inputs[1].atShortest()), c.knownInts(c.inputs[2].atShortest())
	if axes == nil {
		axes = count(len(starts))
	}
	if slices.ContainsFunc(steps, func(step int) bool { return step != 1 }) {
		return c.refuse("it has steps")
	}
	y, kept := x, x.padding
	for i, axis := range c.axes(x.shape.Rank(), axes...) {
		size, least := x.shape.Dims[axis], x.atShortest().shape.Dims[axis]
		if !clampsAlike(starts[i], size, firstStarts[i], least) || !clampsAlike(ends[i], size, firstEnds[i], least) {
			return c.refuse("its range is cut short only at some lengths")
		}
		first, _, n := ir.Range{Start: starts[i], End: ends[i]}.Over(size)
		earliest, _, fewest := ir.Range{Start: firstStarts[i], End: firstEnds[i]}.Over(least)
		if first == earliest {
			y = c.slice(y, axis, first, first+n)
		} else {
			y = c.gather(y, c.apply(expr.Add, c.now([]int{first}, []int{earliest}), c.iota(n)), axis)
		}
		if (size != least || n != fewest) && (n != size || fewest != least) {
			kept = anything
		}
	}
	return y.padded(kept)
}

// clampsAlike reports whether a bound of a slice lies in the same part of its axis at both ends, and so at all lengths.
func clampsAlike(i, size, j, least int) bool {
	within := func(i, low, high int) bool { return low <= i && i <= high }
	return i <= -size && j <= -least || within(i, -size, -1) && within(j, -least, -1) || within(i, 0, size) && within(j, 0, least) ||
		i >= size && j >= least
}

// steadyConcat closes the gaps that padding leaves between the parts.
func steadyConcat(c *call) *value {
	y := concat(c)
	axis, _ := c.axis(c.inputs[0], 0)
	parts := c.inputs[:len(c.inputs)-1]
	if c.err != nil || y.lodging != nil || !slices.ContainsFunc(parts, func(v *value) bool { return v.growing() == axis }) {
		return y
	}
	place := c.iota(y.shape.Dims[axis])
	from, end, next := place, c.indices([]int{0}), 0
	for _, part := range parts {
		end, next = c.apply(expr.Add, end, c.sizeNow(part, axis, axis+1)), next+part.shape.Dims[axis]
		from = c.apply(expr.Select, c.apply(expr.Less, place, end), from, c.with(expr.Add, c.apply(expr.Sub, place, end), float64(next)))
	}
	return c.gather(y, from, axis)
}

func steadyRange(c *call) *value {
	start, y := c.inputs[0], rangeOf(c)
	switch {
	case c.inputs[2].varies() || c.number(c.inputs[2]) != 1:
		return c.refuse("its step is not 1")
	case c.err != nil || !start.varies():
		return y
	}
	return c.cast(c.apply(expr.Add, c.now(c.knownInts(start), c.knownInts(start.shortest)), c.iota(y.shape.Len())), y.shape.DType)
}

// indicesNow counts indices from the start of some axes of x, and puts those outside its present size outside all of it.
func (c *call) indicesNow(indices, x *value, from, to int, dims ...int) *value {
	if axis := x.growing(); axis < from || axis >= to || c.countsFromStart(indices) {
		return indices
	}
	i, sizes := c.cast(indices, executor.I64), c.now(x.shape.Dims[from:to], x.shortest.shape.Dims[from:to], dims...)
	i = c.apply(expr.Select, c.with(expr.Less, i, 0), c.apply(expr.Add, i, sizes), i)
	valid := c.apply(expr.And, c.with(expr.GreaterEqual, i, 0), c.apply(expr.Less, i, sizes))
	return c.apply(expr.Select, valid, i, c.indices([]int{math.MaxInt32}))
}

// countsFromStart reports whether indices depend on no input, and none is negative. Masks are gathered by such.
func (c *call) countsFromStart(indices *value) bool {
	if c.err != nil || !indices.constant && indices.placed.Varies() || indices.shape.DType != executor.I64 {
		return false
	}
	data, err := new(ir.Evaluator).Evaluate(c.place(indices))
	return err == nil && !slices.ContainsFunc(words(data), func(i uint64) bool { return int64(i) < 0 })
}

func steadyGather(c *call) *value {
	axis, _ := c.axis(c.inputs[0], 0)
	c.inputs[1] = c.indicesNow(c.inputs[1], c.inputs[0], axis, axis+1)
	return gather(c).padded(anything)
}

// tuplesNow is indicesNow for the indices of a GatherND or a ScatterND.
func (c *call) tuplesNow() *value {
	indices := c.inputs[1]
	last := indices.shape.Rank() - 1
	if c.int("batch_dims", 0) != 0 || indices.growing() == last {
		return c.refuse("it has batch axes, or its tuples grow")
	}
	return c.indicesNow(indices, c.inputs[0], 0, indices.shape.Dims[last], indices.shape.Dims[last])
}

func steadyGatherND(c *call) *value {
	if c.inputs[1] = c.tuplesNow(); c.err != nil {
		return nil
	}
	return gatherND(c)
}

func steadyScatterND(c *call) *value {
	indices := c.tuplesNow()
	if c.inputs[1].grows() {
		indices = c.apply(expr.Select, c.inside(c.inputs[1]), indices, c.full(indices.shape.DType, math.MaxInt32))
	}
	if c.inputs[1] = indices; c.err != nil {
		return nil
	}
	return scatterND(c)
}

func steadyMatMul(c *call) *value {
	a, b := c.inputs[0], c.inputs[1]
	switch {
	case min(a.shape.Rank(), b.shape.Rank()) < 2:
		return c.refuse("a factor is a vector")
	case a.growing() == a.shape.Rank()-1 && b.growing() == b.shape.Rank()-2:
		c.inputs[0], c.inputs[1] = c.pad(a, zeroes), c.pad(b, zeroes)
		return matMul(c)
	case a.grows() && b.grows():
		return c.refuse("both factors grow")
	case b.grows():
		a = b
	}
	if c.needFullSize(a); a.padding == zeroes {
		return matMul(c).padded(products)
	}
	return matMul(c)
}

func steadySoftmax(c *call) *value {
	x, usual := c.inputs[0], -1
	if c.opset < 13 {
		usual = 1
	}
	if axis, _ := c.axis(x, usual); axis != x.growing() || axis != x.shape.Rank()-1 {
		return c.refuse("its axis is not the last and growing one")
	}
	if dtype := x.shape.DType; x.padding == products {
		x = c.apply(expr.Add, x, c.apply(expr.Select, c.inside(x), c.full(dtype, 0), c.full(dtype, math.Inf(-1))))
	} else {
		x = c.pad(x, hidden)
	}
	return c.softmax(x, -1, false).padded(zeroes)
}

func steadySum(c *call) *value {
	if c.input(1).varies() {
		return c.refuse("its axes change")
	}
	c.inputs[0] = c.pad(c.inputs[0], zeroes)
	return c.operator.build(c).padded(anything)
}

func steadyCumSum(c *call) *value {
	if c.inputs[1].varies() || c.flag("reverse") {
		return c.refuse("it begins at the end")
	}
	return c.operator.build(c)
}

func steadyBranch(c *call) *value {
	if !c.inputs[0].constant {
		return c.refuse("so does its condition")
	}
	return branch(c)
}

// steadyAttention takes the places of the past keys, which the past values follow, and of the masks.
func steadyAttention(past int, masks ...int) func(*call) *value {
	return func(c *call) *value {
		keys, values := 1, 2
		if c.input(past) != nil {
			keys, values = past, past+1
		}
		if k, v := c.input(keys), c.input(values); k.growing() != 2 || v.growing() != 2 || k.shape.Rank() != 4 || v.shape.Rank() != 4 {
			return c.refuse("its keys and values do not grow")
		}
		for i, v := range c.inputs {
			mask := v != nil && slices.Contains(masks, i)
			if mask && (v.growing() != v.shape.Rank()-1 || v.shape.Rank() == 4 && i != slices.Max(masks)) || !mask && v.grows() && i != keys && i != values {
				return c.refuse("input %d does not grow as the keys do", i+1)
			}
		}
		if max(c.int("left_window_size", -1), c.int("right_window_size", -1)) >= 0 || c.wanted(scoresOutput) ||
			c.node.Op == "Attention" && c.input(lengthsInput) != nil {
			return c.refuse("it has a window, lengths or an output of scores")
		}
		if c.node.Op == "Attention" && c.maskStopsShort(keys) {
			return c.refuse("its mask stops short of the last keys")
		}
		c.keysMissing = c.apply(expr.Sub, c.indices(c.inputs[keys].shape.Dims[2:3]), c.sizeNow(c.inputs[keys], 2, 3))
		if keys == past {
			return c.needAppended(c.operator.build(c))
		}
		if c.flag("is_causal") || c.flag("unidirectional") {
			return c.refuse("it is causal without a past")
		}
		c.inputs[keys], c.inputs[values] = c.pad(c.inputs[keys], zeroes), c.pad(c.inputs[values], zeroes)
		return c.operator.build(c)
	}
}

// maskStopsShort reports whether an Attention has keys that only its mask's padding would cover.
func (c *call) maskStopsShort(keys int) bool {
	mask, fresh := c.input(maskInput), 0
	if !mask.grows() {
		return false
	}
	if k := c.inputs[1].shape; keys == pastKeyInput && k.Rank() >= 2 {
		fresh = k.Dims[k.Rank()-2]
	}
	short := func(m, k *value) bool { return m.shape.Dims[mask.growing()] < k.shape.Dims[2]+fresh }
	return short(mask, c.inputs[keys]) || short(mask.shortest, c.inputs[keys].shortest)
}

// hidePadding hides the keys that are only padding, and moves the diagonal with the last key.
func (a *attender) hidePadding() {
	_, keys := a.sequences()
	a.visible = append(a.visible, a.apply(expr.Less, a.iota(keys), a.apply(expr.Sub, a.indices([]int{keys}), a.keysMissing)))
	if a.config.Causal {
		a.window(a.apply(expr.Sub, a.indices([]int{a.config.Diagonal}), a.keysMissing), -1, 0)
	}
	a.config.Causal, a.config.Diagonal = false, 0
}

// needAppended refuses an attention whose second and third outputs have not stayed in their rooms.
func (c *call) needAppended(y *value) *value {
	if c.err == nil && (c.more[0].lodging == nil || c.more[1].lodging == nil) {
		return c.refuse("its cache is copied")
	}
	return y
}

// steadyGroupQuery has little to do, since the operator takes each sequence's length from the device.
func steadyGroupQuery(c *call) *value {
	for i, v := range c.inputs {
		if cache := i == groupPastKeys || i == groupPastValues; cache != v.grows() || cache && (v.growing() != 2 || v.lodging == nil) {
			return c.refuse("input %d does not grow as a cache does", i+1)
		}
	}
	past, total := c.input(groupPastKeys), c.input(groupTotalLength)
	if past == nil || !total.varies() || c.input(groupScoreBias) != nil || c.inputs[0].shape.Rank() != 3 {
		return c.refuse("its total length does not follow the cache's")
	}
	queries := c.inputs[0].shape.Dims[1]
	if c.knownInt(total) != past.shape.Dims[2]+queries || c.knownInt(total.shortest) != past.shortest.shape.Dims[2]+queries {
		return c.refuse("its total length does not follow the cache's")
	}
	return c.needAppended(groupQueryAttention(c))
}
