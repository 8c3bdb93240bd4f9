// Package sniff recognises what a file is meant to be, and what editors and version control have made of it.
package sniff

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"strings"
	"unicode/utf16"
)

// HasKernelSuffix reports whether a path is named as a kernel database is.
func HasKernelSuffix(path string) bool {
	suffix := strings.ToLower(filepath.Ext(path))
	return suffix == ".kdb" || suffix == ".ukdb"
}

// LFSPrefix begins every Git LFS pointer.
const LFSPrefix = "version https://git-lfs."

// LFSMessage is the error's text for a file that is one.
const LFSMessage = "this is a Git LFS pointer, not the file that it stands for: run git lfs pull"

// IsLFSPointer reports whether a file's start is that of a Git LFS pointer.
func IsLFSPointer(start []byte) bool { return bytes.HasPrefix(start, []byte(LFSPrefix)) }

// UTF8 decodes UTF-16 and drops a byte-order mark. The text must begin with such a mark or with ASCII, so that a zero
// among the first two bytes means UTF-16 as well.
func UTF8(data []byte) []byte {
	var order binary.ByteOrder
	switch {
	case len(data) < 2:
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		order = binary.BigEndian
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		order = binary.LittleEndian
	}
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}
