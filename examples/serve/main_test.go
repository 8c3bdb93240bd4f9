package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestEachRequestGetsItsOwnAnswer(t *testing.T) {
	const model = "../../onnx/testdata/block.onnx"
	many, err := serve(t.Context(), model, 32)
	require.NoError(t, err)
	few, err := serve(t.Context(), model, 2)
	require.NoError(t, err)
	assert.Equal(t, few, many[:2])
	assert.NotEqual(t, many[30], many[31])
}
