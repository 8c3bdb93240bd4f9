//go:build unix

package host

import (
	"golang.org/x/sys/unix"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

func mapMemory(size int) (driver.Ptr, error) {
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	address := driver.Ptr(uintptr(p))
	hostmem.PreferHugePages(hostmem.Slice[byte](address, size))
	return address, err
}

func unmapMemory(p driver.Ptr, size int) error {
	return unix.MunmapPtr(hostmem.Pointer(p), uintptr(size))
}
