package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/streamexec/streamexec/internal/base/errs"
)

var folderBackend = Backend{Name: "folder", OpenKernels: openFolder}

const kernelSuffix, kernelVersion = ".kernel", 1

// folder keeps each kernel in a file named by the hash of its key: a line of JSON, and then the image.
type folder struct {
	files fs.FS
	path  string // empty unless it is writable
}

type kernelHeader struct {
	Version  int    `json:"version"`
	Name     string `json:"name"`
	Args     string `json:"args"`
	Compiler string `json:"compiler"`
	SHA256   string `json:"sha256"`
}

func openFolder(f File, writable bool) (_ Kernels, err error) {
	d := &folder{files: os.DirFS(f.Path)}
	switch {
	case writable:
		// Whoever can write here can run code in our process.
		d.path, err = f.Path, os.MkdirAll(f.Path, 0o700)
	case f.FS != nil:
		d.files, err = fs.Sub(f.FS, f.Path)
	}
	if err == nil {
		_, err = fs.Stat(d.files, ".")
	}
	return d, withoutPath(err)
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func kernelFile(name, args string) string {
	return digest(fmt.Appendf(nil, "%q %q", name, args)) + kernelSuffix
}

func (d *folder) read(file string) (Kernel, error) {
	data, err := File{FS: d.files, Path: file}.Read(-1)
	if err != nil {
		return Kernel{}, errs.In(file, err)
	}
	var h kernelHeader
	line, image, _ := bytes.Cut(data, []byte("\n"))
	err = json.Unmarshal(line, &h)
	k := Kernel{Name: h.Name, Args: h.Args, Compiler: h.Compiler}
	if h.Version > kernelVersion {
		return k, errs.Unsupported("%s is of version %d, but this program reads up to %d: upgrade streamexec", file, h.Version, kernelVersion)
	}
	if err != nil || h.SHA256 != digest(image) || file != kernelFile(h.Name, h.Args) {
		return k, errs.Of(ErrDamaged, "%s fails its hash: it is cut short, or was changed", file)
	}
	k.Image = image
	return k, nil
}

func (d *folder) Get(name, args string) (Kernel, bool, error) {
	k, err := d.read(kernelFile(name, args))
	if errors.Is(err, fs.ErrNotExist) {
		return k, false, nil
	}
	return k, err == nil, err
}

func (d *folder) Put(k Kernel) error {
	if d.path == "" {
		return errReadOnly
	}
	header, err := json.Marshal(kernelHeader{Version: kernelVersion, Name: k.Name, Args: k.Args, Compiler: k.Compiler, SHA256: digest(k.Image)})
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(d.path, "*.tmp")
	if err != nil {
		return err
	}
	return replace(filepath.Join(d.path, kernelFile(k.Name, k.Args)), temp, append(append(header, '\n'), k.Image...))
}

func (d *folder) All() iter.Seq2[Kernel, error] {
	return func(yield func(Kernel, error) bool) {
		files, err := fs.Glob(d.files, "*"+kernelSuffix)
		if err != nil {
			yield(Kernel{}, err)
		}
		for _, file := range files {
			if !yield(d.read(file)) {
				return
			}
		}
	}
}

func (d *folder) Close() error { return nil }
