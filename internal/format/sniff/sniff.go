// Package sniff recognises what a file is meant to be, and what editors and version control have made of it.
package sniff

import (
	"bytes"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// UTF8 decodes UTF-16 and drops a byte-order mark. Stored caches may be UTF-16 with no mark, which shows as a zero
// in their first character.
func UTF8(data []byte) []byte {
	unmarked := encoding.Nop
	switch bytes.IndexByte(data[:min(len(data), 2)], 0) {
	case 0:
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case 1:
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked.NewDecoder()), data) // Bad input becomes U+FFFD.
	return text
}
