//go:build unix

package mapped

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func mapFile(file *os.File, size int) ([]byte, error) {
	start, err := unix.MmapPtr(int(file.Fd()), 0, nil, uintptr(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(start), size), nil
}

// evict is only advice, so its failure changes nothing that is read.
func evict(pages []byte) { _ = unix.Madvise(pages, unix.MADV_DONTNEED) }

// retire puts addresses that cannot be read, and that take no memory, in a region's place.
func retire(region []byte) error {
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANON
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(unsafe.SliceData(region)), uintptr(len(region)), unix.PROT_NONE, flags)
	return err
}
