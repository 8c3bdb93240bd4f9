//go:build !amd64 && !arm64

package vector

func processorSets() []*kernels { return nil }
