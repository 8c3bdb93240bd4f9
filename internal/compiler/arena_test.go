package compiler

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestArenaSpansNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var a arena
		var live []span
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 2000), 1, 60).Draw(t, "sizes") {
			s := a.take(size)
			require.True(t, s.offset%alignment == 0 && s.size >= size && s.end() <= a.size, "%v for %d in %d", s, size, a.size)
			for _, other := range live {
				require.True(t, s.end() <= other.offset || other.end() <= s.offset, "%v overlaps %v", s, other)
			}
			for live = append(live, s); len(live) > 0 && rapid.Bool().Draw(t, "release"); {
				i := rapid.IntRange(0, len(live)-1).Draw(t, "which")
				a.release(live[i])
				live = slices.Delete(live, i, i+1)
			}
		}
		for _, s := range live {
			a.release(s)
		}
		require.Equal(t, []span{{0, a.size}}, a.gaps)
	})
}
