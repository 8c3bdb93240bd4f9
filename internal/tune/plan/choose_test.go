package plan_test

import (
	"bytes"
	"context"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/tuning"
	_ "github.com/streamexec/streamexec/tuning/sqlite"
	"github.com/streamexec/streamexec/tuning/store"
)

// start plans one problem as a new process would, and returns what it counted and what it warned of.
func (r *rig) start(config tuning.CacheConfig, candidates ...driver.Candidate) (tuning.Report, tuning.CacheStats, string, error) {
	var warnings bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&warnings)
	c, err := tuning.OpenCache(config)
	if err != nil {
		return tuning.Report{}, tuning.CacheStats{}, "", err
	}
	p := problem(candidates...)
	p.Key = struct{ Size int }{1}
	report, err := r.plan(r.t.Context(), p, tuning.Options{Cache: c})
	require.NoError(r.t, c.Close())
	return report, c.Stats(), warnings.String(), err
}

func useCacheDir(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "cache")
	t.Setenv("STREAMEXEC_CACHE_DIR", dir)
	return dir
}

func rewrite(t *testing.T, pattern string, change func(string) string) {
	paths := must(filepath.Glob(pattern))
	require.NotEmpty(t, paths)
	for _, path := range paths {
		before := string(must(os.ReadFile(path)))
		require.NotEqual(t, before, change(before))
		require.NoError(t, os.WriteFile(path, []byte(change(before)), 0o600))
	}
}

func TestSecondStartNeitherTunesNorCompiles(t *testing.T) {
	r, dir := newRig(t), useCacheDir(t)
	report, stats, warnings, err := r.start(tuning.CacheConfig{}, r.slow(), r.fast())
	require.NoError(t, err)
	assert.False(t, report.Cached)
	assert.Equal(t, tuning.CacheStats{ProblemMisses: 1, KernelMisses: 2}, stats)
	assert.Empty(t, warnings)
	assert.Zero(t, must(os.Stat(dir)).Mode().Perm()&0o077, "the folder holds code, so it is private")

	r.builds.Store(0)
	report, stats, _, err = r.start(tuning.CacheConfig{}, r.slow(), r.fast())
	require.NoError(t, err)
	assert.True(t, report.Cached)
	assert.Equal(t, "fast", report.Chosen)
	assert.Equal(t, tuning.CacheStats{ProblemHits: 1, KernelHits: 1}, stats)
	assert.EqualValues(t, 1, r.builds.Load())

	shipped := tuning.CacheConfig{
		Problems: []tuning.File{{FS: os.DirFS(dir), Path: "problems.json"}},
		Kernels:  []tuning.File{{FS: os.DirFS(dir), Path: "kernels", Backend: "folder"}},
		Strict:   true,
	}
	_, stats, _, err = r.start(shipped, r.slow(), r.fast())
	require.NoError(t, err)
	assert.Equal(t, tuning.CacheStats{ProblemHits: 1, KernelHits: 1}, stats)
	for _, lacking := range []tuning.CacheConfig{{Problems: shipped.Problems, Strict: true}, {Kernels: shipped.Kernels, Strict: true}} {
		_, _, _, err = r.start(lacking, r.slow(), r.fast())
		require.ErrorIs(t, err, tuning.ErrCacheMiss)
	}
}

func TestFirstLayerWithASolutionThatRunsWins(t *testing.T) {
	r, dir := newRig(t), useCacheDir(t)
	_, _, _, err := r.start(tuning.CacheConfig{}, r.slow(), r.fast())
	require.NoError(t, err)
	saved := string(must(os.ReadFile(filepath.Join(dir, "problems.json"))))
	solution := saved[strings.Index(saved, `{"candidate"`):strings.Index(saved, "]\n]]")]
	layer := func(with string) tuning.File {
		text := strings.NewReplacer(solution, with, `"Size":1`, `"Size":1.0`).Replace(saved)
		return tuning.File{Path: "a.json", FS: fstest.MapFS{"a.json": {Data: []byte(text)}}}
	}
	useless := []tuning.File{layer("null"), layer(`{"candidate":"gone"}`), layer(`{"candidate":"unbuildable"}`)}

	report, _, _, err := r.start(tuning.CacheConfig{Problems: append(useless, layer(`{"candidate":"slow"}`))}, r.slow(), r.fast(), r.unbuildable())
	require.NoError(t, err)
	assert.Equal(t, "slow", report.Chosen)

	report, stats, _, err := r.start(tuning.CacheConfig{Problems: useless, SaveProblems: tuning.File{Backend: "memory"}}, r.slow(), r.fast(), r.unbuildable())
	require.NoError(t, err)
	assert.Equal(t, "fast", report.Chosen)
	assert.Equal(t, 1, stats.ProblemMisses)
}

