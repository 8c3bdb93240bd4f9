package ir

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Dims holds a graph's symbols, each after those that it is made from.
type Dims []symbol

// symbol is a size that may change: a named dimension, the size of a value's axis, or arithmetic on two sizes.
type symbol struct {
	// handle refers to the symbol in a list of sizes.
	handle, size int
	// after counts the nodes that the graph had when the symbol was made.
	after int

	name string

	of   Value
	axis int

	// operator is one of + - * /, and each operand is a handle or a number.
	operator rune
	operands [2]int
}

// newHandle is random and huge, so that no graph mistakes another's symbol for its own, and so that Go's arithmetic on
// handles gives neither a handle nor a plausible size.
func newHandle() int { return -1<<60 - rand.IntN(1<<59) }

// derive reports whether a number looks like a handle, or like arithmetic on one. Those near the ends of int do not,
// since a range uses them for the ends of an axis.
func (d Dims) derive(number int) bool {
	const margin = 1 << 36
	size := max(number, -number)
	return len(d) > 0 && margin < size && size < math.MaxInt-margin
}

func (d Dims) find(name string) int {
	return slices.IndexFunc(d, func(s symbol) bool { return name != "" && s.name == name })
}

func (d Dims) lookup(handle int) (symbol, bool) {
	if i := slices.IndexFunc(d, func(s symbol) bool { return s.handle == handle }); i >= 0 {
		return d[i], true
	}
	return symbol{}, false
}

// resolve replaces the handles in a list of sizes.
func (d Dims) resolve(sizes []int) ([]int, error) {
	sizes = slices.Clone(sizes)
	for i, size := range sizes {
		if !d.derive(size) {
			continue
		}
		s, ok := d.lookup(size)
		if !ok {
			return nil, errs.Invalid("size %d of %d is another graph's named dimension, or arithmetic on one in Go: use DimAdd, DimSub, DimMul or DimDiv",
				i+1, len(sizes))
		}
		if s.size < 0 {
			return nil, errs.Invalid("%s is %d, which is no size", d.text(size), s.size)
		}
		sizes[i] = s.size
	}
	return sizes, nil
}

// shape is resolve for the dimensions of a shape.
func (d Dims) shape(t executor.DType, sizes []int) (executor.Shape, error) {
	sizes, err := d.resolve(sizes)
	return t.Shape(sizes...), err
}

// text spells a size for an error.
func (d Dims) text(size int) string {
	switch s, ok := d.lookup(size); {
	case !ok:
		return fmt.Sprint(size)
	case s.name != "":
		return s.name
	case s.operator != 0:
		return fmt.Sprintf("(%s %c %s)", d.text(s.operands[0]), s.operator, d.text(s.operands[1]))
	default:
		return fmt.Sprintf("axis %d", s.axis)
	}
}

// evaluate returns the size of a symbol, given those of the earlier ones.
func (d Dims) evaluate(s symbol) (int, error) {
	if s.of.Node != nil {
		return s.of.Shape().Dims[s.axis], nil
	}
	if s.operator == 0 {
		return s.size, nil
	}
	sizes := s.operands
	for i, size := range sizes {
		if operand, ok := d.lookup(size); ok {
			sizes[i] = operand.size
		} else if _, err := d.resolve([]int{size}); err != nil {
			return 0, err
		}
	}
	const most = 1 << 36 // A larger size would be taken for a handle.
	a, b := sizes[0], sizes[1]
	switch {
	case s.operator == '+' && a+b < most:
		return a + b, nil
	case s.operator == '-' && a-b < most:
		return a - b, nil
	case s.operator == '*' && math.Abs(float64(a)*float64(b)) < most:
		return a * b, nil
	case s.operator == '/' && b != 0:
		return a / b, nil
	}
	return 0, errs.Invalid("%s %c %s is %d %[2]c %[5]d, which is no size", d.text(s.operands[0]), s.operator, d.text(s.operands[1]), a, b)
}

// agree reports whether a graph that has gone on from these symbols gives them the same sizes.
func (d Dims) agree(later Dims) bool {
	return slices.EqualFunc(d, later[:min(len(d), len(later))], func(a, b symbol) bool { return a.size == b.size })
}

// detached returns the symbols for another graph, in which the sizes of axes are mere numbers.
func (d Dims) detached() Dims {
	d = slices.Clone(d)
	for i := range d {
		d[i].of = Value{}
	}
	return d
}

func (g *Graph) addSymbol(s symbol) int {
	if g.err != nil {
		return 0
	}
	size, err := g.dims.evaluate(s)
	g.Fail(nil, err)
	s.handle, s.size, s.after = newHandle(), size, len(g.nodes)
	g.dims = append(g.dims, s)
	return s.handle
}

// Dim declares a named dimension, or finds it, and returns its handle.
func (g *Graph) Dim(name string, size int) int {
	i := g.dims.find(name)
	switch {
	case name == "" || size < 0:
		g.Fail(nil, errs.Invalid("dimension %q of size %d needs a name, and a size that is not negative", name, size))
		return 0
	case i < 0:
		return g.addSymbol(symbol{name: name, size: size})
	case g.dims[i].size != size:
		g.Fail(nil, errs.Invalid("dimension %q was declared with size %d, and now with %d", name, g.dims[i].size, size))
	}
	return g.dims[i].handle
}

// DimOf returns a handle for the size of a value's axis.
func (g *Graph) DimOf(v Value, axis int) int {
	if err := g.check(v); err != nil {
		g.Fail(nil, errs.Invalid("DimOf: the value %v", err))
		return 0
	}
	axis, err := axisOf(v.Shape(), axis)
	g.Fail(nil, errs.In("DimOf", err))
	return g.addSymbol(symbol{of: v, axis: axis})
}

// Arithmetic returns a handle for a sum, difference, product or quotient of handles and numbers.
func (g *Graph) Arithmetic(a int, operator rune, b int) int {
	return g.addSymbol(symbol{operator: operator, operands: [2]int{a, b}})
}

// DeclaredSize returns the size of a named dimension.
func (g *Graph) DeclaredSize(name string) (int, bool) {
	if i := g.dims.find(name); i >= 0 {
		return g.dims[i].size, true
	}
	return 0, false
}

// AxisNames returns, for each axis of an input, the named dimension that it is, or nothing.
func (g *Graph) AxisNames(input *Node) (names []string) {
	for _, size := range input.Op.(Input).Shape.Dims {
		s, _ := g.dims.lookup(size)
		names = append(names, s.name)
	}
	return names
}
