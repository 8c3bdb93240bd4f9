//go:build unix

package testenv

import (
	"syscall"
	"time"
)

// ProcessorTime returns what this process has used so far.
func ProcessorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // Only wrong arguments fail.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
