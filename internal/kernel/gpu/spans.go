package gpu

import (
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// Spans offers the summary of attention's mask.
func Spans(_ driver.Description, p joined.Spans) []driver.Candidate {
	const lanes = 32
	rows := func(vec int) program {
		return program{
			name: "rows", files: []string{"attention_spans.cu"}, signature: signature{operands: 2}, overlaps: true,
			constants: csource.Constants{
				"T": p.DType, "Index": csource.Index(p.Rows * max(p.Keys, joined.SpanLength)), "THREADS": blockSize, "LANES": lanes, "VEC": vec,
				"ROWS": p.Rows, "KEYS": p.Keys, "PREFIXES": p.Prefixes, "HIDDEN_BELOW": joined.HiddenBelow, "ABSORBING": joined.Absorbing,
			},
			launches: []launch{{"summarise", ceilDiv(p.Rows, blockSize/lanes), blockSize}},
		}
	}
	prog := rows(packLength(p.DType, p.Keys))
	prog.general = func() program { return rows(1).withSizes("ROWS", "KEYS") }
	return []driver.Candidate{prog.candidate()}
}
