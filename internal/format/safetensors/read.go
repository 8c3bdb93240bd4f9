package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

// File is an open file, or all the shards of an index.
type File struct {
	Tensors map[string]Tensor
	// Metadata joins that of all shards.
	Metadata map[string]string
	open     []*os.File
}

// index says which shard holds each tensor.
type index struct {
	Metadata map[string]any    `json:"metadata"`
	Shards   map[string]string `json:"weight_map"`
}

// IsIndex reports whether a path is named as an index is.
func IsIndex(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }

// Open reads the header of a file. A path that ends in .json is an index, whose shards lie in or below its folder.
func Open(path string) (*File, error) {
	open := openFile
	if IsIndex(path) {
		open = openShards
	}
	f, err := open(path)
	return f, errs.In(path, err)
}

// Close closes the files.
func (f *File) Close() (err error) {
	for _, file := range f.open {
		err = errors.Join(err, file.Close())
	}
	return err
}

// openRegular looks before it opens, which would block on a named pipe.
func openRegular(path string) (*os.File, int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, errors.Unwrap(err)
	}
	if !info.Mode().IsRegular() {
		return nil, 0, errs.Invalid("this is not a regular file: name a .safetensors file, or the .json index of its shards")
	}
	file, err := os.Open(path)
	return file, info.Size(), errors.Unwrap(err)
}

func openFile(path string) (*File, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	f, err := parse(file, size)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f.open = []*os.File{file}
	return f, nil
}

func readIndex(path string) (*index, error) {
	file, size, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if size > maxHeader {
		return nil, errs.Invalid("the index is larger than the limit of %d bytes", maxHeader)
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return parseIndex(text)
}

func parseIndex(text []byte) (*index, error) {
	if sniff.IsLFSPointer(text) {
		return nil, errs.Invalid(sniff.LFSMessage)
	}
	x := new(index)
	if err := json.Unmarshal(sniff.UTF8(text), x); err != nil {
		return nil, malformed("the index", err)
	}
	if x.Shards == nil {
		return nil, errs.Invalid("this is not an index of safetensors files: it has no weight_map")
	}
	for _, shard := range x.files() {
		if !filepath.IsLocal(shard) {
			return nil, errs.Invalid("the shard %q is outside the index's folder", shard)
		}
	}
	return x, nil
}

func (x *index) files() []string { return slices.Compact(slices.Sorted(maps.Values(x.Shards))) }

func openShards(path string) (*File, error) {
	x, err := readIndex(path)
	if err != nil {
		return nil, err
	}
	whole := &File{Tensors: map[string]Tensor{}, Metadata: map[string]string{}}
	for _, shard := range x.files() {
		if err := whole.adopt(filepath.Dir(path), shard, x); err != nil {
			return nil, errors.Join(fmt.Errorf("shard %q: %w", shard, err), whole.Close())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x.Shards)) {
		if _, ok := whole.Tensors[name]; !ok {
			return nil, errors.Join(errs.Invalid("the index puts tensor %q in the shard %q, which lacks it", name, x.Shards[name]), whole.Close())
		}
	}
	return whole, nil
}

func (f *File) adopt(dir, shard string, x *index) error {
	part, err := openFile(filepath.Join(dir, shard))
	if err != nil {
		return err
	}
	f.open = append(f.open, part.open...)
	for _, name := range slices.Sorted(maps.Keys(part.Tensors)) {
		if x.Shards[name] != shard {
			return errs.Invalid("it holds tensor %q, which the index does not put there", name)
		}
	}
	maps.Copy(f.Tensors, part.Tensors)
	maps.Copy(f.Metadata, part.Metadata)
	return nil
}
