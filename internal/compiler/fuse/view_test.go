package fuse

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAReshapeKeepsAViewOnlyIfNothingMoves(t *testing.T) {
	columns := view{dims: []int{2, 5, 1, 8}, strides: []int{120, 24, 7, 1}}
	assert.Equal(t, []int{120, 24, 4, 1}, columns.stridesAs([]int{2, 5, 2, 4}))
	assert.Equal(t, []int{24, 1}, columns.stridesAs([]int{10, 8}))
	assert.Equal(t, []int{48, 24, 1}, columns.stridesAs([]int{5, 2, 8}))
	assert.Nil(t, columns.stridesAs([]int{2, 40}))
	assert.Nil(t, columns.stridesAs([]int{2, 8, 5}))
	assert.Nil(t, columns.transposed([]int{1, 0, 2, 3}).stridesAs([]int{10, 8}))
}
