package plan_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

func TestEverMoreShapesTakeNoMoreMemory(t *testing.T) {
	r, size := newRig(t), 0
	c := must(tuning.OpenCache(tuning.CacheConfig{}))
	heapAfter := func(shapes int) int {
		for range shapes {
			p := problem(plan.Nothing()...)
			size++
			p.Key = struct{ Size int }{size}
			require.NoError(t, must(plan.New(t.Context(), r.dev, p, tuning.Options{Cache: c})).Close())
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const more = 2000
	full := heapAfter(cache.RecentProblems)
	assert.Less(t, (heapAfter(more)-full)/more, 150, "bytes for each shape")
	require.NoError(t, c.Close())
}
