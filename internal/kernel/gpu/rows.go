package gpu

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// rowSet is a tensor as src/rows.h sees it: rows of count elements, of which inner interleave their runs.
type rowSet struct {
	dtype                   executor.DType
	rows, count, inner, run int
	// vec is the length of a pack, which divides a run.
	vec int
}

// rowsAlong views the middle axis as rows.
func rowsAlong(t executor.DType, c dnndriver.Channels) rowSet {
	r := rowSet{dtype: t, rows: c.Outer * c.Inner, count: c.Count, inner: c.Inner, run: 1, vec: 1}
	if c.Inner == 1 {
		r.run, r.vec = c.Count, packLength(t, c.Count)
	}
	return r
}

// team gives each lane about the usual number of packs, until the team fills a block of the most threads.
func (r rowSet) team(usual, mostThreads int) team {
	const line = 128 // A team reads this many adjacent bytes at once, where the rows have them.
	packs, stride := r.count/r.vec, 1
	if r.inner > 1 {
		stride = min(ceilPow2(r.inner), max(32/ceilPow2(r.run), 1))
	}
	fewest := min(ceilPow2(packs), max(line/(stride*r.vec*r.dtype.Size()), 1))
	lanes := min(max(ceilPow2(ceilDiv(packs, usual)), fewest), mostThreads/stride)
	return team{max(lanes*stride, blockSize), lanes, stride}
}

// usualTeam suits a kernel that holds one operand in registers.
func (r rowSet) usualTeam(desc driver.Description) team {
	return r.team(max(4, 16/r.vec), largestBlock(desc))
}

func largestBlock(desc driver.Description) int {
	return min(cmp.Or(desc.MaxThreadsPerBlock, blockSize), 1024)
}

// fits reports whether each lane of a team can keep its share of a row, given room for some elements.
func (r rowSet) fits(t team, room int) bool {
	return ceilDiv(r.count/r.vec, t.lanes)*max(r.vec, 2) <= room
}

func (r rowSet) constants(t team, room int) csource.Constants {
	return merge(t.constants(), csource.Constants{
		"T": r.dtype, "Index": csource.Index(r.rows * r.count), "ROWS": r.rows, "COUNT": r.count, "INNER": r.inner, "RUN": r.run,
		"VEC": r.vec, "EACH": ceilDiv(r.count/r.vec, t.lanes), "CACHED": r.fits(t, room),
	})
}

// roomBeside returns how many elements of each of some operands a lane can keep. The largest block has 64 registers
// for each thread.
func (t team) roomBeside(operands int) int {
	if t.threads > 512 {
		return 32 / operands
	}
	return 32
}
