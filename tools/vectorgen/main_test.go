package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for name, want := range generate() {
		got, err := os.ReadFile(filepath.Join("..", "..", "internal", "base", "vector", name))
		require.NoError(t, err)
		assert.True(t, want == string(got), "%s is stale: run go generate ./internal/base/vector", name)
	}
}
