package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/tuning"
)

// enterFolder moves to a new folder that holds m.onnx and files.
func enterFolder(t *testing.T, files map[string]string) {
	model, err := os.ReadFile(blockModel)
	require.NoError(t, err)
	t.Chdir(filepath.Dir(fileWith(t, "m.onnx", string(model))))
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func folderContents(t *testing.T) map[string]string {
	contents := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && !entry.IsDir() {
			data, err = os.ReadFile(path)
		}
		contents[path] = string(data)
		return err
	}))
	return contents
}

// failsCleanly runs a command that must fail, and leave the current folder as it was.
func failsCleanly(t *testing.T, line string, status int, message string) {
	t.Helper()
	before := folderContents(t)
	invoke(t, strings.Fields(line)...).failed(t, status, message)
	assert.Equal(t, before, folderContents(t), line)
}

const tuneOnHost = "tune m.onnx --platform host "

func TestTuneRefusesTheOtherKindsSuffix(t *testing.T) {
	enterFolder(t, map[string]string{"folder/other": ""})
	for _, flag := range []string{"--output p.kdb", "--output p.UKDB", "--kernel-output k.db", "--kernel-output k.json", "--kernel-output k.kdb.bz2"} {
		failsCleanly(t, tuneOnHost+flag, exitUsage, strings.Fields(flag)[0]+" is")
	}
	for _, flags := range []string{"--output p.sqlite --kernel-output k.UKDB", "--kernel-output folder"} {
		invoke(t, strings.Fields(tuneOnHost+flags)...).succeeded(t)
	}
}

func TestTuneThatCannotStartLeavesNothing(t *testing.T) {
	enterFolder(t, map[string]string{"old.json": `[ [{"name":"x","problem":1}, 2] ]`, "notes.kdb": "notes", "notes.db": "notes", "fixed.json": "[]"})
	require.NoError(t, os.Chmod("fixed.json", 0o400))
	for flags, message := range map[string]string{
		"--output a.json --kernel-output absent/k.kdb":   "there is no folder absent",
		"--output old.json --kernel-output absent/k.kdb": "there is no folder absent",
		"--output absent/p.db --kernel-output a.kdb":     "there is no folder absent",
		"--output b.db --kernel-output notes.kdb":        "not a SQLite database",
		"--output notes.db --kernel-output b.kdb":        "not a SQLite database",
		"--output c.db --problem-cache absent.json":      "absent.json",
		"--output d.db --kernel-db absent.kdb":           "absent.kdb",
		"--output fixed.json --kernel-output c.kdb":      "permission denied",
	} {
		failsCleanly(t, tuneOnHost+flags, exitFailure, message)
	}
}

func TestTuneThatFailsLeavesItsOutputsAsTheyWere(t *testing.T) {
	enterFolder(t, map[string]string{"old.json": `[ [{"name":"x","problem":1}, 2] ]`})
	t.Setenv("TF_CUDNN_WORKSPACE_LIMIT_IN_MB", "plenty") // Only planning reads it.
	for _, flags := range []string{"--output new.db --kernel-output new.kdb", "--output new.json", "--output old.json"} {
		failsCleanly(t, tuneOnHost+flags, exitFailure, "plenty")
	}
}

func TestTuneAddsItsResultsUnlessItFails(t *testing.T) {
	for failure, added := range map[error]int{nil: 1, context.Canceled: 1, fs.ErrInvalid: 0} {
		t.Chdir(filepath.Dir(fileWith(t, "p.json", `[ [{"name":"x","problem":1}, 2] ]`)))
		err := tuneOutputs{"p.json", "k.kdb"}.collect(cacheFlags{}, func(opts tuning.Options) error {
			set := (*cache.Set)(opts.Cache)
			set.SaveSolution(cache.Device{Name: "card"}, cache.Key{Name: "y", Problem: cache.Problem{Config: []byte("1")}}, cache.Solution{Candidate: "c"})
			set.SaveKernel(cache.KernelKey{Name: "k"}, "compiler", []byte("image"))
			return failure
		})
		require.ErrorIs(t, err, failure)
		entries, err := readEntries(t.Context(), []string{"p.json"})
		require.NoError(t, err)
		assert.Len(t, entries, 1+added)
		kernels, err := listKernels(t.Context(), []string{"k.kdb"})
		assert.Equal(t, added == 0, errors.Is(err, fs.ErrNotExist))
		assert.Len(t, kernels, added)
	}
}

func TestTuneReadsTheOutputsThatItMakes(t *testing.T) {
	enterFolder(t, nil)
	invoke(t, strings.Fields(tuneOnHost+"--problem-cache p.db --output p.db --kernel-db k.kdb --kernel-output k.kdb")...).succeeded(t)
	require.FileExists(t, "p.db")
}
