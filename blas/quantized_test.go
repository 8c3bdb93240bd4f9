package blas_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/executor"
)

func TestQuantizedGEMMRefuses(t *testing.T) {
	type config = blas.QuantizedGEMMConfig
	floats, bytes, scale := executor.F16.Shape(3, 16), executor.U8.Shape(4, 16), executor.F32.Shape(4, 1)
	for want, c := range map[string]config{
		"rows of 16 bytes, but 16 codes of 4 bits take 8":              {A: floats, B: bytes, Scale: scale, Bits: 4},
		"cannot hold codes of 3 bits":                                  {A: floats, B: bytes, Scale: scale, Bits: 3},
		"Scale is f32[4 1], but B u8[4 16] in groups of 5 needs [4 4]": {A: floats, B: bytes, Scale: scale, Group: 5},
		"Zero is u8[4]":            {A: floats, B: bytes, Scale: scale, Zero: executor.U8.Shape(4)},
		"Zero is i8[4 1]":          {A: bytes, B: bytes, Zero: executor.I8.Shape(4, 1)},
		"must be f16, bf16 or f32": {A: floats, B: bytes},
		"Group is 8":               {A: bytes, B: bytes, Group: 8},
		"need a Scale":             {A: bytes, B: bytes, Result: executor.U8},
		"takes no zero point":      {A: bytes, B: bytes, Scale: scale, ZeroC: true},
		"are for integer sums":     {A: floats, B: bytes, Scale: scale, Relu: true},
		"Bias is f32":              {A: floats, B: bytes, Scale: scale, Bias: executor.F32},
		"B has one of [2]":         {A: bytes, B: executor.U8.Shape(2, 4, 16)},
	} {
		_, err := c.Output()
		assert.ErrorContains(t, err, want)
	}
}
