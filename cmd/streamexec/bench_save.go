package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/streamexec/streamexec/cmd/streamexec/internal/bench"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/staging"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/onnx"
)

// benchFiles are those that --svg and --save ask for.
type benchFiles struct {
	svg, folder string
	inputs      []string

	chart *staging.Output
	// archives are by name. They wait in scratch until every workload has been timed.
	archives map[string]*staging.Output
	scratch  string
}

func archiveName(place int) string { return fmt.Sprint(place, ".npz") }

// prepare checks each file that will be written, before the slow part.
func (f *benchFiles) prepare(workloads []bench.Workload, inputs []string) (err error) {
	inputs = slices.Concat(inputs, f.inputs)
	if f.svg != "" {
		if f.chart, err = staging.Prepare(f.svg, svgKind, inputs...); err != nil {
			return err
		}
	}
	f.archives = map[string]*staging.Output{}
	for place, w := range workloads {
		if name := archiveName(place); f.folder != "" && w.Graph != nil {
			if f.archives[name], err = staging.Prepare(filepath.Join(f.folder, name), npzKind, inputs...); err != nil {
				return err
			}
		}
	}
	return nil
}

// write calls measure, which must call prepare, and then writes the files.
func (f *benchFiles) write(measure func() error, draw func(io.Writer) error) error {
	return f.saving(func() error {
		if err := measure(); err != nil || f.chart == nil {
			return err
		}
		return f.chart.Write(draw)
	})
}

// saving calls measure and then, if there is a folder, moves what it saved there.
func (f *benchFiles) saving(measure func() error) (err error) {
	folder := f.folder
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
	if f.scratch, err = os.MkdirTemp(folder, ".streamexec-"); err != nil {
		return fmt.Errorf("cannot write in %s: %w", folder, errors.Unwrap(err))
	}
	defer func() { err = errors.Join(err, os.RemoveAll(f.scratch)) }()
	if err := measure(); err != nil {
		return err
	}
	files, err := os.ReadDir(f.scratch)
	for _, file := range files {
		move := func(to string) error { return os.Rename(filepath.Join(f.scratch, file.Name()), to) }
		err = errors.Join(err, f.archives[file.Name()].Replace(move))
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

// save writes the tensors of a workload, named by its place among the results.
func (f *benchFiles) save(place int, arrays map[string]npy.Array) error {
	for name, a := range arrays {
		if a.Shape.DType == executor.BF16 {
			arrays[name] = npy.Array(widen(onnx.Tensor(a)))
		}
	}
	path := filepath.Join(f.scratch, archiveName(place))
	return staging.Create(path, func(w io.Writer) error { return npy.WriteArchive(w, arrays) })
}
