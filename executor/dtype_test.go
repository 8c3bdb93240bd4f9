package executor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

func TestDTypeNames(t *testing.T) {
	var got executor.DType
	for dtype := executor.Bool; dtype <= executor.F8E5M2FNUZ; dtype++ {
		require.NoError(t, got.UnmarshalText(must(dtype.MarshalText())))
		assert.Equal(t, dtype, got)
	}
	require.NoError(t, got.UnmarshalText([]byte("FP16")))
	assert.Equal(t, executor.F16, got)
	assertAll(t, executor.ErrInvalid, got.UnmarshalText(nil), got.UnmarshalText([]byte("f8")))
	assert.Equal(t, "DType(99)", executor.DType(99).String())
}

func TestHalfValuesRound(t *testing.T) {
	assert.Equal(t, "0.33325", executor.NewFloat16(1.0/3).String())
	assert.Equal(t, "0.334", executor.NewBFloat16(1.0/3).String())
}
