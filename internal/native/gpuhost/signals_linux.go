//go:build amd64 || arm64

package gpuhost

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	standardSignals = 32
	onStack         = 0x08000000 // SA_ONSTACK
	ignored         = 1          // SIG_IGN, which follows SIG_DFL
)

// action is the kernel's struct sigaction.
type action struct{ handler, flags, restorer, mask uint64 }

var signals struct {
	sync.Mutex
	// sound holds the latest action of each signal that was seen to run on the alternate stack.
	sound [standardSignals]action
}

// KeepSignals runs a compiler, and then undoes what it did to Go's signal handlers. The vendors' compilers put them
// back without SA_ONSTACK, and the Go runtime dies of a signal that arrives on a goroutine's stack.
func KeepSignals(compile func() error) error {
	mendSignals()
	defer mendSignals()
	return compile()
}

func mendSignals() {
	signals.Lock()
	defer signals.Unlock()
	for signal := 1; signal < standardSignals; signal++ {
		var now action
		sigaction(signal, nil, &now)
		switch sound := &signals.sound[signal]; {
		case now.handler <= ignored:
		case now.flags&onStack != 0:
			*sound = now
		case sound.handler != 0:
			sigaction(signal, sound, nil)
		}
	}
}

// sigaction cannot fail, given a standard signal and an action that the kernel reported for it.
func sigaction(signal int, set, old *action) {
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION,
		uintptr(signal), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), maskSize, 0, 0)
}
