package onnxpb

import (
	"bytes"
	"io"
	"io/fs"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

var errLFSPointer = errs.Invalid(sniff.LFSMessage)

// ReadModel decodes a ModelProto, and reads its external weights from folder.
func ReadModel(file fs.File, folder fs.FS) (*Model, error) {
	return MapModel(file, folder, nil)
}

// MapModel is [ReadModel], but leaves large tensors in their files, which it maps into a set unless that is nil.
func MapModel(file fs.File, folder fs.FS, set *mapped.Set) (m *Model, err error) {
	err = mapped.Guard(func() error {
		m, err = read(file, folder, set, (*decoder).model)
		return err
	})
	return m, err
}

// smallTensor is the most bytes in a tensor that is never left in a mapping. So only uploading and folding read one.
const smallTensor = 64 << 10

func own(data []byte) []byte {
	if len(data) <= smallTensor && mapped.Holds(data) {
		return bytes.Clone(data)
	}
	return data
}

// ReadTensor decodes a TensorProto, and reads its external data from folder.
func ReadTensor(file fs.File, folder fs.FS) (*Tensor, error) {
	return read(file, folder, nil, func(d *decoder, data []byte) (*Tensor, error) {
		return d.tensor(field{wire: protowire.BytesType, bytes: data})
	})
}

func read[T any](file fs.File, folder fs.FS, set *mapped.Set, decode func(*decoder, []byte) (*T, error)) (*T, error) {
	data, err := readAll(file, set)
	if err != nil {
		return nil, err
	}
	if err := identify(data); err != nil {
		return nil, err
	}
	d := &decoder{set: set}
	message, err := decode(d, data)
	if err != nil {
		return nil, err
	}
	return message, readExternal(folder, d.external, set)
}

func readAll(file fs.File, set *mapped.Set) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, errs.Invalid("this is a folder, not a file")
	}
	size := info.Size()
	var content bytes.Buffer
	if size <= MaxSize {
		if data, err := set.Map(file); data != nil || err != nil {
			return data, err
		}
		// A pipe reports no size, so reading has a bound of its own.
		content.Grow(int(size) + bytes.MinRead)
		size, err = content.ReadFrom(io.LimitReader(file, MaxSize+1))
	}
	if size > MaxSize {
		return nil, errs.Invalid("the file is larger than the limit of %d bytes: save its weights as external data", MaxSize)
	}
	return content.Bytes(), err
}

// identify names the files that people most often have in place of the one that they want.
func identify(data []byte) error {
	switch {
	case len(data) == 0:
		return errs.Invalid("the file is empty")
	case sniff.IsLFSPointer(data):
		return errLFSPointer
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("<!")):
		return errs.Invalid("this is a web page, not an ONNX file: download the raw file")
	case bytes.HasPrefix(data, []byte("PK\x03\x04")):
		return errs.Invalid("this is a zip archive, not an ONNX file: unpack it, or export the model to ONNX")
	}
	return nil
}
