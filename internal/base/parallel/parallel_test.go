package parallel

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func useProcessors(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func TestForCoversEachIndexOnce(t *testing.T) {
	useProcessors(t, 4)
	for _, n := range []int{0, 1, 7, 1000} {
		for _, grain := range []int{0, 1, 3, math.MaxInt} {
			visits := make([]int, n)
			For(n, grain, func(start, end int) {
				assert.Zero(t, start%max(grain, 1))
				for i := start; i < end; i++ {
					visits[i]++
				}
			})
			assert.Equal(t, slices.Repeat([]int{1}, n), visits)
		}
	}
}

func TestWorkersRunTogetherAndFailInTheCaller(t *testing.T) {
	useProcessors(t, 4)
	var arrived sync.WaitGroup
	arrived.Add(4)
	assert.PanicsWithValue(t, "boom", func() {
		For(4, 1, func(int, int) {
			arrived.Done()
			arrived.Wait()
			panic("boom")
		})
	})
}

// Helpers that a wider loop leaves polling must not all join a narrower one.
func TestNoMoreWorkersThanGOMAXPROCS(t *testing.T) {
	for _, processors := range []int{6, 2, 1} {
		useProcessors(t, processors)
		var working atomic.Int64
		For(48, 1, func(int, int) {
			defer working.Add(-1)
			assert.LessOrEqual(t, working.Add(1), int64(processors))
			time.Sleep(100 * time.Microsecond)
		})
	}
}

func TestLoopsMayNestAndOverlap(t *testing.T) {
	useProcessors(t, 4)
	const callers, outer, inner = 3, 50, 20
	var visits atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			For(outer, 1, func(start, end int) {
				For((end-start)*inner, 1, func(start, end int) { visits.Add(int64(end - start)) })
			})
		})
	}
	group.Wait()
	assert.EqualValues(t, callers*outer*inner, visits.Load())
}
