package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestEachRequestGetsItsOwnAnswer(t *testing.T) {
	answers, err := serve(t.Context(), "testdata/pool.onnx", [][]int64{{3}, {1, 2, 3, 4}, {5, 7}, {9, 1}})
	require.NoError(t, err)
	assert.Equal(t, [][]float32{{3, 9}, {2.5, 7.5}, {6, 37}, {5, 41}}, answers)
}
