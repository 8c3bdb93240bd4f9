package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/conformance"
	_ "github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestWhatItOffersConforms(t *testing.T) {
	counts, err := check(t.Context())
	require.NoError(t, err)
	assert.Zero(t, counts[conformance.Failed])
	assert.Positive(t, counts[conformance.Passed])
}
