package onnxtest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/onnx"
)

// ONNX's runner allows these errors. Its relative one is under a unit in the last place of a bfloat16.
const (
	relative     = 1e-3
	relativeBF16 = 0x1p-7
	absolute     = 1e-7
)

func compare(got, want onnx.Tensor) error {
	if !got.Shape.Equal(want.Shape) {
		return fmt.Errorf("got %v, want %v", got.Shape, want.Shape)
	}
	dtype := want.Shape.DType
	width, tolerance := dtype.Size(), relative
	if dtype == executor.BF16 {
		tolerance = relativeBF16
	}
	if dtype.IsComplex() {
		width /= 2
	}
	for at := 0; at < len(want.Data); at += width {
		g, w := got.Data[at:at+width], want.Data[at:at+width]
		switch {
		case bytes.Equal(g, w):
		case !dtype.IsFloat() && !dtype.IsFloat8() && !dtype.IsComplex():
			return fmt.Errorf("element %d has the bytes %x, want %x", at/dtype.Size(), g, w)
		case !near(float(dtype, g), float(dtype, w), tolerance):
			return fmt.Errorf("element %d is %g, want %g", at/dtype.Size(), float(dtype, g), float(dtype, w))
		}
	}
	return nil
}

func near(got, want, tolerance float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return got == want || math.IsNaN(got) && math.IsNaN(want)
	}
	return math.Abs(got-want) <= absolute+tolerance*math.Abs(want)
}

func float(dtype executor.DType, b []byte) float64 {
	if dtype.IsFloat8() {
		return float64(float8.Named(dtype.String()).Value(b[0]))
	}
	switch dtype {
	case executor.F16:
		return float64(executor.Float16(binary.LittleEndian.Uint16(b)).Float32())
	case executor.BF16:
		return float64(executor.BFloat16(binary.LittleEndian.Uint16(b)).Float32())
	case executor.F32, executor.C64:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	default:
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
}
