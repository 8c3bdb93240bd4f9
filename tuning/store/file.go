package store

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

const (
	bzip2Suffix = ".bz2"
	// maxRead bounds what is held in memory.
	maxRead = 1 << 30
	// A compressed file does not say how much it holds, and a kilobyte can hold maxRead. Real ones shrink tens of times.
	maxGrowth, leastCompressed = 1000, 8 << 10
)

func (f File) compressed() bool { return strings.HasSuffix(strings.ToLower(f.Path), bzip2Suffix) }

// OnDisk reports whether Path is the store itself, in the operating system's files.
func (f File) OnDisk() bool { return f.FS == nil && !f.compressed() }

func (f File) isFolder() bool {
	stat := os.Stat
	if f.FS != nil {
		stat = func(path string) (fs.FileInfo, error) { return fs.Stat(f.FS, path) }
	}
	info, err := stat(f.Path)
	return err == nil && info.IsDir()
}

// Read returns up to limit bytes from the file's start, decompressed. With a negative limit it returns all of a file of
// up to 1 GiB. Past 8 MB, it may not be over 1000 times its compressed size. A Git LFS pointer in place of the file
// is [ErrDamaged].
func (f File) Read(limit int) (data []byte, err error) {
	var file fs.File
	if f.FS != nil {
		file, err = f.FS.Open(f.Path)
	} else {
		file, err = os.Open(f.Path)
	}
	if err != nil {
		return nil, withoutPath(err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	info, err := file.Stat()
	if err != nil {
		return nil, withoutPath(err)
	}
	content := bufio.NewReader(file)
	// An error here comes again on reading.
	if head, _ := content.Peek(len(sniff.LFSPrefix)); sniff.IsLFSPointer(head) {
		return nil, errs.Of(ErrDamaged, sniff.LFSMessage)
	}
	if f.compressed() {
		return decompress(content, info.Size(), limit)
	}
	return readWithin(content, info.Size(), limit, maxRead)
}

func decompress(r io.Reader, size int64, limit int) ([]byte, error) {
	most := maxGrowth * min(max(size, leastCompressed), maxRead)
	data, err := readWithin(bzip2.NewReader(r), 0, limit, min(most, maxRead))
	switch {
	case err == nil || errors.Is(err, errors.ErrUnsupported):
		return data, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errs.Of(ErrDamaged, "it does not decompress: the file is cut short")
	}
	return nil, errs.Of(ErrDamaged, "it does not decompress: %w", err)
}

// readWithin reads up to limit bytes, or if that is negative all, of which there may not be more than most.
// A pipe holds more than its size.
func readWithin(r io.Reader, size int64, limit int, most int64) (_ []byte, err error) {
	if limit >= 0 {
		r, size = io.LimitReader(r, int64(limit)), min(size, int64(limit))
	}
	var data bytes.Buffer
	if size <= most {
		data.Grow(int(size) + bytes.MinRead)
		size, err = data.ReadFrom(io.LimitReader(r, most+1))
	}
	if size > most {
		return nil, errs.Unsupported("it holds more than the limit of %d bytes that are read into memory: use an uncompressed SQLite file", most)
	}
	return data.Bytes(), withoutPath(err)
}

// withoutPath drops the name, which callers put first.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// replace renames a complete, synced temp over path, so that a reader or a crash sees the old file or the new.
func replace(path string, temp *os.File, data []byte) error {
	_, err := temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
