package onnx

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// Load reads a model and its external weights. No path or link in the model can reach outside the model's folder,
// except that if path is itself a link, as in Hugging Face's cache, they may lie in the folder that it leads to.
// If the model needs operators that this package lacks, the error names them all.
func Load(path string) (*Model, error) { return loadPath(path, nil) }

// Map is [Load] for a large model. It leaves the weights in their files, and compiling uploads them from there a piece
// at a time, so the host never holds them all. The files must not change until [Model.Close].
// On a system that is not Unix, it reads them as Load does.
func Map(path string) (*Model, error) {
	set := new(mapped.Set)
	m, err := loadPath(path, set)
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return m, nil
}

// Close lets go of the files that [Map] mapped. Programs that have been compiled stay valid, but the model builds no
// more graphs, and its graphs may fail to compile. For any other model it does nothing.
func (m *Model) Close() error {
	if m == nil {
		return errNilModel
	}
	return fail(m.file, m.mappings.Close())
}

func loadPath(path string, set *mapped.Set) (*Model, error) {
	message, err := readPath(path, func(file fs.File, folder fs.FS) (*onnxpb.Model, error) { return onnxpb.MapModel(file, folder, set) })
	if err != nil {
		return nil, fail(path, err)
	}
	m, err := newModel(path, message)
	if err != nil {
		return nil, err
	}
	m.mappings = set
	m.files = []string{path}
	for _, name := range message.External {
		m.files = append(m.files, filepath.Join(confined(path).locate(name)))
	}
	return m, nil
}

// Files returns the paths that [Load] read: the model's, and then those of its external weights.
// It is empty for a model from [LoadFS].
func (m *Model) Files() []string { return slices.Clone(m.files) }

// LoadFS is [Load] for a file of fsys. Whether links are followed is up to fsys: [os.Root.FS] confines them.
func LoadFS(fsys fs.FS, name string) (*Model, error) {
	if fsys == nil {
		return nil, fail(name, errs.Invalid("the file system is nil"))
	}
	file, err := fsys.Open(name)
	if err != nil {
		return nil, fail(name, openError(err))
	}
	defer func() { _ = file.Close() }()
	folder, err := fs.Sub(fsys, path.Dir(name))
	if err != nil {
		return nil, fail(name, err)
	}
	message, err := onnxpb.ReadModel(file, folder)
	if err != nil {
		return nil, fail(name, err)
	}
	return newModel(name, message)
}

func readPath[T any](path string, read func(fs.File, fs.FS) (*T, error)) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, openError(err)
	}
	defer func() { _ = file.Close() }()
	return read(file, confined(path))
}

// confined holds the files beside the model at this path. A folder is opened only on use, so that a model with no
// external weights may lie in one that cannot be listed.
type confined string

// locate returns the folder that a file must stay within, and its name there.
func (model confined) locate(name string) (dir, local string) {
	dir = filepath.Dir(string(model))
	resolved, err := filepath.EvalSymlinks(string(model))
	if err != nil {
		return dir, name
	}
	home := filepath.Dir(resolved)
	target, err := filepath.EvalSymlinks(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return home, name
	}
	if local, err := filepath.Rel(home, target); target != "" && err == nil && filepath.IsLocal(local) {
		return home, local
	}
	return dir, name
}

func (model confined) Open(name string) (fs.File, error) { return os.OpenInRoot(model.locate(name)) }

// Stat does not open the file, which would block on a named pipe.
func (model confined) Stat(name string) (fs.FileInfo, error) {
	dir, local := model.locate(name)
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	return root.Stat(local)
}

// openError drops the path, which fail adds.
func openError(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

func fail(file string, err error) error { return errs.In("onnx: "+file, err) }
