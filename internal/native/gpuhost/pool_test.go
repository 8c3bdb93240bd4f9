package gpuhost

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPoolKeepsAHandleForACapture(t *testing.T) {
	made, destroyed := 0, []int{}
	p := Pool[int]{
		Create:  func() (int, error) { made++; return made, nil },
		Destroy: func(h int) error { destroyed = append(destroyed, h); return nil },
	}
	borrow := func(stream uintptr) (lent int) {
		require.NoError(t, p.Use(stream, func(h int) error { lent = h; return nil }))
		return lent
	}

	require.NoError(t, p.BeginCapture(7))
	p.EndCapture(7)
	assert.Zero(t, made, "a capture must not load a library that nobody uses")
	assert.Equal(t, []int{1, 1}, []int{borrow(7), borrow(8)})

	require.NoError(t, p.BeginCapture(7))
	assert.Equal(t, []int{2, 1, 2, 1}, []int{borrow(8), borrow(7), borrow(8), borrow(7)})
	p.EndCapture(7)
	assert.Equal(t, 1, borrow(8))

	require.NoError(t, p.Use(8, func(h int) error {
		assert.NotEqual(t, h, borrow(9))
		return nil
	}))
	require.NoError(t, p.Close())
	assert.Equal(t, []int{1, 2}, destroyed)
}
