package onnx

import (
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// room is memory in which a tied input has space to grow along an axis. The input is the start of each line.
type room struct {
	// present names the output that may stay in it.
	present string
	axis    int
	shape   executor.Shape
}

// lodging says that a value is the filled part of a room, while a stage is built.
type lodging struct {
	*room
	// whole is all of the room, and slot its place among the program's inputs.
	whole *value
	slot  int
	// grown says that what follows the value in the room has been written.
	grown bool
}

// lodge returns the first positions of a room. Reading it is a copy, which attention is spared.
func (b *builder) lodge(name string, in lodging, length int) *value {
	in.grown = false
	v := &value{name: name, shape: in.shape.DType.Shape(in.shape.Dims...), placed: in.whole.placed, lodging: &in}
	if v.shape.Dims[in.axis] = length; length < in.shape.Dims[in.axis] {
		slice := ir.Slice{Ranges: []ir.Range{{Axis: in.axis, End: length}}}
		v.placed = b.graph.Add(ir.Node{Name: name, Op: slice, Args: []ir.Value{in.whole.placed}}).Result(0)
	}
	return v
}

// canGrow reports whether a value has room to reach a length along an axis, and nothing else has taken that.
func (b *builder) canGrow(v *value, axis, length int) bool {
	in := v.lodging
	return in != nil && !in.grown && b.enclosed == 0 && in.axis == axis && length <= in.shape.Dims[axis]
}

// grow applies an operation that writes in a value's room, and returns the longer value.
func (c *call) grow(v *value, length int, op ir.Op, args ...*value) *value {
	in := *v.lodging
	v.lodging.grown = true
	if in.whole = c.add(op, append([]*value{in.whole}, args...)...); c.err != nil {
		return new(value)
	}
	return c.lodge(nameOf(c.node), in, length)
}

// appended returns a concatenation that is made in the room of its first part, or else nil.
func (c *call) appended(op ir.Op, parts []*value) *value {
	concat, ok := op.(ir.Concat)
	if !ok || c.err != nil || len(parts) != 2 || parts[0].lodging == nil {
		return nil
	}
	past, fresh, in := parts[0], parts[1], parts[0].lodging
	at := ir.Append{Axis: in.axis, At: past.shape.Dims[in.axis]}
	if concat.Axis != in.axis && concat.Axis != in.axis-past.shape.Rank() || !at.Fits(in.shape, fresh.shape) || !c.canGrow(past, in.axis, 0) {
		return nil
	}
	if past.grows() {
		return c.appendNow(past, fresh)
	}
	return c.grow(past, at.At+fresh.shape.Dims[in.axis], at, fresh)
}

// stay is [stager.leave] for a value that stays in its room.
func (b stager) stay(v *value) *datum {
	// An empty output keeps the writing alive.
	if whole := v.lodging.whole; !ir.Is[ir.Input](whole.placed.Node) {
		none, slot := b.lodge(v.name, *v.lodging, 0).placed, len(b.slots)
		b.slots[none] = slot
		b.graph.AddOutput(strconv.Itoa(slot), none)
	}
	return &datum{shape: v.shape, room: v.lodging.room, slot: v.lodging.slot}
}
