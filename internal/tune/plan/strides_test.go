package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
)

func TestSizeRunsFromFirstElementToLast(t *testing.T) {
	size := func(strides []int, dims ...int) int {
		return In("X", executor.F32.Shape(dims...)).Strided(strides).size()
	}
	assert.Equal(t, 24, size(nil, 2, 3))
	assert.Equal(t, 52, size([]int{10, 1}, 2, 3))
	assert.Equal(t, 12, size([]int{0, 1}, 2, 3))
	assert.Zero(t, size([]int{10, 1}, 2, 0))
}
