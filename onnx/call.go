package onnx

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// call is one node while its operator builds it. The first error is kept, and from then on results have no shape.
type call struct {
	*builder
	node     *onnxpb.Node
	operator operator
	// inputs has nil for an absent one.
	inputs []*value
	// consulted marks each of the node's attributes that has been read.
	consulted []bool
	// more holds the outputs after the first.
	more []*value
	// next holds the nodes that take up its work, and are built next.
	next []*onnxpb.Node
	// keysMissing is set for an attention whose keys end in padding, and counts that.
	keysMissing *value
	err         error
}

func (c *call) fail(err error) *value {
	c.err = cmp.Or(c.err, err)
	return new(value)
}

func (c *call) invalid(format string, args ...any) *value {
	return c.fail(errs.Invalid(format, args...))
}

func (c *call) unsupported(format string, args ...any) *value {
	return c.fail(errs.Unsupported(format, args...))
}

// input returns nil for an absent input.
func (c *call) input(i int) *value {
	if i >= len(c.inputs) {
		return nil
	}
	return c.inputs[i]
}

// wanted reports whether anything reads an output.
func (c *call) wanted(i int) bool { return i < len(c.node.Outputs) && c.read[c.node.Outputs[i]] }

// add applies an operation and returns its first result.
func (c *call) add(op ir.Op, args ...*value) *value {
	if longer := c.appended(op, args); longer != nil {
		return longer
	}
	if results := c.addAll(op, args...); results != nil {
		return results[0]
	}
	return new(value)
}

// addAll returns nil after an error.
func (c *call) addAll(op ir.Op, args ...*value) (results []*value) {
	if c.err == nil {
		results, c.err = c.emit(nameOf(c.node), op, args, c.folds(op, args))
	}
	if c.err != nil {
		return nil
	}
	if keepsType(op) {
		results[0].narrow = args[0].narrow
	}
	return results
}

// folds reports whether an operation is computed now, if its arguments are known.
func (c *call) folds(op ir.Op, args []*value) bool {
	switch {
	case slices.ContainsFunc(c.node.Outputs, func(name string) bool { return c.static[name] }):
		return true
	case len(args) == 0:
		return c.opaque // What is made from nothing takes no room as a node.
	case c.changing && !c.opaque && c.refitted[c.node] && args[0] == c.inputs[0]:
		return false // Each shape would have its own constant to upload, and small shapes another graph than large ones.
	}
	return !hidesCodes(op)
}

// yield makes results the node's outputs, and returns the first.
func (c *call) yield(results []*value) *value {
	if len(results) == 0 {
		return new(value)
	}
	c.more = results[1:]
	return results[0]
}

func (c *call) apply(op expr.Op, args ...*value) *value { return c.add(ir.Elementwise(op), args...) }

// cast and reshape add nothing where nothing changes, since a needless node would stand in the way of a fusion.
func (c *call) cast(x *value, to executor.DType) *value {
	if x.shape.DType == to {
		return x
	}
	return c.add(ir.Cast{To: to}, x)
}

func (c *call) reshape(x *value, dims ...int) *value {
	if slices.Equal(x.shape.Dims, dims) {
		return x
	}
	return c.add(ir.Reshape{Dims: dims}, x)
}

// transpose too adds nothing where nothing changes.
func (c *call) transpose(x *value, perm ...int) *value {
	if slices.IsSorted(perm) {
		return x
	}
	return c.add(ir.Transpose{Perm: perm}, x)
}

// slice picks from start up to end along one axis.
func (c *call) slice(x *value, axis, start, end int) *value {
	if axis < x.shape.Rank() && start == 0 && end == x.shape.Dims[axis] {
		return x
	}
	return c.add(ir.Slice{Ranges: []ir.Range{{Axis: axis, Start: start, End: end}}}, x)
}

// with applies an operation to x and a number.
func (c *call) with(op expr.Op, x *value, number float64) *value {
	return c.apply(op, x, c.full(x.shape.DType, number))
}

