package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/kerneltest"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/offline"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

func TestDimTakesSizesAndRanges(t *testing.T) {
	assert.Contains(t, invoke(t, "explain", blockModel, "--dim", "batch=2..9").succeeded(t), "f32[9 8]")
	f := dimFlag{}
	require.NoError(t, f.Set("a=2..4,b=7"))
	assert.Equal(t, []map[string]int{{"a": 2, "b": 7}, {"a": 4, "b": 7}}, f.ends())
	assert.Equal(t, 3, f.count())
	assert.Equal(t, map[string]int{"a": 3, "b": 7}, f.shape(1))
	for _, bad := range []string{"a", "=1", "a=-1", "a=3..2", "a=1..", "a=x"} {
		assert.ErrorContains(t, f.Set(bad), "LOW..HIGH", bad)
	}
}

func TestAShippedRangeHoldsEverySize(t *testing.T) {
	kerneltest.Require(t)
	const model = "../../examples/serve/testdata/pool.onnx"
	path := filepath.Join(t.TempDir(), "k.kdb")
	invoke(t, "kdb", "build", model, "--dim", "length=2..40", "--fusion", "on", "--arch", "sm_90", "--output", path).succeeded(t)

	shipped, err := tuning.OpenCache(tuning.CacheConfig{Kernels: []tuning.File{{Path: path}}, Strict: true})
	require.NoError(t, err)
	dev, err := offline.Open(cache.Device{Name: "sm_90", Architecture: "sm_90"}, func(cache.Key) []string { return nil })
	require.NoError(t, err)
	m, err := onnx.Load(model)
	require.NoError(t, err)
	session, err := m.NewSession(t.Context(), dev, program.Options{Tuning: tuning.Options{Cache: shipped}})
	require.NoError(t, err)
	for length := 2; length <= 40; length++ {
		require.NoError(t, session.Prepare(t.Context(), map[string]int{"batch": 1, "length": length}))
	}
	require.ErrorIs(t, session.Prepare(t.Context(), map[string]int{"batch": 1, "length": 1}), tuning.ErrCacheMiss)
	require.NoError(t, session.Close())
	require.NoError(t, dev.Close())
	require.NoError(t, shipped.Close())
}
