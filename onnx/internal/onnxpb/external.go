package onnxpb

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

// lfsPointerSize is more than any Git LFS pointer takes.
const lfsPointerSize = 1024

// extent is a range of a file in the model's folder.
type extent struct {
	file           string
	offset, length int64
}

func parseExtent(tensor field, shape executor.Shape) (*extent, error) {
	e := &extent{length: int64(shape.Size())}
	err := tensor.only(tensorExternal, func(f field) error {
		var key, value string
		err := f.walk(func(f field) error {
			switch f.id {
			case entryKey:
				key = string(f.bytes)
			case entryValue:
				value = string(f.bytes)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return e.set(key, value)
	})
	switch clean := path.Clean(e.file); {
	case err != nil:
		return nil, err
	case e.file == "":
		return nil, errs.Invalid("its external data has no location")
	case !fs.ValidPath(clean):
		return nil, errs.Invalid("its external data %q is outside the model's folder", e.file)
	case e.length != int64(shape.Size()):
		return nil, errs.Invalid("%v needs %d bytes, but its external data has %d", shape, shape.Size(), e.length)
	default:
		e.file = clean
		return e, nil
	}
}

func (e *extent) set(key, value string) error {
	if key == "location" {
		e.file = value
	}
	if number := map[string]*int64{"offset": &e.offset, "length": &e.length}[key]; number != nil {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < 0 {
			return errs.Invalid("the %s of its external data is %q: want a number of bytes", key, value)
		}
		*number = n
	}
	return nil
}

// readExternal fills in tensors from the files of a folder, once all of their extents have been checked.
func readExternal(folder fs.FS, tensors []*Tensor, set *mapped.Set) error {
	data := map[extent][]byte{}
	claimed := map[string]int64{}
	for _, t := range tensors {
		e := *t.external
		if _, shared := data[e]; shared {
			continue
		}
		data[e] = nil
		claimed[e.file] += e.length
		if err := e.check(folder, claimed[e.file]); err != nil {
			return fmt.Errorf("tensor %q: external data %q: %w", t.Name, e.file, err)
		}
	}
	mappings := map[string][]byte{}
	for _, t := range tensors {
		e := *t.external
		if data[e] == nil {
			var err error
			if data[e], err = e.load(folder, set, mappings); err != nil {
				return fmt.Errorf("tensor %q: external data %q: %w", t.Name, e.file, err)
			}
		}
		t.Data = data[e]
	}
	return nil
}

// check compares an extent, and the bytes that all extents so far claim from its file, with the file's size.
func (e extent) check(folder fs.FS, claimed int64) error {
	info, err := fs.Stat(folder, e.file)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errs.Invalid("this is not a regular file")
	}
	size := info.Size()
	if size > 0 && size < lfsPointerSize {
		if content, err := fs.ReadFile(folder, e.file); err == nil && sniff.IsLFSPointer(content) {
			return errLFSPointer
		}
	}
	if e.offset > size-e.length {
		return errs.Invalid("the file is cut short: %d bytes from offset %d are needed, but it has %d", e.length, e.offset, size)
	}
	if claimed > size {
		return errs.Invalid("overlapping tensors claim %d bytes, but the file has %d", claimed, size)
	}
	return nil
}

// load reads an extent, or finds a large one in the mapping of its file.
func (e extent) load(folder fs.FS, set *mapped.Set, mappings map[string][]byte) ([]byte, error) {
	file, err := folder.Open(e.file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if e.length > smallTensor && mappings[e.file] == nil {
		if mappings[e.file], err = set.Map(file); err != nil {
			return nil, err
		}
	}
	if whole := mappings[e.file]; e.length > smallTensor && e.offset+e.length <= int64(len(whole)) {
		return whole[e.offset:][:e.length], nil
	}
	data := make([]byte, e.length)
	return data, e.read(file, data)
}

func (e extent) read(file fs.File, data []byte) (err error) {
	if seeker, ok := file.(io.Seeker); ok {
		_, err = seeker.Seek(e.offset, io.SeekStart)
	} else {
		_, err = io.CopyN(io.Discard, file, e.offset)
	}
	if err == nil {
		_, err = io.ReadFull(file, data)
	}
	return err
}
