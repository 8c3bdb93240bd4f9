package onnxtest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/onnx"
)

// tolerance allows an element an error of Absolute, plus Relative times the element that is expected.
type tolerance struct {
	Relative float64 `json:"rtol"`
	Absolute float64 `json:"atol"`
}

// usual is what ONNX's runner allows.
var usual = tolerance{Relative: 1e-3, Absolute: 1e-7}

// relativeBF16 is a unit in the last place of a bfloat16, which is more than the usual tolerance.
const relativeBF16 = 0x1p-7

// tolerance returns the usual one, but for what the case's data.json says. ONNX's runner reads that file too.
func (c Case) tolerance() (tolerance, error) {
	path, t := filepath.Join(string(c), "data.json"), usual
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	} else if err != nil {
		return t, err
	}
	if err := json.Unmarshal(content, &t); err != nil {
		return t, errs.Invalid("%s: %w", path, err)
	}
	return t, nil
}

func (t tolerance) compare(got, want onnx.Tensor) error {
	if !got.Shape.Equal(want.Shape) {
		return fmt.Errorf("got %v, want %v", got.Shape, want.Shape)
	}
	dtype := want.Shape.DType
	width := dtype.Size()
	if dtype == executor.BF16 {
		t.Relative = max(t.Relative, relativeBF16)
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
		case !t.near(float(dtype, g), float(dtype, w)):
			return fmt.Errorf("element %d is %g, want %g", at/dtype.Size(), float(dtype, g), float(dtype, w))
		}
	}
	return nil
}

func (t tolerance) near(got, want float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return got == want || math.IsNaN(got) && math.IsNaN(want)
	}
	return math.Abs(got-want) <= t.Absolute+t.Relative*math.Abs(want)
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
