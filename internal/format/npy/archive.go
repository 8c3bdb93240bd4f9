package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

// ReadArchiveFile reads a .npz file, compressed or not, and returns each array under the name that numpy.load gives it.
func ReadArchiveFile(path string) (map[string]Array, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errs.Invalid("%s: a .npz archive must be a regular file", path)
	}
	arrays, err := readArchive(file, info.Size())
	return arrays, errs.In(path, err)
}

func readArchive(file io.ReaderAt, size int64) (map[string]Array, error) {
	archive, err := zip.NewReader(file, size)
	// Names such as "/encoder/x" are usual in models, and are never used as paths.
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, notAnArchive(file, err)
	}
	arrays := map[string]Array{}
	for _, member := range archive.File {
		name, ok := strings.CutSuffix(member.Name, ".npy")
		if _, twice := arrays[name]; twice || !ok {
			return nil, errs.Invalid("it holds %q, but must hold only .npy files, each once", member.Name)
		}
		if arrays[name], err = readMember(member, size); err != nil {
			return nil, errs.Invalid("array %q: %w", name, err)
		}
	}
	return arrays, nil
}

func notAnArchive(file io.ReaderAt, cause error) error {
	start := make([]byte, len(sniff.LFSPrefix))
	_, _ = file.ReadAt(start, 0) // What a short file leaves as zeros matches nothing.
	switch {
	case sniff.IsLFSPointer(start):
		return errs.Invalid(sniff.LFSMessage)
	case bytes.HasPrefix(start, []byte(magic)):
		return errs.Invalid("this is one array, not a .npz archive of named ones")
	}
	return errs.Invalid("this is not a .npz archive, or it is cut short: %w", cause)
}

func readMember(member *zip.File, archiveSize int64) (Array, error) {
	r, err := member.Open()
	if err != nil {
		return Array{}, err
	}
	defer func() { _ = r.Close() }()
	// A size that the archive itself could not hold is believed only as the data comes.
	size := int64(-1)
	if member.UncompressedSize64 <= uint64(archiveSize) {
		size = int64(member.UncompressedSize64)
	}
	a, err := Read(r, size)
	if err != nil {
		return Array{}, err
	}
	// The checksum is compared at the end.
	_, err = io.Copy(io.Discard, r)
	return a, err
}
