package cache

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"iter"
	"os"
	"path/filepath"
	"testing"

	"github.com/dsnet/compress/bzip2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	_ "github.com/streamexec/streamexec/tuning/sqlite"
	"github.com/streamexec/streamexec/tuning/store"
)

var release = flag.String("release", "", "a new folder under testdata, to keep a file of each format as this code writes it")

// sample is a tuned problem with its kernel. The image is made up, since no store looks into one.
type sample struct {
	device   Device
	key      Key
	solution Solution
	image    string
}

var samples = []sample{{
	Device{"NVIDIA H100", "sm_90", 132, 32},
	Key{"conv", Problem{Version: KeyVersion, Platform: "cuda", Libraries: map[string]string{"cudnn": "9.14.0"}, Config: json.RawMessage(`{"X":[1,8,8,3]}`)}},
	Solution{"cudnn", []KernelKey{KeyOf(driver.Source{Name: "epilogue", Code: "one"}, "--std=c++17", "sm_90")}, map[string][]byte{"engine": {0, 1, 2}}},
	"first\n\x00\xff",
}, {
	Device{"AMD Instinct MI300X", "gfx942", 304, 64},
	Key{"matmul", Problem{Version: KeyVersion, Platform: "rocm", WorkspaceLimit: new(0), Config: json.RawMessage(`{"Alpha":0.5,"M":9007199254740993}`)}},
	Solution{"portable", []KernelKey{KeyOf(driver.Source{Name: "gemm", Code: "two"}, "-O3", "gfx942")}, nil},
	"second",
}}

const compiler = "compiler 1.0"

// writeSamples fills a folder as the default cache, and then with named files.
func writeSamples(t *testing.T, dir string) {
	t.Setenv(dirVariable, dir)
	named := Config{SaveProblems: store.File{Path: filepath.Join(dir, "problems.db")}, SaveKernels: store.File{Path: filepath.Join(dir, "kernels.kdb")}}
	for _, config := range []Config{{}, named} {
		set, err := Open(config)
		require.NoError(t, err)
		for _, s := range samples {
			set.SaveSolution(s.device, s.key, s.solution)
			set.SaveKernel(s.solution.Kernels[0], compiler, []byte(s.image))
		}
		require.NoError(t, set.Close())
	}
	plain, err := os.ReadFile(named.SaveKernels.Path)
	require.NoError(t, err)
	var packed bytes.Buffer
	packer, err := bzip2.NewWriter(&packed, nil)
	require.NoError(t, err)
	_, err = packer.Write(plain)
	require.NoError(t, errors.Join(err, packer.Close(), os.WriteFile(named.SaveKernels.Path+".bz2", packed.Bytes(), 0o600)))
	require.NoError(t, os.Remove(filepath.Join(dir, "problems.json.lock")))
}

func collect[T any](t *testing.T, all iter.Seq2[T, error]) (items []T) {
	for item, err := range all {
		require.NoError(t, err)
		items = append(items, item)
	}
	return items
}

// Each folder under testdata was written by a release, and so must never change.
func TestStoredFormatsOpen(t *testing.T) {
	if *release != "" {
		require.NoDirExists(t, filepath.Join("testdata", *release))
		writeSamples(t, filepath.Join("testdata", *release))
	}
	dirs, err := filepath.Glob("testdata/v*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	current := t.TempDir()
	writeSamples(t, current)

	for _, dir := range append(dirs, current) {
		for _, names := range [][2]string{{"problems.json", "kernels"}, {"problems.db", "kernels.kdb"}, {"problems.db", "kernels.kdb.bz2"}} {
			t.Run(filepath.Base(dir)+"/"+names[1], func(t *testing.T) {
				checkSamples(t, store.File{Path: filepath.Join(dir, names[0])}, store.File{Path: filepath.Join(dir, names[1])})
			})
		}
	}
}

func checkSamples(t *testing.T, problems, kernels store.File) {
	set, err := Open(Config{Problems: []store.File{problems}, Kernels: []store.File{kernels}, Strict: true})
	require.NoError(t, err)
	var stored []store.Kernel
	for _, s := range samples {
		_, err := set.FindSolution(s.device, s.key, false, func(got Solution) bool { return assert.Equal(t, s.solution, got) })
		require.NoError(t, err)
		key := s.solution.Kernels[0]
		_, err = set.FindKernel(key, func([]byte) error { return nil })
		require.NoError(t, err)
		stored = append(stored, store.Kernel{Name: key.Name, Args: key.Args, Compiler: compiler, Image: []byte(s.image)})
	}
	assert.Len(t, collect(t, set.problems.readOnly[0].store.(store.Problems).All()), len(samples))
	assert.ElementsMatch(t, stored, collect(t, set.kernels.readOnly[0].store.(store.Kernels).All()))
	require.NoError(t, set.Close())
}
