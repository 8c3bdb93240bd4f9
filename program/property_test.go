package program_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/compiler/graphtest"
	"github.com/streamexec/streamexec/program"
)

func TestFusedEqualsUnfusedUnderEveryToggle(t *testing.T) {
	seen, names := map[string]int{}, slices.Sorted(maps.Keys(graphtest.Switches(&fusion.Options{})))
	rapid.Check(t, func(t *rapid.T) {
		// A seed, unlike a draw for each choice, gives choices that are not biased towards the first.
		g, inputs := graphtest.Random(rapid.Uint64().Draw(t, "seed"), 4)
		host := newRig(t, "host")
		want := host.run(host.compile(g, unfused), inputs...)
		check := func(disabled ...string) map[string]int {
			opts := fusion.Options{Enable: fusion.On}
			for _, name := range disabled {
				*graphtest.Switches(&opts)[name] = fusion.Off
			}
			p := host.compile(g, program.Options{Fusion: opts})
			requireClose(t, want, host.run(p, inputs...))
			for _, name := range disabled {
				require.NotContains(t, p.Report().Fusion.Fusions, name)
			}
			for _, skip := range p.Report().Fusion.Skipped {
				require.NotContains(t, skip.Reason, "cannot build", "the host builds whatever the pass makes")
			}
			return p.Report().Fusion.Fusions
		}
		for pattern, n := range check() {
			seen[pattern] += n
			check(pattern)
		}
		require.Empty(t, check(names...))
		check(rapid.SliceOf(rapid.SampledFrom(names)).Draw(t, "disabled")...)
	})
	t.Log(seen)
	assert.Len(t, seen, len(names), "every pattern arises")
}
