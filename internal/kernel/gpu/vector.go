package gpu

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Vector offers routines on vectors. Only one candidate is not a fallback, so that no timing decides the order of a sum.
func Vector(_ driver.Description, p blasdriver.Vector) []driver.Candidate {
	const (
		packsEach  = 8 // for each thread of a reduction, until it has the most blocks
		mostBlocks = 1024
		stateSize  = 24 // the largest of src/vector_reduce.cu
	)
	vec := 1
	if p.IncX == 1 && p.IncY == 1 {
		vec = packBytes / p.DType.Size()
	}
	packs := ceilDiv(p.N, vec)
	constants := csource.Constants{
		"T": p.DType, "Index": csource.Index(p.N*p.IncX, p.N*p.IncY), "THREADS": blockSize,
		"N": p.N, "VEC": vec, "INC_X": p.IncX, "INC_Y": p.IncY,
	}
	if p.Result() == 0 {
		constants["AXPY"] = p.Routine == blasdriver.Axpy
		return []driver.Candidate{program{
			name: "update", files: []string{"numbers.h", "vector.h", "vector_update.cu"}, constants: constants,
			signature: signature{operands: 2, scalars: 2, double: doublePrecision(p.DType)},
			launches:  []launch{{"update", ceilDiv(packs, blockSize), blockSize}},
		}.candidate()}
	}
	reduction := func(name string, blocks int) program {
		return program{
			name: name, files: []string{"numbers.h", "vector.h", "vector_reduce.cu"}, signature: signature{operands: 3, workspace: true},
			constants: merge(constants, csource.Constants{
				"Result": p.Result(), "BLOCKS": blocks, "CONJUGATE": p.Routine == blasdriver.Dotc, "NORM": p.Routine == blasdriver.Nrm2,
				"DOT": p.Routine == blasdriver.Dot || p.Routine == blasdriver.Dotc, "SEARCH": p.Routine == blasdriver.Iamax,
			}),
			launches: []launch{{"reduce", blocks, blockSize}},
		}
	}
	single, blocks := reduction("block", 1), min(ceilDiv(packs, packsEach*blockSize), mostBlocks)
	if blocks <= 1 {
		return []driver.Candidate{single.candidate()}
	}
	grid := reduction("grid", blocks)
	grid.workspace, grid.launches = blocks*stateSize, append(grid.launches, launch{"reduce_blocks", 1, blockSize})
	single.fallback = true
	return []driver.Candidate{grid.candidate(), single.candidate()}
}
