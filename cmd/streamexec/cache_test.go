package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

func fileWith(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (o outcome) failed(t *testing.T, status int, message string) string {
	t.Helper()
	assert.Equal(t, status, o.status, o.stderr)
	assert.Contains(t, o.stderr, message)
	return o.stdout
}

func TestCacheCommands(t *testing.T) {
	a := fileWith(t, "a.json", `[[{"name":"x","problem":1},"one"], [{"name":"x","problem":2},null]]`)
	b := fileWith(t, "b.json", `[[{"name":"x","problem":1.0},"two"], [{"name":"x","problem":2},5]]`)
	db, back := filepath.Join(t.TempDir(), "out.db"), filepath.Join(t.TempDir(), "back.json")

	report := invoke(t, "cache", "merge", a, b, "--output", db).failed(t, exitFailure, "nothing was written")
	assert.Contains(t, report, a+` has "one"`)
	assert.Contains(t, report, b+` has "two"`)
	assert.NoFileExists(t, db)

	report = invoke(t, "cache", "merge", a, b, "--output", db, "--conflict-policy", "last-wins",
		"--legacy-device", `{"device_name":"MI210","gfx_name":"gfx90a","cu_count":104,"wavefront_size":64}`).succeeded(t)
	assert.Contains(t, report, "2  MI210 (gfx90a")
	invoke(t, "cache", "convert", db, "--output", back).succeeded(t)
	shown := decode[[]struct{ Solution any }](t, invoke(t, "cache", "show", back, "--json").succeeded(t))
	assert.Equal(t, []struct{ Solution any }{{"two"}, {5.0}}, shown)

	invoke(t, "cache", "validate", db, back).succeeded(t)
	invoke(t, "cache", "validate", db, a).failed(t, exitFailure, "1 unfinished")
	invoke(t, "cache", "validate", fileWith(t, "cut.json", "[[")).failed(t, exitFailure, "cut.json: not a JSON problem cache")
	invoke(t, "cache", "merge", a).failed(t, exitUsage, "--output")
	invoke(t, "cache", "merge", a, "--output", db, "--conflict-policy", "any").failed(t, exitUsage, "first-wins")
	invoke(t, "cache", "merge", a, "--output", db, "--legacy-device", "gfx90a").failed(t, exitUsage, "preserve, drop")
	invoke(t, "cache").failed(t, exitUsage, "subcommand")
}

func TestTune(t *testing.T) {
	out := filepath.Join(t.TempDir(), "problems.db")
	stats := decode[map[string]int](t, invoke(t, "tune", blockModel, "--platform", "host", "--output", out, "--json").succeeded(t))
	assert.Contains(t, stats, "problem_misses")
	invoke(t, "cache", "validate", out).succeeded(t)
	invoke(t, "cache", "merge", out, "--output", filepath.Join(t.TempDir(), "a.kdb")).failed(t, exitFailure, "kernel database")
	invoke(t, "tune").failed(t, exitUsage, "--model")
	invoke(t, "tune", blockModel, "--output", filepath.Join(out, "a.json")).failed(t, exitFailure, "a.json")
	unmade := filepath.Join(t.TempDir(), "unmade.json")
	invoke(t, "tune", "absent.onnx", "--platform", "host", "--output", unmade).failed(t, exitFailure, "absent.onnx")
	assert.NoFileExists(t, unmade)
	invoke(t, "bench", "--problem-cache", "absent.json").failed(t, exitFailure, "absent.json")
}

func TestKernelDatabaseIsBuiltWithNoGPU(t *testing.T) {
	kerneltest.Require(t)
	clearSettings(t)
	db := filepath.Join(t.TempDir(), "sm_90.kdb.bz2")
	invoke(t, "kdb", "build", "--workload", "addrelu", "--batch", "1", "--arch", "sm_90", "--output", db).succeeded(t)
	kernels := decode[[]listedKernel](t, invoke(t, "kdb", "list", db, "--json").succeeded(t))
	require.Len(t, kernels, 3, "add, relu, and the two fused")
	assert.Contains(t, kernels[0].Args, "sm_90")
	assert.Contains(t, kernels[0].Compiler, "NVRTC")

	needing := func(name string) string {
		return fileWith(t, "p.json", `[[{"device_name":"H100","gfx_name":"sm_90","cu_count":132,"wavefront_size":32},
			[[{"name":"x","problem":{"version":1}}, {"candidate":"c","kernels":[{"name":"`+name+`","args":"`+kernels[0].Args+`"}]}]]]]`)
	}
	assert.Contains(t, invoke(t, "kdb", "verify", db, "--problem-cache", needing(kernels[0].Name)).succeeded(t), "3 kernels and 1 tuned")
	invoke(t, "kdb", "verify", db, "--problem-cache", needing("other")).failed(t, exitFailure, "kernel other")
	invoke(t, "kdb", "verify", db, "--problem-cache", needing("other"), "--arch", "sm90").failed(t, exitFailure, "tuned for sm90")

	invoke(t, "kdb", "build", blockModel, "--arch", "z80", "--output", db).failed(t, exitUsage, "not an architecture")
	invoke(t, "kdb", "build", blockModel, "--arch", "sm_999", "--output", db).failed(t, exitUsage, "does not know sm_999")
	invoke(t, "kdb", "verify", db).succeeded(t)
}

func TestWithoutAlgorithm(t *testing.T) {
	for candidate, want := range map[string]string{
		"miopen": "miopen", "miopen/igemm105": "miopen", "rocblas/standard+loop+epilogue": "rocblas+loop+epilogue",
	} {
		assert.Equal(t, want, withoutAlgorithm(candidate))
	}
}
