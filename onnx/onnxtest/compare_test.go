package onnxtest

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/onnx"
)

func vector[T executor.Element](data ...T) onnx.Tensor {
	return onnx.Tensor{Shape: executor.DTypeOf[T]().Shape(len(data)), Data: hostmem.Bytes(data)}
}

func TestCompare(t *testing.T) {
	nan, inf, f16, bf16 := math.NaN(), math.Inf(1), executor.NewFloat16, executor.NewBFloat16
	assert.NoError(t, usual.compare(vector(1000.5, -nan, inf, 1e-8), vector(1000, nan, inf, 0)))
	assert.NoError(t, usual.compare(vector(bf16(129)), vector(bf16(128))))
	for want, pair := range map[string][2]onnx.Tensor{
		"got f64[1], want f64[2]":      {vector(1.0), vector(1.0, 1)},
		"element 1 is 1002, want 1000": {vector[float32](0, 1002), vector[float32](0, 1000)},
		"element 1 is 0, want 3.8":     {vector[float32](1e9, 0), vector[float32](1e9, 0x1p-18)},
		"element 1 is 0, want 2.3":     {vector[float32](50, 0), vector[float32](50, 0x1p-22)},
		"is NaN, want 1":               {vector(nan), vector(1.0)},
		"is 1, want NaN":               {vector(1.0), vector(nan)},
		"is 1, want +Inf":              {vector(1.0), vector(inf)},
		"is 3, want 2":                 {vector(f16(3)), vector(f16(2))},
		"is 130, want 128":             {vector(bf16(130)), vector(bf16(128))},
		"element 0 is 5, want 4":       {vector[complex64](1 + 5i), vector[complex64](1 + 4i)},
		"has the bytes":                {vector[int64](1 << 60), vector[int64](1<<60 + 1)},
	} {
		assert.ErrorContains(t, usual.compare(pair[0], pair[1]), want)
	}
}

func TestTolerance(t *testing.T) {
	c := Case(t.TempDir())
	write := func(text string) {
		require.NoError(t, os.WriteFile(filepath.Join(string(c), "data.json"), []byte(text), 0o600))
	}
	write(`{"atol": 0.5, "model_name": "m"}`)
	allowed, err := c.tolerance()
	require.NoError(t, err)
	assert.NoError(t, allowed.compare(vector(0.5, 1001.4), vector(0.0, 1000)))
	assert.Error(t, allowed.compare(vector(0.6), vector(0.0)))

	write(`{"atol": "wide"}`)
	_, err = c.tolerance()
	assert.ErrorContains(t, err, "data.json")
}

func TestErratumCorrectsOnlyRounding(t *testing.T) {
	column := func(parts ...float32) onnx.Tensor {
		return onnx.Tensor{Shape: executor.F32.Shape(1, 4, 1, 2), Data: hostmem.Bytes(parts)}
	}
	x, exact := column(0, 0, 4, 0, 0, 0, 0, 0), column(1, 0, 0, 1, -1, 0, 0, -1)
	rounded, other := column(1, 2e-7, 0, 1, -1, 0, 0, -1), column(1, 0, 0, -1, -1, 0, 0, 1)
	assert.Error(t, usual.compare(exact, rounded))
	assert.NoError(t, usual.compare(exact, roundedInverseDFT.correct(x, rounded)))
	assert.Equal(t, other, roundedInverseDFT.correct(x, other))
	assert.Equal(t, rounded, roundedInverseDFT.correct(vector(1.0), rounded))
}
