package gpu

import (
	"cmp"
	"fmt"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// rowNorm is a layer or group normalisation as src/norm.h sees it.
type rowNorm struct {
	dnndriver.Norm
	rowSet
	desc                   driver.Description
	groups, width, repeat  int
	centred, residual, sum bool
	ofImages               bool
	branches               joined.Branches
	// epilogue may be nil. Otherwise the channels are last.
	epilogue *expr.Epilogue
}

// LayerNorm offers layer and RMS normalisation.
func LayerNorm(desc driver.Description, p dnndriver.LayerNorm) []driver.Candidate {
	return ResidualNorm(desc, joined.ResidualNorm{LayerNorm: p})
}

// ResidualNorm offers them with the work of their branches.
func ResidualNorm(desc driver.Description, p joined.ResidualNorm) []driver.Candidate {
	return rowNorm{
		Norm: p.Norm, desc: desc, rowSet: rowsAlong(p.DType, dnndriver.Channels{Outer: p.Rows, Count: p.Count, Inner: 1}),
		groups: 1, width: p.Count, repeat: 1, centred: !p.RMS, residual: p.Residual, sum: p.Sum, branches: p.Branches,
	}.candidates()
}

// GroupNorm offers group and instance normalisation.
func GroupNorm(desc driver.Description, p dnndriver.GroupNorm) []driver.Candidate {
	return groupNorm(desc, p, nil)
}

// JoinedGroupNorm offers that with an epilogue.
func JoinedGroupNorm(desc driver.Description, p joined.GroupNorm) []driver.Candidate {
	return groupNorm(desc, p.GroupNorm, &p.Epilogue)
}

func groupNorm(desc driver.Description, p dnndriver.GroupNorm, epilogue *expr.Epilogue) []driver.Candidate {
	n := rowNorm{Norm: p.Norm, desc: desc, groups: p.Groups, width: p.Channels / p.Groups, repeat: 1, centred: true, ofImages: true, epilogue: epilogue}
	n.rowSet = rowSet{
		dtype: p.DType, rows: p.Batch * p.Groups, count: n.width * p.Positions, inner: p.Groups, run: n.width, vec: packLength(p.DType, n.width),
	}
	if p.Layout == dnndriver.NCHW && p.Positions > 1 {
		n.inner, n.run, n.repeat, n.vec = 1, n.count, p.Positions, packLength(p.DType, p.Positions)
	}
	offers := n.candidates()
	// A team for each group leaves most of the device idle if there are few, and under NHWC reads short runs.
	if n.count < 2048 {
		return offers
	}
	sliced := n.sliced(p.Batch, p.Positions).candidate()
	if n.rows < 2*desc.ComputeUnits || n.inner > 1 {
		return append([]driver.Candidate{sliced}, offers...)
	}
	return append(offers, sliced)
}

// sliced spreads each image over many blocks, at the price of reading it twice.
func (n rowNorm) sliced(batch, positions int) program {
	const blocksEach = 8
	if n.repeat == 1 {
		n.vec = packLength(n.dtype, n.channels())
	}
	parts := max(min(n.desc.ComputeUnits*blocksEach, n.rows*n.count/(n.vec*blockSize*sliceBatch))/(batch*n.columnBlocks()), 1)
	blocks, combiner := batch*parts*n.columnBlocks(), team{blockSize, min(ceilPow2(parts*n.width), blockSize), 1}
	p := program{
		name: "slices", files: []string{"norm_slices.h", "norm_slices_forward.cu"}, signature: signature{operands: 8, workspace: true},
		constants: merge(n.constants(combiner, 0), csource.Constants{
			"EPSILON": float32(n.Epsilon), "STATISTICS": n.Statistics, "POSITIONS": positions, "SLICES": parts, "PARTS": batch * parts,
			"BATCH": sliceBatch, "COLUMN_THREADS": blockSize, "COLUMN_STRIDE": n.columnStride(), "FINISH_STRIDE": finishStride,
		}),
		workspace: n.partialBytes(batch*parts) + 2*n.rows*4,
		launches:  []launch{{"slice_sums", blocks, blockSize}, combiner.launch("combine", n.rows)[0], {"slice_apply", blocks, blockSize}},
	}
	if n.Backward {
		p.files, p.signature = []string{"norm_slices.h", "norm_sums.h", "norm_slices_backward.cu"}, normGradSignature
		if n.Scale || n.Offset {
			p.launches = append(p.launches, n.finish())
		}
		return p
	}
	p.overlaps = true
	return n.ending(p)
}

// ending gives a forward program its epilogue.
func (n rowNorm) ending(p program) program {
	p.epilogue = cmp.Or(n.epilogue, new(expr.Plain()))
	p.signature.operands += len(p.epilogue.Operands)
	return p
}

// sliceBatch is how many packs a thread of a slice reads at once.
const sliceBatch = 4

func (n rowNorm) candidates() []driver.Candidate {
	if !n.Backward {
		return []driver.Candidate{n.forward(n.usualTeam(n.desc)).orInHaste(n.general).candidate()}
	}
	if n.branches.Summed {
		return candidatesOf(n.fused())
	}
	var offers []program
	if n.Scale || n.Offset {
		offers = n.fused()
		if parts := n.columnParts(); len(offers) == 0 && parts > 1 {
			offers = append(offers, n.apart("columns", n.apartTeam(), parts))
		}
	}
	whole := n.apart("whole", n.apartTeam(), 1)
	whole.fallback = len(offers) > 0
	offers = append(offers, whole)
	offers[0].general = n.general
	return candidatesOf(offers)
}

// general is the form for any number of rows, and for a group normalisation also of positions.
func (n rowNorm) general() program {
	t, sizes := n.usualTeam(n.desc), []string{"ROWS"}
	if n.Backward {
		t = n.apartTeam()
	}
	if n.ofImages {
		threads := min(largestBlock(n.desc), 512)
		n.vec, t, sizes = 1, team{threads, threads, 1}, []string{"ROWS", "COUNT", "RUN", "EACH", "REPEAT"}
	}
	var p program
	if n.Backward {
		p = n.apart("columns", t, max(n.desc.ComputeUnits/n.columnBlocks(), 1))
	} else {
		p = n.forward(t)
		p.overlaps, p.constants["OVERLAPS"] = false, false
	}
	if n.ofImages {
		p.constants["CACHED"] = false
	}
	return p.withSizes(sizes...)
}

func (n rowNorm) constants(t team, room int) csource.Constants {
	return merge(n.rowSet.constants(t, room), csource.Constants{
		"P": n.Parameters, "GROUPS": n.groups, "WIDTH": n.width, "CHANNELS": n.channels(), "REPEAT": n.repeat,
		"SCALE": n.Scale, "OFFSET": n.Offset, "CENTRED": n.centred,
		"Added": cmp.Or(n.branches.Added, n.dtype), "Result": cmp.Or(n.branches.Result, n.dtype),
		"CARRIED": n.branches.Carried, "COPIED": n.branches.Copied, "SUMMED": n.branches.Summed,
	})
}

func (n rowNorm) forward(t team) program {
	inputs := 1
	if n.residual {
		inputs++
	}
	launches := t.launch("normalize", n.rows)
	overlaps := launches[0].blocks <= 2*n.desc.ComputeUnits
	return n.ending(program{
		name: "rows", files: []string{"rows.h", "norm.h", "norm_forward.cu"}, signature: signature{operands: 8},
		constants: merge(n.constants(t, t.roomBeside(inputs)), csource.Constants{
			"EPSILON": float32(n.Epsilon), "STATISTICS": n.Statistics, "RESIDUAL": n.residual, "SUM": n.sum, "OVERLAPS": overlaps,
		}),
		launches: launches, overlaps: overlaps,
	})
}

// fused offers backward passes that read each row once, where a lane has room for its columns' sums.
func (n rowNorm) fused() (offers []program) {
	if n.groups > 1 || n.width < n.count {
		return nil
	}
	var last team
	// Each is a number of elements, and the threads on a multiprocessor that then have the registers for them.
	for _, size := range []struct{ room, resident int }{{16, 512}, {32, 256}} {
		t := n.team(size.room/max(n.vec, 2), min(size.resident, largestBlock(n.desc)))
		if !n.fits(t, size.room) || t == last {
			continue
		}
		last = t
		resident := size.resident / t.threads
		parts := min(max(n.desc.ComputeUnits, 1)*resident, ceilDiv(n.rows, t.threads/t.lanes))
		p := n.backward(fmt.Sprint("fused", size.room), t, size.room, parts, launch{"norm_rows", parts, t.threads})
		p.constants["FUSED"], p.constants["RESIDENT"] = true, resident
		offers = append(offers, p)
	}
	return offers
}

func (n rowNorm) apartTeam() team { return n.team(max(2, 8/n.vec), min(largestBlock(n.desc), 512)) }

// apart sums the parameters' gradients in a second pass over the inputs.
func (n rowNorm) apart(name string, t team, parts int) program {
	launches := t.launch("norm_rows", n.rows)
	if n.Scale || n.Offset {
		launches = append(launches, launch{"norm_columns", parts * n.columnBlocks(), blockSize})
	}
	return n.backward(name, t, 16, parts, launches...)
}

// columnStride is how many teams of norm_columns share a block, reading side by side.
func (n rowNorm) columnStride() int {
	if n.repeat > 1 {
		return 1
	}
	return min(ceilPow2(n.channels()/n.vec), 128/(n.vec*n.dtype.Size()), 32)
}

func (n rowNorm) columnBlocks() int {
	if n.repeat > 1 {
		return n.channels()
	}
	return ceilDiv(n.channels()/n.vec, n.columnStride())
}

// columnParts fills the device, as long as each thread has a few packs to read.
func (n rowNorm) columnParts() int {
	const blocksEach, packsEach = 8, 4
	blocks := min(n.desc.ComputeUnits*blocksEach, n.rows*n.count/(n.vec*blockSize*packsEach))
	return max(blocks/n.columnBlocks(), 1)
}

var normGradSignature = signature{operands: 11, workspace: true}

func (n rowNorm) backward(name string, t team, room, parts int, launches ...launch) program {
	p := program{
		name: name, files: []string{"rows.h", "norm.h", "norm_sums.h", "norm_backward.cu"}, signature: normGradSignature,
		constants: merge(n.constants(t, room), csource.Constants{
			"FUSED": false, "RESIDENT": 1, "PARTS": parts,
			"COLUMN_THREADS": blockSize, "COLUMN_STRIDE": n.columnStride(), "FINISH_STRIDE": finishStride,
		}),
		launches: launches,
	}
	if parts > 1 {
		p.workspace, p.launches = n.partialBytes(parts), append(p.launches, n.finish())
	}
	return p
}

// finishStride is how many channels a block of norm_finish takes.
const finishStride = 8

func (n rowNorm) finish() launch {
	return launch{"norm_finish", ceilDiv(n.channels(), finishStride), blockSize}
}

// partialBytes is the room for the sums for each channel of some parts.
func (n rowNorm) partialBytes(parts int) int {
	sets := 2
	if n.branches.Summed {
		sets++
	}
	return parts * sets * n.channels() * 4
}

func (n rowNorm) channels() int { return n.groups * n.width }
