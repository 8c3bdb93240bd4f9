package npy

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// ReadFile reads a .npy file of any header version, byte order and element order.
func ReadFile(path string) (Array, error) {
	file, err := os.Open(path)
	if err != nil {
		return Array{}, err
	}
	defer func() { _ = file.Close() }()
	size := int64(-1)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	a, err := Read(file, size)
	return a, errs.In(path, err)
}

// Read is [ReadFile] for a stream of size bytes, or of unknown length if size is negative.
// It never allocates for data that the stream does not hold.
func Read(r io.Reader, size int64) (Array, error) {
	h, used, err := readHeader(r)
	if err != nil {
		return Array{}, err
	}
	var data []byte
	want, have := int64(h.shape.Size()), size-int64(used)
	switch {
	case size < 0:
		data, err = io.ReadAll(io.LimitReader(r, want))
		have = int64(len(data))
	case have >= want:
		data = make([]byte, want)
		_, err = io.ReadFull(r, data)
	}
	if err != nil {
		return Array{}, err
	}
	if have < want {
		return Array{}, errs.Invalid("the file is cut short: %v needs %d bytes, but only %d follow the header", h.shape, want, have)
	}
	return Array{h.shape, h.normalize(data)}, nil
}

func ended(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// normalize makes data little-endian and row-major.
func (h header) normalize(data []byte) []byte {
	if h.bigEndian {
		width := h.shape.DType.Size()
		if h.shape.DType.IsComplex() {
			width /= 2
		}
		for number := range slices.Chunk(data, width) {
			slices.Reverse(number)
		}
	}
	if h.shape.DType == executor.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	if !h.fortran || h.shape.Rank() < 2 || len(data) == 0 {
		return data
	}
	rows := make([]byte, len(data))
	fromColumnMajor(rows, data, h.shape.Dims, h.shape.DType.Size())
	return rows
}

// fromColumnMajor fills dst in row-major order. stride is the distance in src, in bytes, along the first of dims.
func fromColumnMajor(dst, src []byte, dims []int, stride int) {
	if len(dims) == 0 {
		copy(dst, src)
		return
	}
	inner := len(dst) / dims[0]
	for i := range dims[0] {
		fromColumnMajor(dst[i*inner:(i+1)*inner], src[i*stride:], dims[1:], stride*dims[0])
	}
}
