//go:build !unix

package cache

// checkPrivate has nothing to go on where permissions are not in a file's mode.
func checkPrivate(string) error { return nil }
