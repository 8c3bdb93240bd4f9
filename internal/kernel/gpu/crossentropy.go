package gpu

import (
	"fmt"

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
		return []driver.Candidate{crossEntropyGrad(r, common).candidate()}
	}
	// Nothing is kept in registers, so long rows need no large blocks.
	batch := max(4, 16/r.vec)
	t, threads := r.team(batch, min(largestBlock(desc), 512)), largestBlock(desc)
	forward := func(name string, parts int) program {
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
	whole := forward("rows", 1)
	if p.Reduction == dnndriver.EachLoss || r.rows <= 4*threads {
		return []driver.Candidate{whole.candidate()}
	}
	whole.fallback = true
	return []driver.Candidate{forward("parts", min(ceilDiv(r.rows, threads), threads)).candidate(), whole.candidate()}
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
	const batch, fewestThreads = 4, 128
	r := rowsAlong(p.DType, p.Channels)
	most := min(max(ceilPow2(ceilDiv(r.count/r.vec, batch)), fewestThreads), largestBlock(desc))
	for _, way := range []struct{ threads, resident, batch int }{{most / 2, 2, 4}, {most / 2, 3, 2}, {most, 2, 2}, {most / 4, 4, 4}, {most / 4, 3, 4}, {most / 4, 2, 8}, {most / 8, 4, 8}, {most / 4, 6, 2}} {
		t := team{way.threads, way.threads, 1}
		each, turn := ceilDiv(r.count/r.vec, t.lanes), t.threads*r.vec*r.dtype.Size()
		// A block's reductions take some too.
		kept := min(max(desc.SharedMemory/way.resident-3*t.threads*4, 0)/turn, each)
		prog := program{
			name: fmt.Sprintf("rows%dx%d", way.threads, way.resident), signature: signature{operands: 8, workspace: true}, shared: kept * turn,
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
		if offers = append(offers, prog.candidate()); most < largestBlock(desc) {
			break
		}
	}
	return offers
}

func crossEntropyGrad(r rowSet, common csource.Constants) program {
	length := r.rows * r.count
	vec := packLength(r.dtype, length)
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
