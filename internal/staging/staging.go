// Package staging makes a file appear whole or not at all, when what writes it needs a path of its own.
package staging

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamexec/streamexec/internal/errs"
)

// Replace has write make a file of the same name in a new folder beside path, and then moves it to path.
func Replace(path string, write func(temp string) error) (err error) {
	name, target := filepath.Base(path), path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		target = resolved
	}
	old, statErr := os.Stat(target)
	if statErr == nil && !old.Mode().IsRegular() {
		return errs.Invalid("cannot write %s: it is not a regular file", path)
	}
	dir, err := os.MkdirTemp(filepath.Dir(target), ".streamexec-")
	if errors.Is(err, fs.ErrNotExist) {
		return errs.Of(err, "cannot write %s: there is no folder %s", path, filepath.Dir(target))
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	temp := filepath.Join(dir, name)
	if err := write(temp); err != nil {
		return errs.Of(err, "%s", strings.ReplaceAll(err.Error(), temp, path))
	}
	if statErr == nil {
		if err := os.Chmod(temp, old.Mode().Perm()); err != nil {
			return err
		}
	}
	return install(temp, target)
}

// install takes away SQLite's files beside the target, which SQLite would apply to the new database and so ruin it.
// They go beside temp, and come back if the old database stays.
func install(temp, target string) (err error) {
	for _, suffix := range []string{"-journal", "-wal", "-shm"} {
		switch failure := os.Rename(target+suffix, temp+suffix); {
		case errors.Is(failure, fs.ErrNotExist):
			continue
		case failure != nil:
			return failure
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, os.Rename(temp+suffix, target+suffix))
			}
		}()
	}
	return os.Rename(temp, target)
}
