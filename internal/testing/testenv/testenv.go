// Package testenv decides what a test does when an optional part is missing: it skips for a user and fails in CI.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Tests must not read or fill the user's own caches, and neither must the commands that they start.
func init() {
	if os.Getenv("STREAMEXEC_CACHE_DIR") == "" {
		_ = os.Setenv("STREAMEXEC_CACHE_DIR", "off")
	}
}

// Missing ends a test that lacks something which CI installs.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") != "" {
		t.Fatalf("required in CI: %s", reason)
	}
	t.Skip(reason)
}

// Program returns the path of an executable on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%s is not on PATH", name)
	}
	return path
}

// Dir returns the folder that a variable names. holds says what belongs there.
func Dir(t testing.TB, variable, holds string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		Missing(t, "set %s to a folder with %s", variable, holds)
	}
	return dir
}

// Data returns the path of a file or folder of outside data under STREAMEXEC_TESTDATA.
func Data(t testing.TB, name string) string {
	t.Helper()
	return existing(t, Dir(t, "STREAMEXEC_TESTDATA", name), name)
}

// Model returns the folder of a model that tools/pretrained/export.py has written under STREAMEXEC_MODELS.
func Model(t testing.TB, name string) string {
	t.Helper()
	return existing(t, Dir(t, "STREAMEXEC_MODELS", "what tools/pretrained/export.py writes"), name)
}

func existing(t testing.TB, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		Missing(t, "%v", err)
	}
	return path
}
