package vector

import "golang.org/x/sys/cpu"

// Go runs on no arm64 processor without NEON.
func processorSets() []*kernels {
	return []*kernels{newSet("neon", useNEON, withByteProducts(cpu.ARM64.HasASIMDDP))}
}
