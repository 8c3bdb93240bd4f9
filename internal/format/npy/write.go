package npy

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// alignment is the multiple of bytes at which the format starts the data.
const alignment = 64

// Write writes a .npy file.
func Write(w io.Writer, a Array) error {
	if err := a.Shape.Validate(); err != nil {
		return err
	}
	code := typeCode(a.Shape.DType)
	if code == "" {
		return errs.Unsupported("NumPy has no type for %v", a.Shape.DType)
	}
	if len(a.Data) != a.Shape.Size() {
		return errs.Invalid("%v takes %d bytes, but the array has %d", a.Shape, a.Shape.Size(), len(a.Data))
	}
	order := "<"
	if a.Shape.DType.Size() == 1 {
		order = "|"
	}
	var dims []byte
	for _, d := range a.Shape.Dims {
		dims = append(strconv.AppendInt(dims, int64(d), 10), ',')
	}
	start := []byte(magic + "\x01\x00")
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, code, dims)
	text += strings.Repeat(" ", alignment-1-(len(start)+2+len(text))%alignment) + "\n"
	start = binary.LittleEndian.AppendUint16(start, uint16(len(text)))
	if _, err := w.Write(append(start, text...)); err != nil {
		return err
	}
	_, err := w.Write(a.Data)
	return err
}

// WriteArchive writes an uncompressed .npz file, from which numpy.load gives each array under its name, unchanged.
func WriteArchive(w io.Writer, arrays map[string]Array) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		if strings.ContainsRune(name, 0) {
			return errs.Invalid("array %q: NumPy cannot read a name that holds a zero byte", name)
		}
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
		if err == nil {
			err = Write(member, arrays[name])
		}
		if err != nil {
			return fmt.Errorf("array %q: %w", name, err)
		}
	}
	return archive.Close()
}
