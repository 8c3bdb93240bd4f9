package conformance

import (
	"encoding/binary"
	"fmt"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
)

// verbatim is an operand of integers or bools, which must match byte for byte. An output's size is even.
type verbatim struct {
	whole
	after []byte
}

func (v *verbatim) check(t *trial) error {
	if err := v.checkGuards(t); err != nil {
		return err
	}
	got, shape := t.read(t.stream, v.tensor.Buffer()), v.tensor.Shape()
	i, size := mismatch(got, v.after), shape.DType.Size()
	if i < 0 {
		return nil
	}
	i /= size
	return fmt.Errorf("%s%v of %v: got the bytes %x, want %x", v.name, reference.Index(shape.Dims, i), shape, got[i*size:][:size], v.after[i*size:][:size])
}

// verbatim adds an operand that holds before, or is poisoned if that is nil, and must come to hold after.
func (r *rig) verbatim(name string, shape executor.Shape, before, after []byte) *executor.Tensor {
	v := &verbatim{whole{guarded: r.newGuarded(name, shape, outputGuard, 0), before: before}, after}
	r.operands = append(r.operands, v)
	return v.tensor
}

// indices adds an input of integers.
func (r *rig) indices(name string, shape executor.Shape, values []int) *executor.Tensor {
	data := integerBytes(shape.DType, values...)
	return r.verbatim(name, shape, data, data)
}

func integerBytes(dtype executor.DType, values ...int) (data []byte) {
	for _, v := range values {
		data = binary.LittleEndian.AppendUint64(data, uint64(v))[:len(data)+dtype.Size()]
	}
	return data
}

// littleEndian encodes a slice of numbers or bools.
func littleEndian(values any) []byte { return must(binary.Append(nil, binary.LittleEndian, values)) }

// inTurn gives each row of a table one type, since each costs a GPU a compilation.
func inTurn(row int) executor.DType { return floats[row%len(floats)] }
