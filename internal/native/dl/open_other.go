//go:build !linux

package dl

import "os"

// The libraries are known only by their Linux names, so other systems have none of them.

func open(string) (uintptr, error)   { return 0, os.ErrNotExist }
func lookUp(uintptr, string) uintptr { return 0 }
func location(uintptr) string        { return "" }
