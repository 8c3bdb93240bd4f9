package hostmem

import "golang.org/x/sys/unix"

// PreferHugePages asks the system to back memory that has not been touched yet with huge pages, if it could fill one.
// Large tensors then spend much less time on translating addresses.
func PreferHugePages(memory []byte) {
	const hugePage = 2 << 20
	if len(memory) >= hugePage {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // It is only a hint.
	}
}
