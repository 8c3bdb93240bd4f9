package expr

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// MaxOperands is the most inputs and outputs, together, that a program may have on any platform. It is the number of
// pointers in a kernel's 4096 bytes of parameters, less the 256 that ROCm keeps for itself.
const MaxOperands = (4096 - 256) / 8

// Validate reports a view that leaves its operand, an output that might write an element twice, or an ill-typed node.
func (p *Program) Validate() error {
	// An index space may have more axes than a shape.
	points := 1
	for _, size := range p.Dims {
		if err := executor.U8.Shape(points, size).Validate(); err != nil {
			return errs.In("index space", err)
		}
		points *= max(size, 1)
	}
	if len(p.Outputs) == 0 {
		return errs.Invalid("expression has no output")
	}
	if n := len(p.Inputs) + len(p.Outputs); n > MaxOperands {
		return errs.Unsupported("expression has %d operands, but the most is %d: split it", n, MaxOperands)
	}
	if p.Reduced != nil && len(p.Reduced) != len(p.Dims) {
		return errs.Invalid("%d axes are marked as reduced or not, but the index space is %v", len(p.Reduced), p.Dims)
	}
	if p.RowLength() == 0 {
		return errs.Invalid("the rows of %v are empty: store the reduction's identity instead", p.Dims)
	}
	for i, v := range p.Counters {
		if err := p.checkCounter(v); err != nil {
			return fmt.Errorf("counter %d: %w", i, err)
		}
	}
	for i, v := range p.Inputs {
		if err := p.checkView(v); err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
	}
	for i, n := range p.Nodes {
		if err := p.checkNode(Ref(i), n); err != nil {
			return fmt.Errorf("node %d (%v): %w", i, n.Op, err)
		}
	}
	varies := p.variesInRow()
	for i, o := range p.Outputs {
		if err := p.checkOutput(o, varies); err != nil {
			return fmt.Errorf("output %d: %w", i, err)
		}
	}
	return nil
}

// Points returns the size of the index space.
func (p *Program) Points() int { return executor.Shape{Dims: p.Dims}.Len() }

func (p *Program) checkView(v View) error {
	if err := v.Shape.Validate(); err != nil {
		return err
	}
	if len(v.Strides) != len(p.Dims) {
		return errs.Invalid("view has %d strides, but the index space %v has %d dimensions", len(v.Strides), p.Dims, len(p.Dims))
	}
	if p.Points() > 0 && (!v.indexed() || v.Indexed.Size != 0) && !p.inBounds(v) {
		return errs.Invalid("offset %d and strides %v over %v reach outside %v", v.Offset, v.Strides, p.Dims, v.Shape)
	}
	return nil
}

func (p *Program) inBounds(v View) bool {
	size, first, last := v.Shape.Len(), v.Offset, v.Offset
	dims, strides := p.Dims, v.Strides
	if v.indexed() {
		dims, strides = append(slices.Clip(dims), v.Indexed.Size), append(slices.Clip(strides), v.Indexed.Stride)
	}
	for d, stride := range strides {
		steps := dims[d] - 1
		// Testing as we go keeps the sums from overflowing.
		if steps < 0 || first < 0 || last >= size || steps > 0 && (stride > size/steps || stride < -size/steps) {
			return false
		}
		first, last = first+min(stride*steps, 0), last+max(stride*steps, 0)
	}
	return first >= 0 && last < size
}

func (p *Program) checkCounter(v View) error {
	if v.indexed() || v.Shape.DType == executor.I32 && v.Shape.Len() > math.MaxInt32 {
		return errs.Invalid("it cannot count through %v", v.Shape)
	}
	return p.checkView(v)
}

func (p *Program) checkOutput(o Output, varies []bool) error {
	if o.indexed() && (p.Reduced != nil || !integers.has(p.Type(o.At))) {
		return errs.Invalid("it has an indexed axis, which needs an integer and a program with no reduction")
	}
	if p.Type(o.Value) == 0 {
		return errs.Invalid("there is no node %d", o.Value)
	}
	if err := p.checkView(o.View); err != nil {
		return err
	}
	if t := p.Type(o.Value); t != o.Shape.DType {
		return errs.Invalid("it is %v, but its value is %v", o.Shape, t)
	}
	if p.Points() == 0 {
		return nil
	}
	if o.indexed() {
		p, o.Strides = New(append(slices.Clip(p.Dims), o.Indexed.Size)...), append(slices.Clip(o.Strides), o.Indexed.Stride)
	}
	reach := 0
	for _, d := range slices.Backward(p.axesBy(o.View)) {
		if p.reduces(d) && p.perRow(o.View) && !varies[o.Value] || o.indexed() && o.Strides[d] == 0 {
			continue
		}
		step := magnitude(o.Strides[d])
		if step <= reach {
			return errs.Invalid("strides %v over %v may write an element twice", o.Strides, p.Dims)
		}
		reach += step * (p.Dims[d] - 1)
	}
	return nil
}

// axesBy lists the axes that are longer than 1, from the view's longest stride to its shortest.
func (p *Program) axesBy(v View) (axes []int) {
	for d, size := range p.Dims {
		if size > 1 {
			axes = append(axes, d)
		}
	}
	slices.SortStableFunc(axes, func(a, b int) int { return cmp.Compare(magnitude(v.Strides[b]), magnitude(v.Strides[a])) })
	return axes
}

func magnitude(x int) int { return max(x, -x) }

func (p *Program) checkNode(self Ref, n Node) error {
	if n.Op >= opCount {
		return errs.Invalid("no such operation")
	}
	if len(n.Args) != n.Op.Arity() {
		return errs.Invalid("it takes %d arguments, but has %d", n.Op.Arity(), len(n.Args))
	}
	for _, arg := range n.Args {
		if arg < 0 || arg >= self {
			return errs.Invalid("its argument %d is not an earlier node", arg)
		}
	}
	want, err := p.resultOf(n)
	if err == nil && n.Type != want {
		return errs.Invalid("its type is %v, but it makes %v", n.Type, want)
	}
	return err
}

// resultOf checks the types of a node's arguments, and returns the type that it makes.
func (p *Program) resultOf(n Node) (executor.DType, error) {
	t := p.argumentType(n)
	if !n.Op.Accepts(t) || n.Op.locates() && !positions.has(t) {
		return 0, errs.Invalid("it does not work on %v", t)
	}
	for i, arg := range n.Args {
		want := pick(n.Op == Select && i == 0, executor.Bool, t)
		if got := p.Type(arg); got != want && (!n.Op.locates() || !reals.has(got)) {
			return 0, errs.Invalid("argument %d is %v, but must be %v", i, got, want)
		}
	}
	switch {
	case n.reads():
		views := pick(n.Op == Iota, p.Counters, p.Inputs)
		if n.Input < 0 || n.Input >= len(views) {
			return 0, errs.Invalid("there is no input %d", n.Input)
		}
		if views[n.Input].indexed() != (n.Op == Fetch) {
			return 0, errs.Invalid("input %d must have an indexed axis for a Fetch, and none otherwise", n.Input)
		}
		return views[n.Input].Shape.DType, nil
	case n.Op == Cast && !castable.has(n.Type):
		return 0, errs.Invalid("it cannot make %v", n.Type)
	case n.Op == Cast:
		return n.Type, nil
	case n.Op.reduces() && p.Reduced == nil:
		return 0, errs.Invalid("the program has no reduced axes")
	}
	return n.Op.Result(t), nil
}
