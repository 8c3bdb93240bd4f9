package onnxpb

import (
	"encoding/binary"
	"math"
	"sync"
	"unsafe"
	"weak"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/float8"
)

// The narrow types that are not integers.
const (
	Float4E2M1 DataType = 23
	Float8E8M0 DataType = 24
)

// narrowTypes are those that executor lacks, each with a type that holds all of its values.
var narrowTypes = map[DataType]struct {
	held executor.DType
	bits int
}{
	21: {executor.U8, 4}, 22: {executor.I8, 4}, 25: {executor.U8, 2}, 26: {executor.I8, 2},
	Float4E2M1: {executor.F8E4M3, 4}, Float8E8M0: {executor.F32, 8},
}

// Narrow returns t if executor holds its values in a wider type, and otherwise 0.
func (t DataType) Narrow() DataType {
	if narrowTypes[t].held == 0 {
		return 0
	}
	return t
}

// IntegerBits returns the width of an integer of less than a byte, and 0 for any other type.
func (t DataType) IntegerBits() int {
	if t == Float4E2M1 || t == Float8E8M0 {
		return 0
	}
	return narrowTypes[t].bits
}

// Held is [DataType.DType], but gives a narrow type the one that holds its values.
func (t DataType) Held() (executor.DType, error) {
	if t.Narrow() != 0 {
		return narrowTypes[t].held, nil
	}
	return t.DType()
}

// stored returns the shape of Data.
func (t *Tensor) stored() executor.Shape {
	if t.Type.Narrow() == 0 {
		return t.Shape
	}
	perByte := 8 / narrowTypes[t.Type].bits
	return executor.U8.Shape(t.Shape.Len()/perByte + min(t.Shape.Len()%perByte, 1))
}

// Elements returns Data, or if the type is narrow, a copy in the type that holds it. That is the same memory for as
// long as anything refers to it, since the programs of a session know their common weights by address.
func (t *Tensor) Elements() []byte {
	if t.Type.Narrow() == 0 {
		return t.Data
	}
	widening.Lock()
	defer widening.Unlock()
	if first := t.widened.Value(); first != nil {
		return unsafe.Slice(first, t.Shape.Size())
	}
	data := t.widen()
	t.widened = weak.Make(unsafe.SliceData(data))
	return data
}

// widening guards the field widened of all tensors.
var widening sync.Mutex

func (t *Tensor) widen() []byte {
	bits, size := narrowTypes[t.Type].bits, t.Shape.DType.Size()
	// Each byte stands for at most four of the result.
	var table [256][4]byte
	for packed := range table {
		held := table[packed][:0]
		for shift := 0; shift < 8; shift += bits {
			held = t.Type.appendValue(held, packed>>shift&(1<<bits-1))
		}
	}
	each := 8 / bits * size
	data := make([]byte, len(t.Data)*each+len(table[0]))
	for i, packed := range t.Data {
		*(*[4]byte)(data[i*each:]) = table[packed]
	}
	return data[:t.Shape.Size()]
}

func (t DataType) appendValue(data []byte, code int) []byte {
	switch sign := 1 << (narrowTypes[t].bits - 1); {
	case t == Float8E8M0 && code == math.MaxUint8:
		return binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(math.NaN())))
	case t == Float8E8M0:
		return binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(math.Ldexp(1, code-127))))
	case t == Float4E2M1:
		magnitudes := [...]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}
		return append(data, float8.E4M3.Code(magnitudes[code%sign])|byte(code&sign<<4))
	case narrowTypes[t].held.IsSigned():
		return append(data, byte(code^sign-sign))
	}
	return append(data, byte(code))
}
