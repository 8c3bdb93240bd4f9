package parallel

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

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
