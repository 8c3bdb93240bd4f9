//go:build !linux || !(amd64 || arm64)

package gpuhost

// KeepSignals runs a compiler. The vendors ship none for this system that disturbs signal handlers.
func KeepSignals(compile func() error) error { return compile() }
