package onnx

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// term is an operand of Einsum, with a label for each axis. Those that an ellipsis stands for are negative,
// and count from its end, so that they line up as in broadcasting.
type term struct {
	*value
	labels []rune
}

// subscripts matches the letters before an ellipsis, the ellipsis if there is one, and the letters after it.
var subscripts = regexp.MustCompile(`^([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)$`)

// einsum contracts its operands from left to right, each pair by one matrix product.
func einsum(c *call) *value {
	terms, result := c.parseEquation()
	sizes := c.labelSizes(terms)
	if c.err != nil {
		return nil
	}
	for i := range terms {
		terms[i] = c.distinct(terms[i], sizes)
	}
	y := terms[0]
	for i := 1; i < len(terms) && c.err == nil; i++ {
		needed := slices.Clone(result)
		for _, later := range terms[i+1:] {
			needed = append(needed, later.labels...)
		}
		if len(terms) > 2 { // A product on the way might overflow a half type.
			y.value = c.widened(y.value)
		}
		y = c.contract(y, terms[i], needed, sizes)
	}
	return c.cast(c.arrange(c.sumOut(y, result), result), c.inputs[0].shape.DType)
}

// parseEquation returns the labelled operands, and the labels of the result.
func (c *call) parseEquation() (terms []term, result []rune) {
	equation, _ := c.attribute("equation", ofText)
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation.Text, " ", ""), "->")
	parts := strings.Split(left, ",")
	if len(parts) != len(c.inputs) || len(parts) > maxEinsumOperands {
		c.invalid("equation %q must have a term for each of the %d inputs, and at most %d", equation.Text, len(c.inputs), maxEinsumOperands)
		return nil, nil
	}
	uses, hidden := map[rune]int{}, 0
	for i, part := range parts {
		x := c.inputs[i]
		unnamed := x.shape.Rank() - len(strings.ReplaceAll(part, ".", ""))
		labels, ok := labelsOf(part, unnamed)
		if !ok || len(labels) != x.shape.Rank() || x.shape.DType != c.inputs[0].shape.DType {
			c.invalid("%q does not label the axes of %v, or the inputs differ in type", part, x.shape)
			return nil, nil
		}
		for _, label := range labels {
			uses[label]++
		}
		terms, hidden = append(terms, term{x, labels}), max(hidden, unnamed)
	}
	if !explicit {
		return terms, slices.DeleteFunc(slices.Sorted(maps.Keys(uses)), func(label rune) bool { return label > 0 && uses[label] > 1 })
	}
	result, ok := labelsOf(right, hidden)
	for _, label := range result {
		ok = ok && uses[label] > 0
		delete(uses, label)
	}
	if !ok {
		c.invalid("the result %q must name axes of the inputs, each once", right)
	}
	return terms, result
}

// maxEinsumOperands bounds the work of planning, which grows with the square of their number.
const maxEinsumOperands = 64

// labelsOf lets an ellipsis stand for some number of unnamed axes.
func labelsOf(text string, unnamed int) (labels []rune, ok bool) {
	match := subscripts.FindStringSubmatch(text)
	if match == nil {
		return nil, false
	}
	labels = []rune(match[1])
	for i := unnamed; i > 0 && match[2] != ""; i-- {
		labels = append(labels, -rune(i))
	}
	return append(labels, []rune(match[3])...), true
}

func (c *call) labelSizes(terms []term) map[rune]int {
	sizes := map[rune]int{}
	for _, t := range terms {
		for axis, label := range t.labels {
			switch size, seen := sizes[label]; {
			case t.shape.Dims[axis] != t.shape.Dims[slices.Index(t.labels, label)]:
				c.invalid("axes of %v that have one label differ in size", t.shape)
			case !seen || size == 1:
				sizes[label] = t.shape.Dims[axis]
			case t.shape.Dims[axis] != size && t.shape.Dims[axis] != 1:
				c.invalid("axis %d of %v must have the size %d, as its label has elsewhere", axis, t.shape, size)
			}
		}
	}
	return sizes
}