// iota returns I64 positions along the first of some dimensions.
func (c *call) iota(dims ...int) *value { return c.add(ir.Iota{Shape: executor.I64.Shape(dims...)}) }

// widened casts a half type to F32, for steps that should not each be rounded.
func (c *call) widened(x *value) *value {
	if t := x.shape.DType; t == executor.F16 || t == executor.BF16 {
		return c.cast(x, executor.F32)
	}
	return x
}

func literal[T executor.Element](c *call, data []T, dims ...int) *value {
	return constantOf(nameOf(c.node), Tensor{executor.DTypeOf[T]().Shape(dims...), hostmem.Bytes(data)})
}

// indices returns a constant of type I64.
func (c *call) indices(data []int, dims ...int) *value {
	return literal(c, convert[int64](data), dims...)
}

// full returns a tensor whose elements all equal x, which is a scalar if it has no dims.
func (c *call) full(dtype executor.DType, x float64, dims ...int) *value {
	if len(dims) == 0 {
		return c.cast(literal(c, []float64{x}), dtype)
	}
	return c.add(ir.Fill{Shape: dtype.Shape(dims...), Value: x})
}

// known returns the 64-bit elements of a value that decides what is built.
func (c *call) known(v *value, as executor.DType) []uint64 {
	if v = c.cast(v, as); !v.constant || v.shape.Len() > maxFoldedElements {
		err := errs.Unsupported("%q must be small and known before the model runs, since it decides what is built", v.name)
		if needs := c.unknownInputs(c.operator.static...); needs != nil && v.shape.Len() <= maxFoldedElements {
			err = &undecidedError{err, needs}
		}
		c.fail(err)
		return nil
	}
	return words(v.data)
}

func words(data []byte) []uint64 {
	elements := slices.Grow([]uint64(nil), len(data)/8)
	for ; len(data) >= 8; data = data[8:] {
		elements = append(elements, binary.LittleEndian.Uint64(data))
	}
	return elements
}

func (c *call) knownInts(v *value) []int { return convert[int](c.known(v, executor.I64)) }

// knownInt returns the element of a value that must have just one.
func (c *call) knownInt(v *value) int {
	if v.shape.Len() != 1 {
		c.invalid("%q is %v, but must have one element", v.name, v.shape)
	}
	return cmp.Or(c.knownInts(v)...)
}

func (c *call) knownFloats(v *value) (floats []float64) {
	for _, bits := range c.known(v, executor.F64) {
		floats = append(floats, math.Float64frombits(bits))
	}
	return floats
}

// number returns the element of a constant that has just one, and NaN for any other value.
func (c *call) number(v *value) float64 {
	if v != nil && v.constant && v.shape.Len() == 1 {
		return cmp.Or(c.knownFloats(v)...)
	}
	return math.NaN()
}

// axes checks distinct axes of a tensor of the given rank, and counts them from the start. It returns nil on an error.
func (c *call) axes(rank int, axes ...int) []int {
	var out []int
	for _, axis := range axes {
		if axis < -rank || axis >= rank {
			c.invalid("there is no axis %d in a tensor of rank %d", axis, rank)
			return nil
		}
		if axis = (axis + rank) % rank; slices.Contains(out, axis) {
			c.invalid("axis %d is given twice", axis)
			return nil
		}
		out = append(out, axis)
	}
	return out
}

// axis checks the attribute of that name, and counts it from the start.
func (c *call) axis(x *value, absent int) (int, bool) {
	axes := c.axes(x.shape.Rank(), c.int("axis", absent))
	return cmp.Or(axes...), axes != nil
}

func convert[To, From int | int64 | uint64](from []From) []To {
	to := slices.Grow([]To(nil), len(from))
	for _, v := range from {
		to = append(to, To(v))
	}
	return to
}

// count returns 0 to n-1.
func count(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}
