package expr

import "github.com/streamexec/streamexec/internal/kernel/csource"

const (
	sortThreads = 256
	// A block sorts from leastSpan to mostSpan items in shared memory.
	leastSpan, mostSpan = 2 * sortThreads, 2048
)

// sorting finds the first keep items of each of some lines, with sort.h. Blocks sort tiles, and then each launch merges
// pairs of runs, from one half of the workspace to the other.
type sorting struct {
	launches  []Launch
	workspace int
	constants csource.Constants
}

// sortSizes are the constants of a sorting that may come with the launch.
var sortSizes = []string{"LINES", "ITEMS", "KEEP", "TILE"}

// newSorting leaves the first reserved bytes of the workspace alone. A general one has the same source at any length.
func newSorting(lines, length, keep int, wideKeys, general bool, reserved int) sorting {
	tile, itemBytes := min(ceilPow2(length), mostSpan), pick(wideKeys, 16, 8)
	span, runs, width := pick(general, mostSpan, max(tile, leastSpan)), ceilDiv(length, tile), min(keep, tile)
	s := sorting{constants: csource.Constants{
		"Key": csource.Type(pick(wideKeys, "u64", "u32")), "THREADS": sortThreads,
		"LINES": lines, "ITEMS": length, "KEEP": keep, "TILE": tile, "SPAN": span,
	}}
	half := 0
	for r, w := runs, width; r > 1; r, w = ceilDiv(r, 2), min(keep, 2*w) {
		half = max(half, lines*r*w*itemBytes)
	}
	// The functions always take a workspace.
	s.workspace = max(reserved+2*half, itemBytes)
	from, to := uint64(reserved), uint64(reserved+half)
	s.launches = []Launch{launch("sort_tiles", ceilDiv(lines*runs*tile, span), sortThreads, from)}
	if general {
		s.launches = append(s.launches, launch("merge_runs", 0, sortThreads, from, to, 0, 0))
	}
	for ; runs > 1; runs, width, from, to = ceilDiv(runs, 2), min(keep, 2*width), to, from {
		blocks := ceilDiv(lines*runs*width, sortThreads)
		s.launches = append(s.launches, launch("merge_runs", blocks, sortThreads, from, to, uint64(runs), uint64(width)))
	}
	return s
}
