package gomlx

import (
	"errors"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

var theirTypes = map[executor.DType]dtypes.DType{
	executor.Bool: dtypes.Bool,
	executor.I8:   dtypes.Int8, executor.I16: dtypes.Int16, executor.I32: dtypes.Int32, executor.I64: dtypes.Int64,
	executor.U8: dtypes.Uint8, executor.U16: dtypes.Uint16, executor.U32: dtypes.Uint32, executor.U64: dtypes.Uint64,
	executor.F16: dtypes.Float16, executor.BF16: dtypes.BFloat16, executor.F32: dtypes.Float32, executor.F64: dtypes.Float64,
	executor.C64: dtypes.Complex64, executor.C128: dtypes.Complex128,
}

// packedTypes are the integers of less than a byte, each with the type that operations see it as.
var packedTypes = map[dtypes.DType]executor.DType{
	dtypes.Int2: executor.I8, dtypes.Int4: executor.I8, dtypes.Uint2: executor.U8, dtypes.Uint4: executor.U8,
}

// The integer types, by size in bytes.
var (
	signed   = map[int]executor.DType{1: executor.I8, 2: executor.I16, 4: executor.I32, 8: executor.I64}
	unsigned = map[int]executor.DType{1: executor.U8, 2: executor.U16, 4: executor.U32, 8: executor.U64}
)

func toType(t dtypes.DType) (executor.DType, error) {
	for ours, theirs := range theirTypes {
		if theirs == t {
			return ours, nil
		}
	}
	return 0, unsupported("the type %v is not supported", t)
}

func toShape(s shapes.Shape) (executor.Shape, error) {
	if s.IsDynamic() {
		return executor.Shape{}, errs.Invalid("%v is dynamic, but here a shape must have all its sizes", s)
	}
	t, err := toType(s.DType)
	if err != nil {
		return executor.Shape{}, err
	}
	shape := t.Shape(s.Dimensions...)
	return shape, shape.Validate()
}

// storedShape is that of the tensor which holds a value.
func storedShape(s shapes.Shape) (executor.Shape, error) {
	if _, packed := packedTypes[s.DType]; !packed {
		return toShape(s)
	}
	if _, err := toShape(withType(s, dtypes.Uint8)); err != nil {
		return executor.Shape{}, err
	}
	return packedTypes[s.DType].Shape(s.DType.SizeForDimensions(s.Dimensions...)), nil
}

// heldShape is that of the value in a tensor, whose declared shape may be dynamic.
func heldShape(stored executor.Shape, declared shapes.Shape) shapes.Shape {
	if isBytes(declared) {
		return shapes.Make(declared.DType, declared.Dimensions...)
	}
	return shapes.Make(declared.DType, stored.Dims...)
}

// standIn is the shape in which a value is stored, if each dynamic axis has a size of 1.
func standIn(s shapes.Shape) executor.Shape {
	if !s.IsDynamic() {
		return must(storedShape(s))
	}
	t, packed := packedTypes[s.DType]
	if !packed {
		t = must(toType(s.DType))
	}
	return t.Shape(each(s.Dimensions, func(size int) int { return max(size, -size) })...)
}

// checked returns a copy of a shape that a value may have.
func checked(s shapes.Shape) shapes.Shape {
	check(standIn(s).Validate())
	return s.Clone()
}

// portable is checked for a parameter or a result.
func portable(s shapes.Shape) shapes.Shape {
	if s.IsDynamic() && s.DType.IsPacked() {
		check(unsupported("%v is dynamic, but a function takes and gives integers of less than a byte only in static shapes", s))
	}
	return checked(s)
}

func withType(s shapes.Shape, t dtypes.DType) shapes.Shape {
	s = s.Clone()
	s.DType = t
	return s
}

// withLast replaces the last axis.
func withLast(s shapes.Shape, size int, name string) shapes.Shape {
	if s = s.Clone(); s.AxisNames == nil && name != "" {
		s.AxisNames = make([]string, s.Rank())
	}
	if s.Dimensions[s.Rank()-1] = size; s.AxisNames != nil {
		s.AxisNames[s.Rank()-1] = name
	}
	return s
}

// unsupported formats an error that both libraries know as a valid request declined.
func unsupported(format string, args ...any) error {
	return declined(errs.Unsupported(format, args...))
}

// declined lets GoMLX recognise an unsupported request, so that it can fall back on other operations.
func declined(err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return errs.Of(compute.ErrNotImplemented, "%w", err)
	}
	return err
}

// invalid marks an error from GoMLX's own checks as misuse, unless it declines something valid.
func invalid(err error) error {
	if err == nil || compute.IsNotImplemented(err) {
		return err
	}
	return errs.Invalid("%w", err)
}

// orNil is for those of GoMLX's checks that take only nil for an absent list.
func orNil[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

func each[T, U any](list []T, fn func(T) U) []U {
	out := make([]U, len(list))
	for i, x := range list {
		out[i] = fn(x)
	}
	return out
}
