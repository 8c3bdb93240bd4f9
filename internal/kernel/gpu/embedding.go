package gpu

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// Embedding offers the look-up of a table's rows, and its backward pass.
func Embedding(_ driver.Description, p dnndriver.Embedding) []driver.Candidate {
	const (
		worthListing = 128 // indices
		chunk        = 64
		rankLanes    = 8
	)
	vec := packLength(p.DType, p.Width)
	packs := p.Width / vec
	direct := program{
		name: "rows", files: []string{"embedding.cu"}, signature: signature{operands: 3},
		constants: csource.Constants{
			"T": p.DType, "Key": p.Indices, "Index": csource.Index(p.Rows*p.Width, p.Count*p.Width),
			"THREADS": blockSize, "ROWS": p.Rows, "WIDTH": p.Width, "COUNT": p.Count, "VEC": vec,
		},
		launches: []launch{threadEach("look_up", p.Count*packs)},
	}
	if p.Backward {
		direct.name, direct.launches = "scan", []launch{threadEach("scan", p.Rows*packs)}
	}
	if !p.Backward || p.Count <= worthListing || p.Count > math.MaxInt32 {
		return []driver.Candidate{direct.candidate()}
	}

	chunks := p.Count/chunk + 1
	workspace := 4*(chunks*(p.Width+1)+2*p.Rows+3*p.Count) + packBytes
	lists := program{
		name: "lists", files: []string{"embedding.cu", "embedding_lists.cu"}, signature: signature{operands: 3, workspace: true},
		constants: merge(direct.constants, csource.Constants{"CHUNK": chunk, "RANK_LANES": rankLanes, "WORKSPACE": workspace}),
		workspace: workspace,
		launches: []launch{
			threadEach("clear", max(p.Rows, chunks)), threadEach("measure", p.Count), threadEach("reserve", p.Count),
			threadEach("enlist", p.Count), threadEach("order", p.Count*rankLanes),
			threadEach("sum_chunks", chunks*packs), threadEach("sum_rows", p.Rows*packs),
		},
	}
	direct.fallback = true
	return []driver.Candidate{lists.candidate(), direct.candidate()}
}