// distinct drops the axes of t that broadcast, and takes the diagonal of those that share a label.
func (c *call) distinct(t term, sizes map[rune]int) term {
	var labels []rune
	for axis, label := range t.labels {
		if t.shape.Dims[axis] == sizes[label] {
			labels = append(labels, label)
		}
	}
	x := c.reshape(t.value, dimsOf(labels, sizes)...)
	for second := 1; second < len(labels); second++ {
		label := labels[second]
		first := slices.Index(labels, label)
		if first == second {
			continue
		}
		perm := slices.DeleteFunc(count(len(labels)), func(axis int) bool { return axis == first || axis == second })
		labels = slices.Delete(slices.Delete(labels, second, second+1), first, first+1)
		n := sizes[label]
		x = c.reshape(c.transpose(x, append(perm, first, second)...), append(dimsOf(labels, sizes), n*n)...)
		x = c.add(ir.Slice{Ranges: []ir.Range{{Axis: -1, End: n * n, Step: n + 1}}}, x)
		labels, second = append(labels, label), 0
	}
	return term{x, labels}
}

func dimsOf(labels []rune, sizes map[rune]int) (dims []int) {
	for _, label := range labels {
		dims = append(dims, sizes[label])
	}
	return dims
}

// partition divides labels into those that others has too, and the rest.
func partition(labels, others []rune) (shared, rest []rune) {
	for _, label := range labels {
		if slices.Contains(others, label) {
			shared = append(shared, label)
		} else {
			rest = append(rest, label)
		}
	}
	return shared, rest
}

func (t term) axes(labels []rune) (axes []int) {
	for _, label := range labels {
		axes = append(axes, slices.Index(t.labels, label))
	}
	return axes
}

func (c *call) arrange(t term, labels []rune) *value { return c.transpose(t.value, t.axes(labels)...) }

// sumOut sums over the axes whose labels are not needed.
func (c *call) sumOut(t term, needed []rune) term {
	kept, summed := partition(t.labels, needed)
	if summed == nil {
		return t
	}
	return term{c.add(ir.Reduce{Op: expr.ReduceSum, Axes: t.axes(summed)}, c.widened(t.value)), kept}
}

func (c *call) contract(a, b term, needed []rune, sizes map[rune]int) term {
	a, b = c.sumOut(a, slices.Concat(needed, b.labels)), c.sumOut(b, slices.Concat(needed, a.labels))
	if a.shape.DType == executor.F32 || b.shape.DType == executor.F32 {
		a.value, b.value = c.widened(a.value), c.widened(b.value)
	}
	shared, rows := partition(a.labels, b.labels)
	_, columns := partition(b.labels, a.labels)
	batch, inner := partition(shared, needed)
	matrices := func(t term, down, across []rune) *value {
		dims := append(dimsOf(batch, sizes), product(dimsOf(down, sizes)), product(dimsOf(across, sizes)))
		return c.reshape(c.arrange(t, slices.Concat(batch, down, across)), dims...)
	}
	var y *value
	switch {
	case inner == nil:
		y = c.apply(expr.Mul, matrices(a, rows, nil), matrices(b, nil, columns))
	case !a.shape.DType.IsFloat():
		y = c.integerProduct(matrices(a, rows, inner), matrices(b, inner, columns))
	case slices.IsSorted(b.axes(slices.Concat(batch, columns, inner))):
		y = c.add(ir.MatMul{TransposeB: true}, matrices(a, rows, inner), matrices(b, columns, inner))
	default:
		y = c.add(ir.MatMul{}, matrices(a, rows, inner), matrices(b, inner, columns))
	}
	labels := slices.Concat(batch, rows, columns)
	return term{c.reshape(y, dimsOf(labels, sizes)...), labels}
}

// integerProduct multiplies as MatMul does, in the types that package blas does not take.
func (c *call) integerProduct(a, b *value) *value {
	left, right := a.shape.Rank(), b.shape.Rank()
	if left == 0 || right == 0 || a.shape.Dims[left-1] != b.shape.Dims[max(right-2, 0)] {
		return c.invalid("%v cannot be multiplied by %v", a.shape, b.shape)
	}
	inner := -1
	if right > 1 {
		a, inner = c.reshape(a, append(slices.Clone(a.shape.Dims), 1)...), -2
	}
	if left > 1 && right > 1 {
		b = c.reshape(b, slices.Insert(slices.Clone(b.shape.Dims), right-2, 1)...)
	}
	return c.add(ir.Reduce{Op: expr.ReduceSum, Axes: []int{inner}}, c.apply(expr.Mul, a, b))
}
