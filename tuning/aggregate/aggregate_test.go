package aggregate_test

import (
	"context"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/tuning/aggregate"
	_ "github.com/streamexec/streamexec/tuning/sqlite"
	"github.com/streamexec/streamexec/tuning/store"
)

// legacy writes a file with no device, whose problem i has the i'th solution.
func legacy(t testing.TB, first int, solutions ...string) store.File {
	var pairs []string
	for i, solution := range solutions {
		pairs = append(pairs, fmt.Sprintf(`[{"name": "conv", "problem": {"sizes": [%d, 56, 56, 64], "type": "half"}}, %s]`, first+i, solution))
	}
	path := filepath.Join(t.TempDir(), "in.json")
	require.NoError(t, os.WriteFile(path, []byte("["+strings.Join(pairs, ",\n")+"]"), 0o600))
	return store.File{Path: path}
}

func solutions(t *testing.T, f store.File) (list []string) {
	entries, err := aggregate.Read(t.Context(), f)
	require.NoError(t, err)
	for _, e := range entries {
		list = append(list, e.Solution)
	}
	return list
}

func TestPolicies(t *testing.T) {
	inputs := []store.File{legacy(t, 0, `"a"`, `{"x":1,"y":2}`, "null", "4", "null"), legacy(t, 0, `"b"`, `{"y":2.0,"x":1}`, "3", "null", "null", "6")}
	out := store.File{Path: filepath.Join(t.TempDir(), "out.db")}

	report, err := aggregate.Merge(t.Context(), out, inputs, aggregate.Options{})
	require.ErrorIs(t, err, aggregate.ErrConflict)
	assert.NoFileExists(t, out.Path)
	require.Len(t, report.Conflicts, 1)
	assert.Equal(t, aggregate.Side{Source: inputs[0].Path, Solution: `"a"`}, report.Conflicts[0].First)
	assert.Equal(t, aggregate.Side{Source: inputs[1].Path, Solution: `"b"`}, report.Conflicts[0].Second)
	assert.Equal(t, []int{11, 4, 6, 1}, []int{report.Read, report.Duplicates, report.Kept, report.Unfinished})

	for policy, winner := range map[aggregate.Policy]string{aggregate.FirstWins: `"a"`, aggregate.LastWins: `"b"`} {
		_, err := aggregate.Merge(t.Context(), out, inputs, aggregate.Options{Policy: policy})
		require.NoError(t, err)
		assert.Equal(t, []string{winner, `{"x":1,"y":2}`, "3", "4", "null", "6"}, solutions(t, out))
	}
	files, err := os.ReadDir(filepath.Dir(out.Path))
	require.NoError(t, err)
	assert.Len(t, files, 1, "nothing is left beside the output")
}

func TestLegacyDevice(t *testing.T) {
	in := legacy(t, 0, "1", "2")
	report, err := aggregate.Merge(t.Context(), in, []store.File{in}, aggregate.Options{
		LegacyDevice: `{"device_name": "MI210", "gfx_name": "gfx90a", "cu_count": 104, "wavefront_size": 64}`,
	})
	require.NoError(t, err)
	require.Len(t, report.Devices, 1)
	assert.Contains(t, report.Devices[0].Device, "MI210")

	report, err = aggregate.Merge(t.Context(), in, []store.File{in, legacy(t, 0, "3")}, aggregate.Options{DropLegacy: true})
	require.NoError(t, err)
	assert.Equal(t, 1, report.Dropped)
	assert.Equal(t, []string{"1", "2"}, solutions(t, in))

	_, err = aggregate.Merge(t.Context(), in, nil, aggregate.Options{LegacyDevice: "gfx90a"})
	require.ErrorContains(t, err, "must be a key like")
}

// stalled is a file system that interrupts whoever opens a file, and then waits.
type stalled struct {
	interrupt func()
	until     <-chan struct{}
}

func (s stalled) Open(string) (fs.File, error) {
	s.interrupt()
	<-s.until
	return nil, fs.ErrNotExist
}

func TestInterruptedMergeLeavesTheOutputAlone(t *testing.T) {
	out := legacy(t, 0, "1")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := aggregate.Merge(ctx, out, []store.File{{Path: "slow.json", FS: stalled{cancel, t.Context().Done()}}}, aggregate.Options{})
	require.ErrorIs(t, err, context.Canceled, "while reading")
	_, err = aggregate.Merge(ctx, out, nil, aggregate.Options{})
	require.ErrorIs(t, err, context.Canceled, "while writing")

	assert.Equal(t, []string{"1"}, solutions(t, out))
	files, err := os.ReadDir(filepath.Dir(out.Path))
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func TestRealCacheGoesToSQLiteAndBack(t *testing.T) {
	original := store.File{Path: testenv.Data(t, "problem-cache/migraphx-legacy.json")}
	db, back := store.File{Path: filepath.Join(t.TempDir(), "a.sqlite")}, store.File{Path: filepath.Join(t.TempDir(), "a.json")}
	_, err := aggregate.Convert(t.Context(), db, original)
	require.NoError(t, err)
	_, err = aggregate.Convert(t.Context(), back, db)
	require.NoError(t, err)

	want, err := aggregate.Read(t.Context(), original)
	require.NoError(t, err)
	got, err := aggregate.Read(t.Context(), back)
	require.NoError(t, err)
	assert.Len(t, got, 14)
	assert.ElementsMatch(t, want, got)
}

func BenchmarkMerge(b *testing.B) {
	for _, name := range []string{"out.json", "out.db"} {
		b.Run(name, func(b *testing.B) {
			testenv.Growth(b, 100_000, func(b *testing.B, entries int) func() {
				half := strings.Fields(strings.Repeat(`{"candidate":"tile128x128"} `, entries/2))
				inputs := []store.File{legacy(b, 0, half...), legacy(b, entries/2, half...)}
				return func() {
					report, err := aggregate.Merge(b.Context(), store.File{Path: filepath.Join(b.TempDir(), name)}, inputs, aggregate.Options{})
					require.NoError(b, err)
					require.Equal(b, entries, report.Kept)
				}
			})
		})
	}
}

// A writer that was killed leaves a log beside its database, which must not be applied to the one that replaces it.
func TestReplacedDatabaseLosesItsLog(t *testing.T) {
	live, out := filepath.Join(t.TempDir(), "live.db"), store.File{Path: filepath.Join(t.TempDir(), "out.db")}
	_, err := aggregate.Convert(t.Context(), store.File{Path: live}, legacy(t, 0, "1"))
	require.NoError(t, err)
	db, err := sql.Open("sqlite", live)
	require.NoError(t, err)
	_, err = db.Exec(`PRAGMA journal_mode=wal; UPDATE solutions SET solution = '2'`)
	require.NoError(t, err)
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(live + suffix)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(out.Path+suffix, data, 0o600))
	}
	require.NoError(t, db.Close())

	_, err = aggregate.Merge(t.Context(), out, []store.File{out, legacy(t, 1, "3")}, aggregate.Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"2", "3"}, solutions(t, out))
}
