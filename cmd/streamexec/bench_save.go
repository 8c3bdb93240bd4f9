package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/npy"
	"github.com/streamexec/streamexec/internal/staging"
	"github.com/streamexec/streamexec/onnx"
)

// saving calls measure and then, if there is a folder, moves what it saved there. A wrong folder fails before the slow part.
func (r *benchReport) saving(folder string, measure func() error) (err error) {
	if folder == "" {
		return measure()
	}
	made := missingFolders(folder)
	defer func() {
		if err != nil {
			for _, dir := range made {
				_ = os.Remove(dir) // One that another process has put something in stays.
			}
		}
	}()
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	if r.saveIn, err = os.MkdirTemp(folder, ".streamexec-"); err != nil {
		return fmt.Errorf("cannot write in %s: %w", folder, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.saveIn)) }()
	if err := measure(); err != nil {
		return err
	}
	files, err := os.ReadDir(r.saveIn)
	for _, file := range files {
		move := func(to string) error { return os.Rename(filepath.Join(r.saveIn, file.Name()), to) }
		err = errors.Join(err, staging.Replace(filepath.Join(folder, file.Name()), move))
	}
	return err
}

// missingFolders returns those of dir and its parents that are not there, innermost first.
func missingFolders(dir string) []string {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return nil
	}
	return append([]string{dir}, missingFolders(filepath.Dir(dir))...)
}

// save writes the tensors of the workload that is being measured, named by its place among the results.
func (r *benchReport) save(arrays map[string]npy.Array) error {
	for name, a := range arrays {
		if a.Shape.DType == executor.BF16 {
			arrays[name] = npy.Array(widen(onnx.Tensor(a)))
		}
	}
	path := filepath.Join(r.saveIn, fmt.Sprint(len(r.Results), ".npz"))
	return writeFile(path, func(w io.Writer) error { return npy.WriteArchive(w, arrays) })
}
