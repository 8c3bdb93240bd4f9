package expr

import (
	"fmt"

	"github.com/streamexec/streamexec/internal/kernel/csource"
)

const (
	teamThreads = 256
	// enoughBlocks keeps the memory of the largest GPUs busy.
	enoughBlocks = 1024
)

// teams shares jobs, each a line of steps, among threads. A job has lanes threads that are stride apart, so that
// stride neighbouring jobs are read together. If that makes too few blocks, each line is cut in slices of span steps.
type teams struct {
	lanes, stride int
	// blocks are those of one slice.
	blocks, slices, span int
}

// newTeams gives each lane repeats steps at a time, and makes at most wantBlocks blocks by slicing.
func newTeams(jobs, steps, repeats, stride, wantBlocks int) teams {
	t := teams{stride: min(stride, ceilPow2(jobs))}
	t.lanes = min(teamThreads/t.stride, ceilPow2(ceilDiv(steps, repeats)))
	if t.stride > 1 {
		// Neighbouring jobs already make whole accesses, so further lanes would only add the work of merging them.
		t.lanes = min(t.lanes, ceilPow2(ceilDiv(enoughBlocks*teamThreads, jobs)))
	}
	t.blocks = ceilDiv(jobs, teamThreads/t.lanes)
	// A second launch costs as much as this many turns.
	const fewTurns = 8
	turns := ceilDiv(steps, t.lanes*repeats)
	t.span = ceilDiv(turns, pick(turns > fewTurns, max(wantBlocks/t.blocks, 1), 1)) * t.lanes * repeats
	t.slices = ceilDiv(steps, t.span)
	return t
}

func (t teams) String() string { return fmt.Sprintf("%dx%dx%d", t.stride, t.lanes, t.slices) }

// constants returns those of team.h.
func (t teams) constants() csource.Constants {
	return csource.Constants{
		"THREADS": teamThreads, "LANES": t.lanes, "STRIDE": t.stride, "BLOCKS": t.blocks, "SLICES": t.slices, "SPAN": t.span,
		"FIRST_BLOCK": 0,
	}
}
