package gpu

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// CrossEntropy offers softmax cross-entropy.
func CrossEntropy(desc driver.Description, p dnndriver.CrossEntropy) []driver.Candidate {
	r := rowsAlong(p.DType, p.Channels)
	common := lossConstants(p)
	if p.Backward {
		general := func() program { return crossEntropyGrad(r, r.count, common).withSizes("LENGTH", "INNER") }
		return []driver.Candidate{crossEntropyGrad(r, r.rows*r.count, common).orInHaste(general).candidate()}
	}
	// Nothing is kept in registers, so long rows need no large blocks.
	batch := max(4, 16/r.vec)
	threads := largestBlock(desc)
	teamFor := func(r rowSet) team { return r.team(batch, min(threads, 512)) }
	forward := func(name string, t team, parts int) program {
		prog := program{
			name: name, files: []string{"rows.h", "crossentropy.h", "crossentropy_rows.h", "crossentropy_forward.cu"},
			signature: signature{operands: 6, workspace: true},
			constants: merge(r.constants(t, 0), common, csource.Constants{
				"BATCH": min(batch, ceilDiv(r.count/r.vec, t.lanes)), "PARTS": parts, "TALLY_THREADS": threads,
			}),
			launches: t.launch("cross_entropy", r.rows),
		}
		if p.Reduction != dnndriver.EachLoss {
			prog.launches = append(prog.launches, launch{"tally", parts, threads})
		}
		if parts > 1 {
			prog.launches, prog.workspace = append(prog.launches, launch{"finish", 1, threads}), 2*parts*4
		}
		return prog
	}
	offers := []program{forward("rows", teamFor(r), 1)}
	if p.Reduction != dnndriver.EachLoss && r.rows > 4*threads {
		offers[0].fallback = true
		offers = slices.Insert(offers, 0, forward("parts", teamFor(r), min(ceilDiv(r.rows, threads), threads)))
	}
	offers[0].general = func() program {
		const manyPositions = 32
		large := r
		if r.inner > 1 {
			large.inner = manyPositions
		}
		return forward("rows", teamFor(large), 1).withSizes("ROWS", "INNER")
	}
	return candidatesOf(offers)
}

func lossConstants(p dnndriver.CrossEntropy) csource.Constants {
	return csource.Constants{
		"Label": p.Labels, "WEIGHTS": p.Weights, "IGNORE": p.Ignore, "IGNORED_LABEL": p.IgnoredLabel,
		"REDUCE": p.Reduction != dnndriver.EachLoss, "MEAN": p.Reduction == dnndriver.MeanLoss,
	}
}

// LossAndGradient offers both passes of a cross-entropy at once. More samples in progress hide more of the arithmetic,
// but fewer have more room each in shared memory.
func LossAndGradient(desc driver.Description, p joined.LossAndGradient) (offers []driver.Candidate) {
	const fewestPacks, fewestThreads, mostThreads = 8, 64, 512
	r := rowsAlong(p.DType, p.Channels)
	threads := min(max(ceilPow2(ceilDiv(r.count/r.vec, fewestPacks)), fewestThreads), mostThreads, largestBlock(desc))
	t := team{threads, threads, 1}
	each, turn, reductions := ceilDiv(r.count/r.vec, threads), threads*r.vec*r.dtype.Size(), 3*threads*4
	for _, way := range []struct{ resident, batch int }{{2, 4}, {3, 2}} {
		kept := min(max(desc.SharedMemory/way.resident-reductions, 0)/turn, each)
		prog := program{
			name: fmt.Sprint("rows", way.resident), signature: signature{operands: 8, workspace: true}, shared: kept * turn,
			files: []string{"rows.h", "crossentropy.h", "crossentropy_rows.h", "crossentropy_both.cu"},
			constants: merge(r.constants(t, 0), lossConstants(p.CrossEntropy), csource.Constants{
				"BATCH": min(way.batch, each), "KEPT": kept, "RESIDENT": way.resident,
			}),
		}
		if p.Reduction == dnndriver.MeanLoss {
			prog.launches = t.launch("weigh", 1)
		}
		prog.launches = append(prog.launches, t.launch("loss_and_gradient", r.rows)...)
		if p.Reduction != dnndriver.EachLoss {
			prog.launches, prog.workspace = append(prog.launches, t.launch("total", 1)...), 4*r.rows
		}
		offers = append(offers, prog.candidate())
	}
	return offers
}

// crossEntropyGrad takes packs that divide run, which divides the logits' length.
func crossEntropyGrad(r rowSet, run int, common csource.Constants) program {
	length, vec := r.rows*r.count, packLength(r.dtype, run)
	return program{
		name: "flat", files: []string{"crossentropy.h", "crossentropy_backward.cu"}, signature: signature{operands: 7},
		constants: merge(common, csource.Constants{
			"T": r.dtype, "Index": csource.Index(length), "THREADS": blockSize, "LENGTH": length, "COUNT": r.count, "INNER": r.inner, "VEC": vec,
		}),
		launches: []launch{threadEach("cross_entropy_grad", length/vec)},
	}
}

// threadEach launches a thread for each job, and at least one block.
func threadEach(kernel string, jobs int) launch {
	return launch{kernel, max(ceilDiv(jobs, blockSize), 1), blockSize}
}
