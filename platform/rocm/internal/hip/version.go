package hip

import "sync"

// DropsPartialGroups reports whether a replay may leave out the last group of a launch that counts threads and not
// groups, as MIOpen's do, when that group is not full. ROCm 7.0.2 mended it, but the runtime's version does not say
// which release of 7.0 it is from.
var DropsPartialGroups = sync.OnceValue(func() bool {
	const firstMended = 7*10_000_000 + 1*100_000
	var version int32
	return RuntimeGetVersion(&version) != nil || version < firstMended
})
