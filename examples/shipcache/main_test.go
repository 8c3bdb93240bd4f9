package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestPlansWithTheEmbeddedCache(t *testing.T) {
	report, err := plan(t.Context())
	require.NoError(t, err)
	assert.NotEmpty(t, report.Chosen)
}
