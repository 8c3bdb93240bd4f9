package cache

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyRecentResultsAreKeptWithNoStore(t *testing.T) {
	t.Setenv(dirVariable, "off")
	s, err := Open(Config{})
	require.NoError(t, err)
	for i := range RecentProblems + 1 {
		s.SaveSolution(Device{}, Key{Name: strconv.Itoa(i)}, Solution{Candidate: "only"})
		s.SaveKernel(KernelKey{Name: strconv.Itoa(i)}, "", []byte("image"))
	}
	for i, want := range map[int]bool{0: false, RecentProblems: true} {
		hit, err := s.FindSolution(Device{}, Key{Name: strconv.Itoa(i)}, false, func(Solution) bool { return true })
		require.NoError(t, err)
		assert.Equal(t, want, hit, "solution %d", i)
		hit, err = s.FindKernel(KernelKey{Name: strconv.Itoa(i)}, func([]byte) error { return nil })
		require.NoError(t, err)
		assert.Equal(t, want, hit, "kernel %d", i)
	}
}
