package onnxpb

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Field numbers, from onnx.proto.
const (
	tensorDims, tensorType, tensorName, tensorRaw, tensorExternal, tensorLocation = 1, 2, 8, 9, 13, 14
	tensorFloats, tensorInt32s, tensorInt64s, tensorDoubles, tensorUint64s        = 4, 5, 7, 10, 11

	entryKey, entryValue = 1, 2
	locationExternal     = 1
)

func (d *decoder) tensor(f field) (*Tensor, error) {
	// Reading a few bytes of a mapping brings in many pages around them.
	defer d.set.Evict()
	t := new(Tensor)
	var external bool
	err := f.walk(func(f field) error {
		switch f.id {
		case tensorName:
			t.Name = string(f.bytes)
		case tensorType:
			t.Type = DataType(f.number)
		case tensorRaw:
			t.Data = own(f.bytes)
		case tensorLocation:
			external = f.number == locationExternal
		case tensorDims:
			return f.numbers(protowire.VarintType, t.addDim)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	// An unknown type is no error yet, so that a model's unsupported operators can be named first.
	if t.Shape.DType, _ = t.Type.Held(); t.Shape.DType == 0 {
		t.Data = nil
		return t, nil
	}
	switch err = t.Shape.Validate(); {
	case err != nil:
	case external:
		d.external = append(d.external, t)
		t.external, err = parseExtent(f, t.stored())
	case len(t.Data) == 0:
		t.Data, err = listedData(f, t.stored())
	case len(t.Data) != t.stored().Size():
		err = errs.Invalid("%v needs %d bytes, but the file holds %d", t.Shape, t.stored().Size(), len(t.Data))
	}
	if err != nil {
		return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
	}
	return t, nil
}

func (t *Tensor) addDim(size uint64) error {
	if t.Shape.Rank() == executor.MaxRank {
		return errs.Invalid("a tensor has more dimensions than the limit of %d", executor.MaxRank)
	}
	t.Shape.Dims = append(t.Shape.Dims, int(size))
	return nil
}

// listing says which field lists the elements of a type, and how many bytes each of its numbers gives.
func listing(t executor.DType) (id protowire.Number, wire protowire.Type, width int) {
	switch t {
	case executor.F32, executor.C64:
		return tensorFloats, protowire.Fixed32Type, 4
	case executor.F64, executor.C128:
		return tensorDoubles, protowire.Fixed64Type, 8
	case executor.I64:
		return tensorInt64s, protowire.VarintType, 8
	case executor.U32, executor.U64:
		return tensorUint64s, protowire.VarintType, t.Size()
	default:
		return tensorInt32s, protowire.VarintType, t.Size()
	}
}

// listedData decodes elements that are stored as a list of numbers. It counts them first.
func listedData(tensor field, shape executor.Shape) ([]byte, error) {
	id, wire, width := listing(shape.DType)
	each := func(visit func(uint64)) error {
		return tensor.only(id, func(f field) error {
			return f.numbers(wire, func(v uint64) error { visit(v); return nil })
		})
	}
	count := 0
	if err := each(func(uint64) { count++ }); err != nil {
		return nil, err
	}
	if count*width != shape.Size() {
		return nil, errs.Invalid("%v needs %d numbers, but the file holds %d", shape, shape.Size()/width, count)
	}
	// Each number is written whole, and the next overwrites what lies beyond its width.
	data := make([]byte, 0, shape.Size()+8)
	err := each(func(v uint64) { data = binary.LittleEndian.AppendUint64(data, v)[:len(data)+width] })
	return data, err
}
