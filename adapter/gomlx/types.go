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
		return executor.Shape{}, unsupported("%v is dynamic, but shapes must be static", s)
	}
	t, err := toType(s.DType)
	if err != nil {
		return executor.Shape{}, err
	}
	shape := t.Shape(s.Dimensions...)
	return shape, shape.Validate()
}

func fromShape(s executor.Shape) shapes.Shape { return shapes.Make(theirTypes[s.DType], s.Dims...) }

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
