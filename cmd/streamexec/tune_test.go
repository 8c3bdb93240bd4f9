package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestTuneReadsTheOutputsThatItMakes(t *testing.T) {
	enterFolder(t, nil)
	invoke(t, strings.Fields(tuneOnHost+"--problem-cache p.db --output p.db --kernel-db k.kdb --kernel-output k.kdb")...).succeeded(t)
	require.FileExists(t, "p.db")
}
