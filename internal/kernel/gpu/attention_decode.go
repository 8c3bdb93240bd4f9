package gpu

import (
	"context"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// decoding is attention for a few rows, for src/attention_mma_decode.cu.
type decoding struct {
	tiledAttention
	warps, step, stages, splits int
}

// largestCluster is the most blocks that every card with clusters launches together.
const largestCluster = 8

// decoders offers the kernel where each head of keys has few rows.
func (a tiledAttention) decoders() []driver.Candidate {
	const mostRows, stageBytes, mostStages = 2 * side, 8 << 10, 3
	if !a.merges() || a.rows() > mostRows {
		return nil
	}
	d := decoding{tiledAttention: a, warps: attentionWarps, step: 2 * side, stages: 1}
	if d.stage() > stageBytes {
		d.step = side
	}
	d.splits = d.bestSplits()
	deep := d
	for a.async && deep.stages < mostStages && deep.shared()+d.warps*d.stage() <= a.desc.SharedMemory {
		deep.stages++
	}
	if d.splits*d.warps*d.step < a.Keys {
		d = deep
	}
	if d.shared() > a.desc.SharedMemory {
		return nil
	}
	c := d.candidate()
	exact := c.Build
	c.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		switch deep.anyLength = true; {
		case !haste.On(ctx), a.Queries > 1 && a.shared(a.walks()[0]) > a.desc.SharedMemory:
			return exact(ctx, load)
		case a.Queries > 1: // This kernel's source depends on how many.
			return a.candidate(a.walks()[0], 1).Build(ctx, load)
		}
		return deep.candidate().Build(haste.AnySize(ctx), load)
	}
	return []driver.Candidate{c}
}

func (d decoding) tiles() int { return d.pairs() * ceilDiv(d.rows(), side) }

func (d decoding) height() int { return min(ceilPow2(d.rows()), side) }

func (d decoding) cluster() int {
	if d.clusters {
		return largestCluster
	}
	return 1
}

// stage is the size in bytes of a step's keys and values.
func (d decoding) stage() int { return d.step * d.rowBytes() }

func (d decoding) shared() int {
	const inbox = 16 // a counter, and its padding
	own, received := max(d.stages*d.stage(), d.height()*d.partial()), (d.height()+d.cluster()-1)*d.partial()
	return side*d.padded(d.KeySize) + d.warps*own + received + inbox
}

// bestSplits returns how many blocks should share the keys of a row: enough to fill the device, and to keep a long
// sequence among short ones from ending long after them.
func (d decoding) bestSplits() int {
	const (
		mostSplits = 64
		// longShare is the bytes that one block reads in about the time that a second launch takes.
		longShare = 128 << 10
	)
	// Blocks that take one step are small, and several fit a unit. Larger ones do best alone on theirs.
	steps, filling := ceilDiv(d.Keys, d.warps*d.step), d.desc.ComputeUnits/d.tiles()
	if several := residentTiles * d.desc.ComputeUnits / d.tiles(); !d.async || steps <= min(several, largestCluster) {
		filling = several
	}
	evening := min(d.Keys*d.rowBytes()/(8*longShare), 16*d.desc.ComputeUnits/d.tiles(), largestCluster)
	splits := min(max(filling, evening, 1), steps, mostSplits)
	if d.clusters && d.Keys*d.rowBytes() <= largestCluster*longShare {
		return min(splits, largestCluster)
	}
	return splits
}

func (d decoding) candidate() driver.Candidate {
	prog := d.program("mma-decode", d.constantsFor(walk{side, d.step}, d.warps, d.shared()))
	prog.files = append(prog.files, "attention_mma_softmax.h", "attention_mma_decode.cu")
	prog.constants["HEIGHT"], prog.constants["STAGES"], prog.constants["CLUSTER"] = d.height(), d.stages, d.cluster()
	// A cluster's merge is much of the kernel's time, and is shorter for a known count.
	if prog.constants["SPLITS"] = 0; d.splits == d.cluster() && d.clusters && !d.anyLength {
		prog.constants["SPLITS"] = d.splits
	}
	decode := prog.sized(launch{"mma_decode", d.tiles() * d.splits, d.warps * d.lanes}, d.shared(), d.sizes(d.splits)...)
	decode.Options.Programmatic = true
	if d.splits > d.cluster() {
		return d.merging(prog, decode, d.splits)
	}
	if d.splits > 1 {
		decode.Options.Cluster = driver.Dim3{X: d.splits}
	}
	return prog.candidateOf([]launcher.Launch{decode})
}
