package rnn

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// layer places a problem's arrays.
type layer struct {
	Problem
	temporary, saved *arena

	// x is the input, and active says which of its rows are within their sequence. The others are 0.
	x, active array
	// fromInput and fromState are the products with W and with R, with no bias. The gates are worked out from them again
	// in the backward pass.
	fromInput, fromState array
	// h and c are the states before each step, and after the last.
	h, c array
	// r is R. Under ResetFirst it is an aligned copy, whose last gate multiplies resetH.
	r, resetH array
}

func newLayer(p Problem) *layer {
	l := &layer{Problem: p, temporary: &arena{operand: workspace, directions: p.Directions()}}
	l.saved = l.temporary
	if p.Training {
		l.saved = &arena{operand: opReserve, directions: p.Directions()}
	}
	sequence := func(dtype executor.DType, extra, width int) array {
		return l.saved.alloc(dtype, p.Steps+extra, p.Batch, width)
	}
	l.x, l.h = sequence(p.DType, 0, p.Inputs), sequence(p.DType, 1, p.Hidden)
	l.fromInput, l.fromState = sequence(p.DType, 0, l.width()), sequence(p.DType, 0, l.stateColumn(p.Gates()))
	l.r = l.weights(opR, p.Hidden)
	if p.Lengths {
		l.active = sequence(executor.Bool, 0, 1)
		l.active.strides[column] = 0
	}
	if !p.GRU {
		l.c = sequence(executor.F32, 1, p.Hidden)
	}
	if p.ResetFirst {
		l.r, l.resetH = l.saved.alloc(p.DType, 0, l.width(), p.Hidden), sequence(p.DType, 0, p.Hidden)
	}
	return l
}

func (l *layer) schedule() *schedule {
	if l.Backward {
		return newGradients(l).schedule()
	}
	return l.forward()
}

// width is the number of rows in each direction's weights.
func (l *layer) width() int { return l.Gates() * l.Hidden }

// stateColumn is where a gate starts in fromState. One that has a product of its own must be aligned.
func (l *layer) stateColumn(gate int) int {
	if l.ResetFirst && gate >= gruCandidate {
		return roundUp(gruCandidate*l.Hidden, alignment) + (gate-gruCandidate)*l.Hidden
	}
	return gate * l.Hidden
}

func (l *layer) weights(operand, columns int) array {
	return array{l.DType, operand, 0, [4]int{l.width() * columns, 0, columns, 1}}
}

func (l *layer) vector(operand, length int) array {
	return array{l.DType, operand, 0, [4]int{length, 0, 0, 1}}
}

func (l *layer) state(operand int) array {
	return array{l.DType, operand, 0, [4]int{l.Batch * l.Hidden, 0, l.Hidden, 1}}
}

// timed is an operand in time order, whose directions lie apart within each row.
func (l *layer) timed(operand, width, apart int) array {
	if l.BatchFirst {
		return array{l.DType, operand, 0, [4]int{apart, width, l.Steps * width, 1}}
	}
	return array{l.DType, operand, 0, [4]int{apart, l.Batch * width, width, 1}}
}

func (l *layer) input(operand int) array  { return l.timed(operand, l.Inputs, 0) }
func (l *layer) output(operand int) array { return l.timed(operand, l.Directions()*l.Hidden, l.Hidden) }

// overStep is a kernel over one step's states.
func (l *layer) overStep(write func(*kernel)) *task {
	return newTask(expr.New(l.Directions(), 1, l.Batch, l.Hidden), write)
}

func (l *layer) overSequence(width int, write func(*kernel)) *task {
	return newTask(expr.New(l.Directions(), l.Steps, l.Batch, width), write)
}

func (l *layer) copyWeights(to, from array) *task {
	return newTask(expr.New(l.Directions(), 1, l.width(), l.Hidden), func(k *kernel) { k.store(to, 0, k.load(from, 0)) })
}

// product is c = a b for each direction. shape gives the sizes and what is transposed.
func (l *layer) product(c, a, b array, shape blasdriver.GEMM) *task {
	shape.DType, shape.AllowTF32 = l.DType, l.AllowTF32
	shape.LeadingA, shape.LeadingB, shape.LeadingC = a.strides[row], b.strides[row], c.strides[row]
	if l.Bidirectional {
		shape.Batch = []blasdriver.Axis{{Count: 2, A: a.strides[direction], B: b.strides[direction], C: c.strides[direction]}}
	}
	return &task{
		operands: []array{a, b, c, {}, {}}, scalars: []float64{1, 0, 0, 0},
		build: func(b builder) (driver.Operation, error) { return b.product(shape) },
	}
}

// recurrence is a run of gates, and the state that their rows of R multiply.
type recurrence struct {
	state       array
	first, rows int
	column      int
}

func (l *layer) recurrences() []recurrence {
	if !l.ResetFirst {
		return []recurrence{{state: l.h, rows: l.width()}}
	}
	split := gruCandidate * l.Hidden
	return []recurrence{{state: l.h, rows: split}, {l.resetH, split, l.Hidden, l.stateColumn(gruCandidate)}}
}

// mirror turns a step into its time, and a time into its step.
func (l *layer) mirror(k *kernel) expr.Ref {
	switch {
	case l.Bidirectional:
		return k.Apply(expr.Select, k.Cast(executor.Bool, k.Iota(executor.I64, direction)), k.backwards(), k.Iota(executor.I64, step))
	case l.Reverse:
		return k.backwards()
	}
	return k.Iota(executor.I64, step)
}

// mirrored loads an array that is in time order for a kernel in step order, or the other way about.
func (l *layer) mirrored(k *kernel, a array) expr.Ref {
	if !l.Reverse && !l.Bidirectional {
		return k.load(a, 0)
	}
	return k.fetch(a, 0, l.mirror(k))
}

// within says whether a time is before the end of its row's sequence.
func (l *layer) within(k *kernel, time expr.Ref) expr.Ref {
	return k.Apply(expr.Less, time, k.Cast(executor.I64, k.raw(array{executor.I32, opLengths, 0, [4]int{row: 1}}, 0)))
}

// chooser returns a function that gives its first argument on the active rows of a step, and otherwise its second.
func (l *layer) chooser(k *kernel) func(active, idle expr.Ref) expr.Ref {
	if !l.Lengths {
		return func(active, _ expr.Ref) expr.Ref { return active }
	}
	condition := k.raw(l.active, 0)
	return func(active, idle expr.Ref) expr.Ref { return k.Apply(expr.Select, condition, active, idle) }
}

// gather copies an operand into step order, with zeros past the end of each sequence, whatever it holds there.
func (l *layer) gather(to, from array, width int) *task {
	return l.overSequence(width, func(k *kernel) { k.store(to, 0, l.chooser(k)(l.mirrored(k, from), k.zero())) })
}

// terms returns what the input and the state add to a gate, each with its bias.
func (l *layer) terms(k *kernel, gate int) (input, state expr.Ref) {
	input, state = k.load(l.fromInput, gate*l.Hidden), k.load(l.fromState, l.stateColumn(gate))
	if !l.Bias {
		return input, state
	}
	bias := l.vector(opBias, 2*l.width())
	return k.add(input, k.load(bias, gate*l.Hidden)), k.add(state, k.load(bias, l.width()+gate*l.Hidden))
}

func (l *layer) sum(k *kernel, gate int) expr.Ref { return k.add(l.terms(k, gate)) }
