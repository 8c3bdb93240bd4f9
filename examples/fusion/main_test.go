package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestFusionSavesAStep(t *testing.T) {
	results, err := compare(t.Context(), 1000)
	require.NoError(t, err)
	assert.Equal(t, []int{2, 1}, []int{results[0].Steps, results[1].Steps})
	assert.Positive(t, min(results[0].Time, results[1].Time))
}
