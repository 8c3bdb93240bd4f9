package rnn

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// The axes of every array and index space.
const (
	direction = iota
	step
	row
	column
)

// alignment is that of every operand of a task, in bytes.
const alignment = 16

// array is a strided part of an operand or of the workspace.
type array struct {
	dtype executor.DType
	// offset counts bytes, and strides count elements.
	operand, offset int
	strides         [4]int
}

// from returns the array that starts n places further along an axis.
func (a array) from(axis, n int) array {
	a.offset += n * a.strides[axis] * a.dtype.Size()
	return a
}

func (a array) pointer(call *driver.Call, at int) driver.Ptr {
	if a.dtype == 0 {
		return 0
	}
	base := call.Workspace
	if a.operand != workspace {
		base = call.Operands[a.operand]
	}
	return base + driver.Ptr(a.from(step, at).offset)
}

// arena lays arrays out in one operand.
type arena struct{ operand, directions, size int }

// alloc pads each row, so that every row, step and direction is aligned. An array of 0 steps is the same at all steps.
func (m *arena) alloc(dtype executor.DType, steps, rows, columns int) array {
	pitch := roundUp(columns, alignment/dtype.Size())
	a := array{dtype, m.operand, m.size, [4]int{max(steps, 1) * rows * pitch, min(steps, 1) * rows * pitch, pitch, 1}}
	m.size = a.from(direction, m.directions).offset
	return a
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
