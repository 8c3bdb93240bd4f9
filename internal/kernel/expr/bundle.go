package expr

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Bundle is programs that may run in any order, or all at once: no two write the same element. Most make one launch.
type Bundle struct {
	Inputs, Outputs []executor.Shape
	Parts           []Part
}

// Part is a program of a bundle.
type Part struct {
	Program Program
	// Operands has the place among the bundle's operands of each of the program's. A place may come more than once.
	Operands []int
}

// AsBundle returns a program as the one part of a bundle, and a bundle as it is. Other primitives cannot be parts.
func AsBundle(p any) (b Bundle, ok bool) {
	if program, ok := p.(*Program); ok {
		b.Inputs, b.Outputs = program.Shapes()
		b.Parts = []Part{{*program, count(len(b.Inputs) + len(b.Outputs))}}
		return b, true
	}
	b, ok = p.(Bundle)
	return b, ok
}

// Beside returns a bundle with the parts of both. Its inputs are those of b and then of other, and so are its outputs.
func (b Bundle) Beside(other Bundle) Bundle {
	both := Bundle{Inputs: slices.Concat(b.Inputs, other.Inputs), Outputs: slices.Concat(b.Outputs, other.Outputs)}
	add := func(from Bundle, firstInput, firstOutput int) {
		for _, part := range from.Parts {
			part.Operands = slices.Clone(part.Operands)
			for i, operand := range part.Operands {
				part.Operands[i] += pick(operand < len(from.Inputs), firstInput, firstOutput-len(from.Inputs))
			}
			both.Parts = append(both.Parts, part)
		}
	}
	add(b, 0, len(both.Inputs))
	add(other, len(b.Inputs), len(both.Inputs)+len(b.Outputs))
	return both
}

// Validate implements [Primitive].
func (b Bundle) Validate() error {
	shapes := slices.Concat(b.Inputs, b.Outputs)
	if len(shapes) > MaxOperands {
		return errs.Unsupported("bundle has %d operands, but the most is %d: split it", len(shapes), MaxOperands)
	}
	for i, part := range b.Parts {
		if err := part.check(shapes, len(b.Inputs)); err != nil {
			return fmt.Errorf("part %d: %w", i, err)
		}
	}
	return nil
}

func (part *Part) check(shapes []executor.Shape, inputs int) error {
	views := part.Program.Operands()
	if len(views) != len(part.Operands) {
		return errs.Invalid("it has %d operands, but places for %d", len(views), len(part.Operands))
	}
	for i, place := range part.Operands {
		if place < 0 || place >= len(shapes) || (place < inputs) != (i < len(part.Program.Inputs)) ||
			shapes[place].DType != views[i].Shape.DType || shapes[place].Len() != views[i].Shape.Len() {
			return errs.Invalid("its operand %d, %v, cannot be the bundle's operand %d", i, views[i].Shape, place)
		}
	}
	return part.Program.Validate()
}

// Shapes implements [Primitive].
func (b Bundle) Shapes() (inputs, outputs []executor.Shape) {
	return slices.Clone(b.Inputs), slices.Clone(b.Outputs)
}

// InPlace implements [Primitive]. Each element must be read only by the point that overwrites it.
func (b Bundle) InPlace(output, input int) bool {
	for _, part := range b.Parts {
		inputs := len(part.Program.Inputs)
		for in, place := range part.Operands[:inputs] {
			overwritten := false
			for out, to := range part.Operands[inputs:] {
				overwritten = overwritten || place == input && to == len(b.Inputs)+output && part.Program.InPlace(out, in)
			}
			if place == input && !overwritten {
				return false
			}
		}
	}
	return true
}

// Idle implements [Primitive].
func (b Bundle) Idle() bool { return len(b.busyParts()) == 0 }

func (b Bundle) busyParts() []Part {
	return slices.DeleteFunc(slices.Clone(b.Parts), func(part Part) bool { return part.Program.Idle() })
}

// Traffic returns how many bytes of each operand the parts may touch.
func (b Bundle) Traffic() []int {
	bytes := make([]int, len(b.Inputs)+len(b.Outputs))
	for _, part := range b.Parts {
		p := &part.Program
		for i, v := range p.Operands() {
			reads := i < len(p.Inputs)
			elements := pick(v.indexed() && reads, v.Indexed.Size, 1)
			for d, size := range p.Dims {
				elements *= pick(v.Strides[d] == 0 && (reads || !v.indexed()), min(size, 1), size)
			}
			bytes[part.Operands[i]] = min(bytes[part.Operands[i]]+min(elements, v.Shape.Len())*v.Shape.DType.Size(), v.Shape.Size())
		}
	}
	return bytes
}

func (b Bundle) evaluator() func([][]byte) {
	var runs []func([][]byte)
	for _, part := range b.busyParts() {
		run, places := part.Program.evaluator(), slices.Clone(part.Operands)
		runs = append(runs, func(operands [][]byte) { run(permuted(operands, places)) })
	}
	return func(operands [][]byte) {
		for _, run := range runs {
			run(operands)
		}
	}
}
