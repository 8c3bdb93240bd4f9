package npy

import (
	"encoding/binary"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

// maxHeader is the longest header that is read. One for a plain array takes about a hundred bytes.
const maxHeader = 1 << 20

type header struct {
	shape              executor.Shape
	bigEndian, fortran bool
}

// The header is a Python dictionary with three keys, in any order.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:\[|['"]([<>|=]?)([^'"]*)['"])`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^()]*)\)`)
)

// readHeader leaves r at the first element, and returns the bytes that it took.
func readHeader(r io.Reader) (header, int, error) {
	start := make([]byte, len(magic)+2)
	n, err := io.ReadFull(r, start)
	if err := identify(string(start[:n])); err != nil {
		return header{}, 0, err
	}
	if err != nil {
		return header{}, 0, headerError(err)
	}
	var length [4]byte
	width := len(length)
	switch major, minor := start[len(magic)], start[len(magic)+1]; major {
	case 1:
		width = 2
	case 2, 3:
	default:
		return header{}, 0, errs.Unsupported("format version %d.%d is not supported: want 1, 2 or 3", major, minor)
	}
	if _, err := io.ReadFull(r, length[:width]); err != nil {
		return header{}, 0, headerError(err)
	}
	size := binary.LittleEndian.Uint32(length[:])
	if size > maxHeader {
		return header{}, 0, errs.Invalid("the header claims %d bytes, but the limit is %d", size, maxHeader)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return header{}, 0, headerError(err)
	}
	h, err := parseHeader(string(text))
	return h, len(start) + width + len(text), err
}

// identify names a file that is not .npy, by its first eight bytes.
func identify(start string) error {
	switch {
	case strings.HasPrefix(start, magic), strings.HasPrefix(magic, start):
		return nil
	case start == sniff.LFSPrefix[:len(magic)+2]:
		return errs.Invalid(sniff.LFSMessage)
	case strings.HasPrefix(start, "PK"):
		return errs.Invalid("this is an .npz archive: save the array alone, with numpy.save")
	}
	return errs.Invalid("this is not a .npy file")
}

func headerError(err error) error {
	if ended(err) {
		return errs.Invalid("the file is cut short: it ends inside its header")
	}
	return err
}

func parseHeader(text string) (header, error) {
	descr := descrEntry.FindStringSubmatch(text)
	order := orderEntry.FindStringSubmatch(text)
	dims := shapeEntry.FindStringSubmatch(text)
	if descr == nil || order == nil || dims == nil {
		return header{}, errs.Invalid("the header %.80q must give descr, fortran_order and shape", text)
	}
	h := header{bigEndian: descr[1] == ">", fortran: order[1] == "True"}
	for t := executor.Bool; t.Size() > 0; t++ {
		if code := typeCode(t); code != "" && code == descr[2] {
			h.shape.DType = t
		}
	}
	if h.shape.DType == 0 {
		return h, errs.Unsupported("the element type (%.40s) is not supported: want bool, integer, float or complex", descr[0])
	}
	for field := range strings.FieldsFuncSeq(dims[1], func(r rune) bool { return r == ',' || r <= ' ' }) {
		// Python 2 wrote long integers with a suffix.
		d, err := strconv.Atoi(strings.TrimSuffix(field, "L"))
		if err != nil {
			return h, errs.Invalid("the shape has %.40q for a dimension", field)
		}
		h.shape.Dims = append(h.shape.Dims, d)
	}
	return h, h.shape.Validate()
}
