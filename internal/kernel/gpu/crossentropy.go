package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// CrossEntropy offers softmax cross-entropy.
func CrossEntropy(desc driver.Description, p dnndriver.CrossEntropy) []driver.Candidate {
	r := rowsAlong(p.DType, p.Channels)
	common := csource.Constants{
		"Label": p.Labels, "WEIGHTS": p.Weights, "IGNORE": p.Ignore, "IGNORED_LABEL": p.IgnoredLabel,
		"REDUCE": p.Reduction != dnndriver.EachLoss, "MEAN": p.Reduction == dnndriver.MeanLoss,
	}
	if p.Backward {
		return []driver.Candidate{crossEntropyGrad(r, common).candidate()}
	}
	// Nothing is kept in registers, so long rows need no large blocks.
	batch := max(4, 16/r.vec)
	t, threads := r.team(batch, min(largestBlock(desc), 512)), largestBlock(desc)
	forward := func(name string, parts int) program {
		prog := program{
			name: name, files: []string{"rows.h", "crossentropy.h", "crossentropy_forward.cu"}, signature: signature{operands: 6, workspace: true},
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
