package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/tuning/store"
)

// The header of SQLite's file format.
const (
	magic                              = "SQLite format 3\x00"
	headerSize                         = 100
	pageSizeAt, journalAt, pageCountAt = 16, 18, 28
	writeAhead                         = 2
)

// readStart returns the header of a file on disk, and all of any other. A file that is to be written may have none yet.
func readStart(f store.File, writable bool) ([]byte, error) {
	limit := -1
	if f.OnDisk() {
		limit = headerSize
	}
	start, err := read(f, limit)
	switch {
	case writable && len(start) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)):
		// SQLite would say only that it is unable to open the file.
		if _, err := os.Stat(filepath.Dir(f.Path)); errors.Is(err, fs.ErrNotExist) {
			return nil, errs.Of(err, "there is no folder %s", filepath.Dir(f.Path))
		}
		return nil, nil
	case err != nil:
		return nil, err
	case len(start) == 0:
		return nil, errs.Of(store.ErrDamaged, "the file is empty")
	case !bytes.HasPrefix([]byte(magic), start[:min(len(start), len(magic))]):
		return nil, errs.Of(store.ErrDamaged, "not a SQLite database: it begins with %.16q", start)
	case len(start) < headerSize:
		return nil, errs.Of(store.ErrDamaged, "the file is cut short: it ends inside its header")
	}
	return start, nil
}

// checkLength names a cut file. SQLite calls one malformed if it lacks whole pages, and fills part of a page with zeros.
// A lack of whole pages counts only if SQLite has refused the file, since a writer changes the header before the length.
func checkLength(f store.File, start []byte, refused bool) error {
	if len(start) == 0 {
		return nil
	}
	size := int64(len(start))
	if f.OnDisk() {
		info, err := os.Stat(f.Path)
		if err != nil {
			return err
		}
		size = info.Size()
	}
	page := int64(binary.BigEndian.Uint16(start[pageSizeAt:]))
	if page == 1 {
		page = 1 << 16
	}
	claimed := page * int64(binary.BigEndian.Uint32(start[pageCountAt:]))
	if size < claimed && (refused || size%page != 0) {
		return errs.Of(store.ErrDamaged, "the file is cut short: its header claims %d bytes, but it has %d", claimed, size)
	}
	return nil
}
