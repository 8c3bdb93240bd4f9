package vector

// Go runs on no arm64 processor without NEON.
func processorSets() []*kernels { return []*kernels{newSet("neon", useNEON)} }
