//go:build !unix

package testenv

import "time"

// ProcessorTime is not measured here.
func ProcessorTime() time.Duration { return 0 }
