//go:build !linux

package stress

import "context"

func signalThreads(context.Context) int { return 0 }

func resident() int { return 0 }
