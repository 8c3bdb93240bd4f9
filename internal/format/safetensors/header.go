// Package safetensors reads and writes Hugging Face's files of named tensors, whole or in shards under an index.
//
// A file is the length of its header in 8 little-endian bytes, the header in JSON, and then the tensors' elements,
// little-endian and row-major, with no gaps.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

const (
	lengthSize = 8
	// maxHeader is the format's own limit. It bounds an index too.
	maxHeader   = 100_000_000
	metadataKey = "__metadata__"
)

var dtypes = map[string]executor.DType{
	"BOOL": executor.Bool, "U8": executor.U8, "I8": executor.I8, "U16": executor.U16, "I16": executor.I16,
	"U32": executor.U32, "I32": executor.I32, "U64": executor.U64, "I64": executor.I64,
	"F16": executor.F16, "BF16": executor.BF16, "F32": executor.F32, "F64": executor.F64, "C64": executor.C64,
	"F8_E4M3": executor.F8E4M3, "F8_E5M2": executor.F8E5M2,
}

// entry is a tensor's line in a header. Its offsets count from the header's end.
type entry struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// Tensor is a tensor whose elements are still in its file.
type Tensor struct {
	Shape  executor.Shape
	file   io.ReaderAt
	offset int64
}

// Reader returns the elements.
func (t Tensor) Reader() io.Reader {
	return io.NewSectionReader(t.file, t.offset, int64(t.Shape.Size()))
}

// parse reads the header of a file of the given size, and checks that its tensors fill the rest exactly.
func parse(file io.ReaderAt, size int64) (*File, error) {
	header, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	f := &File{Tensors: map[string]Tensor{}}
	start := int64(lengthSize + len(header))
	err = members(header, func(name string, value json.RawMessage) (err error) {
		if name == metadataKey {
			return malformed("the metadata", json.Unmarshal(value, &f.Metadata))
		}
		t := Tensor{file: file}
		t.Shape, t.offset, err = parseEntry(value, size-start)
		t.offset += start
		f.Tensors[name] = t
		return errs.In(fmt.Sprintf("tensor %q", name), err)
	})
	if err != nil {
		return nil, err
	}
	return f, f.checkCover(start, size)
}

func readHeader(file io.ReaderAt, size int64) ([]byte, error) {
	start := make([]byte, min(size, int64(len(sniff.LFSPrefix))))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), start); err != nil {
		return nil, err
	}
	if len(start) <= lengthSize || start[lengthSize] != '{' {
		return nil, identify(start)
	}
	length := binary.LittleEndian.Uint64(start)
	if length > maxHeader {
		return nil, errs.Invalid("its header claims %d bytes, but the limit is %d", length, maxHeader)
	}
	if int64(length) > size-lengthSize {
		return nil, errs.Invalid("the file is cut short: its header needs %d bytes, but only %d follow", length, size-lengthSize)
	}
	header := make([]byte, length)
	_, err := io.ReadFull(io.NewSectionReader(file, lengthSize, int64(length)), header)
	return header, err
}

// identify names the files that people most often have in place of the one that they want.
func identify(start []byte) error {
	switch {
	case len(start) == 0:
		return errs.Invalid("the file is empty")
	case sniff.IsLFSPointer(start):
		return errs.Invalid(sniff.LFSMessage)
	case bytes.HasPrefix(bytes.TrimSpace(start), []byte("<!")):
		return errs.Invalid("this is a web page, not a safetensors file: download the raw file")
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return errs.Invalid("this is a zip archive, as PyTorch's own checkpoints are: convert it to safetensors")
	}
	return errs.Invalid("this is not a safetensors file, or it is cut short: it begins with %.12q", start)
}

func malformed(what string, err error) error {
	if err == nil {
		return nil
	}
	return errs.Invalid("%s is malformed: %w", what, err)
}

// members visits those of a JSON object. Decoding it into a map would silently drop one of two with the same name.
func members(object []byte, visit func(name string, value json.RawMessage) error) error {
	if err := json.Unmarshal(object, new(struct{})); err != nil {
		return malformed("the header", err)
	}
	decoder, seen := json.NewDecoder(bytes.NewReader(object)), map[string]bool{}
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var value json.RawMessage
		token, failure := decoder.Token()
		if failure = cmp.Or(failure, decoder.Decode(&value)); failure != nil {
			return malformed("the header", failure)
		}
		name, _ := token.(string)
		if seen[name] {
			return errs.Invalid("the header lists %q twice", name)
		}
		seen[name], err = true, visit(name, value)
	}
	return err
}

// parseEntry returns a tensor's shape, and its offset among the bytes that follow the header.
func parseEntry(text []byte, available int64) (shape executor.Shape, offset int64, err error) {
	var e entry
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&e); err != nil {
		return shape, 0, malformed("its entry", err)
	}
	if e.DType == "" || e.Shape == nil || len(e.Offsets) != 2 || e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] {
		return shape, 0, errs.Invalid("its entry needs a dtype, a shape, and two data_offsets in order")
	}
	dtype, ok := dtypes[e.DType]
	if !ok {
		return shape, 0, errs.Unsupported("element type %q is not supported", e.DType)
	}
	shape = dtype.Shape(e.Shape...)
	switch err = shape.Validate(); {
	case err != nil:
	case e.Offsets[1]-e.Offsets[0] != int64(shape.Size()):
		err = errs.Invalid("%v needs %d bytes, but its offsets span %d", shape, shape.Size(), e.Offsets[1]-e.Offsets[0])
	case e.Offsets[1] > available:
		err = errs.Invalid("the file is cut short: %d bytes must follow the header, but only %d do", e.Offsets[1], available)
	}
	return shape, e.Offsets[0], err
}

func (f *File) checkCover(next, end int64) error {
	names := slices.SortedFunc(maps.Keys(f.Tensors), func(a, b string) int {
		x, y := f.Tensors[a], f.Tensors[b]
		return cmp.Or(cmp.Compare(x.offset, y.offset), cmp.Compare(x.Shape.Size(), y.Shape.Size()), cmp.Compare(a, b))
	})
	for _, name := range names {
		if f.Tensors[name].offset != next {
			return errs.Invalid("tensor %q overlaps the one before it, or leaves a gap", name)
		}
		next += int64(f.Tensors[name].Shape.Size())
	}
	if next != end {
		return errs.Invalid("%d bytes follow the last tensor", end-next)
	}
	return nil
}
