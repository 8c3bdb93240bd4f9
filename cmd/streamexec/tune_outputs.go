package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/staging"
	"github.com/streamexec/streamexec/internal/format/sniff"
	"github.com/streamexec/streamexec/internal/tune/storekind"
	"github.com/streamexec/streamexec/tuning"
	"github.com/streamexec/streamexec/tuning/aggregate"
	"github.com/streamexec/streamexec/tuning/store"
)

// tuneOutputs are the files that tune adds to. Results wait in scratch stores until the run has succeeded, since a
// file with only some of them would pass for a whole one.
type tuneOutputs struct{ problems, kernels string }

// checkSuffixes keeps the two kinds of output apart, since SQLite would put either under any of its suffixes.
func (o tuneOutputs) checkSuffixes() error {
	switch {
	case sniff.HasKernelSuffix(o.problems):
		return usageError("--output is %q, a kernel database's name: want .json or .db, or use --kernel-output", o.problems)
	case o.kernels != "" && !sniff.HasKernelSuffix(o.kernels) && !isFolder(o.kernels):
		return usageError("--kernel-output is %q: want .kdb, .ukdb or a folder that exists", o.kernels)
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// check finds, with nothing written, what would stop the results from being added.
func (o tuneOutputs) check(inputs []string) error {
	if err := checkAddable(o.problems, storekind.Problems("", storekind.Adding), inputs); err != nil || isFolder(o.kernels) {
		return err
	}
	return checkAddable(o.kernels, storekind.Kernels(storekind.Adding), inputs)
}

func checkAddable(path string, kind staging.Kind, inputs []string) error {
	if path == "" {
		return nil
	}
	switch info, _ := os.Stat(path); {
	case info == nil:
	case !info.Mode().IsRegular():
		return errs.Invalid("cannot write %s: it is not a regular file", path)
	case info.Mode().Perm()&0o222 == 0:
		return errs.In(path, fs.ErrPermission)
	}
	_, err := staging.Prepare(path, kind, inputs...)
	return err
}

// collect calls tune, and adds what it saved to the outputs unless it failed. An interrupted run can be taken up
// again, so its results are added too.
func (o tuneOutputs) collect(caches cacheFlags, tune func(tuning.Options) error) (err error) {
	if o == (tuneOutputs{}) {
		return caches.use(tune)
	}
	dir, err := os.MkdirTemp("", "streamexec-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	scratch := &caches.config
	if o.problems != "" {
		caches.problems = withOutput(caches.problems, o.problems)
		// Under the output's own name, a suffix that no back end can write fails now.
		scratch.SaveProblems.Path = filepath.Join(dir, filepath.Base(o.problems))
	}
	if o.kernels != "" {
		caches.kernels = withOutput(caches.kernels, o.kernels)
		scratch.SaveKernels = store.File{Path: filepath.Join(dir, "kernels"), Backend: "folder"}
	}
	if err = caches.use(tune); err != nil && !errors.Is(err, context.Canceled) {
		return errs.Of(err, "%s", strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), ""))
	}
	// Kernels go first, since problems name them.
	if failure := addKernels(o.kernels, scratch.SaveKernels); failure != nil {
		return failure
	}
	return cmp.Or(addProblems(o.problems, scratch.SaveProblems), err)
}

// withOutput returns the files to read, which include the output once it holds something, and never before.
func withOutput(paths []string, output string) []string {
	switch info, _ := os.Stat(output); {
	case info == nil || !info.IsDir() && info.Size() == 0:
		return slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return p == output })
	case slices.Contains(paths, output):
		return paths
	}
	return append(slices.Clone(paths), output)
}

func addProblems(path string, from store.File) error {
	if path == "" {
		return nil
	}
	entries, err := aggregate.Read(context.Background(), from)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // Nothing may have needed tuning.
		return err
	}
	problems, err := store.OpenProblems(store.File{Path: path}, true)
	if err != nil {
		return err
	}
	return errs.In(path, errors.Join(problems.Put(entries...), problems.Close()))
}

func addKernels(path string, from store.File) (err error) {
	if path == "" {
		return nil
	}
	source, err := store.OpenKernels(from, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	kernels, err := store.OpenKernels(store.File{Path: path}, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, kernels.Close()) }()
	for k, err := range source.All() {
		if err == nil {
			err = kernels.Put(k)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
