package plan_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/tuning"
)

// A limit on file size acts as a full disk does: files can be made, but writing them fails.
// It binds the whole process, so the test has its own.
func TestFullDiskWarnsOnceAndLosesNothing(t *testing.T) {
	amdtest.Fresh(t, func(t *testing.T) {
		r := newRig(t)
		useCacheDir(t)
		_, _, _, err := r.start(tuning.CacheConfig{}, r.slow(), r.fast())
		require.NoError(t, err)

		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1, Max: limit.Max}))
		report, stats, warnings, err := r.start(tuning.CacheConfig{}, r.slow(), r.candidate("new", 0, copyOperand))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.NoError(t, err)
		assert.Equal(t, "new", report.Chosen)
		assert.Equal(t, 2, stats.Unsaved, "a kernel and a choice")
		assert.Equal(t, 1, strings.Count(warnings, "WARN"), warnings)

		_, stats, warnings, _ = r.start(tuning.CacheConfig{}, r.slow(), r.fast())
		assert.Equal(t, tuning.CacheStats{ProblemHits: 1, KernelHits: 1}, stats)
		assert.Empty(t, warnings)
	}, func() []string { return nil })
}
