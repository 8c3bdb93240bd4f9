package stress

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// signalThreads interrupts each of the process's threads again and again until ctx ends, and returns how often.
// A signal for the whole process would mostly go to its first thread, and seldom to one inside a vendor's code.
func signalThreads(ctx context.Context) (sent int) {
	// It is ignored by default, so one that arrives late does no harm.
	const harmless = unix.SIGWINCH
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, harmless)
	defer signal.Stop(handled)
	repeat(ctx, func() {
		threads, _ := os.ReadDir("/proc/self/task") // Without it, the count shows that none was sent.
		for _, thread := range threads {
			if id, err := strconv.Atoi(thread.Name()); err == nil && unix.Tgkill(os.Getpid(), id, harmless) == nil {
				sent++
			}
		}
	})
	return sent
}

func resident() int {
	// The race detector's records only grow.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 0
	}
	var size, pages int
	if text, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(text), &size, &pages) // 0 stands for unknown.
	}
	return pages * os.Getpagesize()
}
