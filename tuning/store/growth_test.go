package store_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/tuning/store"
)

// The work is that of a warm start with one new problem: open, find a hundred entries, and save one.
func BenchmarkGrowthOfCacheEntries(b *testing.B) {
	for _, name := range []string{"a.json", "a.db"} {
		b.Run(name, func(b *testing.B) {
			testenv.Growth(b, 10_000, func(b *testing.B, count int) func() {
				f, entries := store.File{Path: filepath.Join(b.TempDir(), name)}, make([]store.Entry, count)
				for n := range entries {
					entries[n] = entry(n)
				}
				problems, err := store.OpenProblems(f, true)
				require.NoError(b, err)
				require.NoError(b, errors.Join(problems.Put(entries...), problems.Close()))
				return func() {
					problems, err := store.OpenProblems(f, true)
					require.NoError(b, err)
					for n := 0; n < count; n += count / 100 {
						_, found, err := problems.Get(device, entries[n].Key)
						require.NoError(b, err)
						require.True(b, found)
					}
					require.NoError(b, errors.Join(problems.Put(entry(count)), problems.Close()))
				}
			})
		})
	}
}
