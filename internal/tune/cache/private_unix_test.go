//go:build unix

package cache

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// hits looks a sample up in the default cache.
func hits(t *testing.T) (problem, kernel bool) {
	set, err := Open(Config{})
	require.NoError(t, err)
	s := samples[0]
	problem, err = set.FindSolution(s.device, s.key, false, func(Solution) bool { return true })
	require.NoError(t, err)
	kernel, err = set.FindKernel(s.solution.Kernels[0], func([]byte) error { return nil })
	require.NoError(t, err)
	require.NoError(t, set.Close())
	return problem, kernel
}

func TestDefaultFoldersArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	kernels := filepath.Join(dir, "kernels")
	writeSamples(t, dir)
	for _, path := range []string{dir, kernels} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.EqualValues(t, 0o700, info.Mode().Perm(), path)
	}
	require.NoError(t, os.Chmod(kernels, 0o777))
	problem, kernel := hits(t)
	assert.True(t, problem)
	assert.False(t, kernel, "anyone could have put it there")
}

func TestAnotherUsersDefaultCacheIsNotRead(t *testing.T) {
	dir := t.TempDir()
	writeSamples(t, dir)
	for _, name := range []string{"problems.json", "kernels"} {
		if err := os.Chown(filepath.Join(dir, name), os.Geteuid()+1, -1); err != nil {
			t.Skipf("only root can give a file away: %v", err)
		}
	}
	problem, kernel := hits(t)
	assert.False(t, problem)
	assert.False(t, kernel)
}