func TestDamagedDefaults(t *testing.T) {
	r, dir := newRig(t), useCacheDir(t)
	_, _, _, err := r.start(tuning.CacheConfig{}, r.slow(), r.fast())
	require.NoError(t, err)
	rewrite(t, filepath.Join(dir, "problems.json"), func(s string) string { return s[:len(s)/2] })
	rewrite(t, filepath.Join(dir, "kernels", "*"), func(s string) string { return s + "!" })

	_, _, _, err = r.start(tuning.CacheConfig{SaveProblems: tuning.File{Path: filepath.Join(dir, "problems.json")}}, r.fast())
	require.ErrorContains(t, err, "problems.json: not a JSON problem cache", "a file that was named is not set aside")

	report, stats, warnings, err := r.start(tuning.CacheConfig{}, r.slow(), r.fast())
	require.NoError(t, err)
	assert.Equal(t, "fast", report.Chosen)
	assert.Equal(t, tuning.CacheStats{ProblemMisses: 1, KernelMisses: 2}, stats)
	assert.Equal(t, 1, strings.Count(warnings, "WARN"), warnings)
	assert.Len(t, must(filepath.Glob(filepath.Join(dir, "problems.json.damaged-*"))), 1)

	_, stats, warnings, _ = r.start(tuning.CacheConfig{}, r.slow(), r.fast())
	assert.Equal(t, tuning.CacheStats{ProblemHits: 1, KernelHits: 1}, stats)
	assert.Empty(t, warnings)
}

// Permissions do not stop root, so a file where a folder should be stands for a place that cannot be written.
func TestUnwritablePlacesWarnOnce(t *testing.T) {
	r, dir := newRig(t), useCacheDir(t)
	require.NoError(t, os.WriteFile(dir, nil, 0o600))
	for _, config := range []tuning.CacheConfig{{}, {SaveProblems: tuning.File{Path: filepath.Join(dir, "absent", "a.json")}}} {
		report, stats, warnings, err := r.start(config, r.slow(), r.fast())
		assert.Equal(t, 3, stats.Unsaved, "two kernels and a choice")
		require.NoError(t, err)
		assert.Equal(t, "fast", report.Chosen)
		assert.Equal(t, 1, strings.Count(warnings, "WARN"), warnings)
	}
}

func TestVendorsPlanIsStored(t *testing.T) {
	r := newRig(t)
	useCacheDir(t)
	var restored []string
	vendor := r.fast()
	build := vendor.Build
	vendor.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		restored = append(restored, string(cache.Plans(ctx)["engine"]))
		cache.Plans(ctx)["engine"] = []byte("compiled\x00")
		return build(ctx, load)
	}
	for range 2 {
		_, _, _, err := r.start(tuning.CacheConfig{}, r.slow(), vendor)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"", "compiled\x00"}, restored)
}

func TestCandidateOutlivesItsStalePlan(t *testing.T) {
	r := newRig(t)
	useCacheDir(t)
	vendor := r.fast()
	build := vendor.Build
	vendor.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		if len(cache.Plans(ctx)) > 0 {
			return driver.Operation{}, assert.AnError
		}
		cache.Plans(ctx)["engine"] = []byte("stale")
		return build(ctx, load)
	}
	for range 2 {
		report, _, _, err := r.start(tuning.CacheConfig{}, r.slow(), vendor)
		require.NoError(t, err)
		assert.Equal(t, "fast", report.Chosen)
	}
}

func TestChoiceThatIsWithheldCountsAsUnsaved(t *testing.T) {
	r := newRig(t)
	useCacheDir(t)
	require.NoError(t, r.dev.SetMemoryLimit(512))
	_, stats, warnings, err := r.start(tuning.CacheConfig{}, r.slow(), r.fast())
	require.NoError(t, err)
	assert.Equal(t, 1, stats.Unsaved)
	assert.Contains(t, warnings, "out of memory")
}

func TestChoiceWithACaptureInTheWayIsMadeAgain(t *testing.T) {
	r := newRig(t)
	useCacheDir(t)
	blocked := r.fast()
	blocked.Build = func(context.Context, driver.Loader) (driver.Operation, error) {
		return driver.Operation{}, executor.ErrCapturing
	}
	p := problem(blocked, r.slow())
	assert.Equal(t, "slow", must(r.plan(t.Context(), p, tuning.Options{})).Chosen)
	p.Candidates = problem(r.fast(), r.slow()).Candidates
	assert.Equal(t, "fast", must(r.plan(t.Context(), p, tuning.Options{})).Chosen)
}

func TestNamedCacheThatProvesDamagedIsAnError(t *testing.T) {
	r := newRig(t)
	useCacheDir(t)
	path := filepath.Join(t.TempDir(), "named.db")
	_, _, _, err := r.start(tuning.CacheConfig{SaveProblems: tuning.File{Path: path}}, r.slow(), r.fast())
	require.NoError(t, err)
	const page = 4096 // Opening reads only the first.
	rewrite(t, path, func(s string) string { return s[:page] + strings.Repeat("x", len(s)-page) })
	_, _, _, err = r.start(tuning.CacheConfig{Problems: []tuning.File{{Path: path}}}, r.slow(), r.fast())
	require.ErrorIs(t, err, store.ErrDamaged)
	assert.ErrorContains(t, err, path)
}

func TestZeroCacheIsTheDefault(t *testing.T) {
	r := newRig(t)
	useCacheDir(t)
	zero := new(tuning.Cache)
	assert.Equal(t, "fast", r.report(tuning.Options{Cache: zero}, r.slow(), r.fast()).Chosen)
	assert.Equal(t, 1, zero.Stats().ProblemMisses)
	assert.ErrorContains(t, zero.Close(), "default cache")
}
