package gpu

import (
	"math"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// Excite offers squeeze-and-excite. A source must be one that src/conv_depthwise.cu suits, which then sums its results.
func Excite(desc driver.Description, p joined.Excite) (candidates []driver.Candidate) {
	const mostChannels, mostHidden = 4096, 1024 // for shared memory and registers
	if p.Channels > mostChannels || p.Hidden > mostHidden || p.Images*p.Pixels > math.MaxInt32/p.Channels {
		return nil
	}
	for _, e := range excites(desc, p) {
		if max(e.blocks(), e.Images*e.Hidden) > gridWidth {
			continue
		}
		if p.Source == nil {
			candidates = append(candidates, e.candidate(nil))
			continue
		}
		for _, d := range layerConv(*p.Source).depthwise(desc) {
			candidates = append(candidates, e.candidate(&d))
		}
	}
	return candidates
}

// excite is a configuration of src/excite.cu.
type excite struct {
	joined.Excite
	threads, slab, parts int
	apart                bool
}

// heldBytes is the most weights of one layer that a thread keeps in registers.
const heldBytes = 256

func excites(desc driver.Description, p joined.Excite) []excite {
	const team, fewWeights = 32, 32
	e, vec := excite{Excite: p, threads: 2 * blockSize}, packLength(p.DType, p.Channels)
	rowBytes := ceilDiv(p.Channels/vec, team) * max(vec*p.DType.Size(), 4)
	held := ceilDiv(p.Hidden, e.threads/team) * rowBytes
	switch {
	case held <= fewWeights:
		return []excite{e.divided(desc, 2)}
	case held <= heldBytes:
		e = e.divided(desc, 1)
		apart := excite{Excite: p, threads: blockSize, apart: true}
		return []excite{e, apart.divided(desc, 2)}
	}
	return []excite{excite{Excite: p, threads: blockSize, apart: true}.divided(desc, 2)}
}

// divided gives each compute unit up to so many blocks. Narrow slabs spare them weights, so long as they fill lines of the cache.
func (e excite) divided(desc driver.Description, resident int) excite {
	const line = 128
	vec, blocks := packLength(e.DType, e.Channels), max(resident*desc.ComputeUnits/e.Images, 1)
	for slab := e.Channels; slab > 0; slab -= vec {
		if e.Channels%slab != 0 || slab > e.threads*vec || slab > vec && slab*e.Hidden*e.DType.Size() > e.threads*heldBytes/2 {
			continue
		}
		if e.slab == 0 || e.Channels/slab <= blocks && slab*e.DType.Size() >= 2*line {
			e.slab = slab
		}
	}
	e.parts = max(min(blocks/(e.Channels/e.slab), ceilDiv(e.Pixels, e.threads/(e.slab/vec))), 1)
	return e
}

func (e excite) blocks() int { return e.Images * e.Channels / e.slab * e.parts }

// lanesFor returns the largest team of at most 32 that leaves threads for so many jobs, and has work for each of its lanes.
func (e excite) lanesFor(jobs, work int) int {
	lanes := 1
	for 2*lanes <= min(work, 32, e.threads/jobs) {
		lanes *= 2
	}
	return lanes
}

func (e excite) candidate(source *depthwise) driver.Candidate {
	const x, y, weights, operands = 0, 4, 5, 9
	blocks, sums, images := e.blocks(), e.parts, x
	p := program{
		name: "excite", files: []string{"sum_teams.h", "excite.cu"}, overlaps: true,
		epilogue: &e.Epilogue, layers: map[string]expr.Epilogue{"Reduce": e.Reduce.Epilogue, "Expand": e.Expand.Epilogue},
	}
	if source == nil {
		p.launches = append(p.launches, launch{"squeeze", blocks, e.threads})
	} else {
		source.summed, sums, images = true, source.parts(), y
	}
	if e.apart {
		p.name, p.launches = "excite-apart", append(p.launches, launch{"reduce", e.Images * ceilDiv(e.Hidden, e.threads/32), e.threads})
	}
	p.launches, p.workspace = append(p.launches, launch{"excite", blocks, e.threads}), 4*e.Images*(sums*e.Channels+e.Hidden)
	p.constants = csource.Constants{
		"T": e.DType, "Index": csource.Index(), "IMAGES": e.Images, "PIXELS": e.Pixels, "CHANNELS": e.Channels, "HIDDEN": e.Hidden,
		"THREADS": e.threads, "VEC": packLength(e.DType, e.Channels), "SLAB": e.slab, "PARTS": e.parts, "SUMS": sums,
		"APART": e.apart, "REDUCE_BIAS": e.Reduce.Bias, "EXPAND_BIAS": e.Expand.Bias,
		"MEAN_LANES": e.lanesFor(e.Channels, sums), "EXPAND_LANES": e.lanesFor(e.slab, e.Hidden/packLength(e.DType, e.Hidden)),
	}
	params := []launcher.Param{{At: images}, {At: y}}
	all := launcher.First(operands+len(e.Epilogue.Operands), launcher.Operand)
	params = append(append(append(params, all[weights:operands]...), launcher.Param{Kind: launcher.Workspace}), all[operands:]...)
	if source == nil {
		return p.candidateTaking(params)
	}
	both := source.program().candidate()
	both.Name, both.Build = both.Name+"+"+p.name, launcher.InTurn(both.Build, p.candidateTaking(params).Build)
	return both
}
