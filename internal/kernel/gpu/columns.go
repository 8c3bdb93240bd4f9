package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// BiasGrad offers the gradient of a bias.
func BiasGrad(desc driver.Description, p dnndriver.BiasGrad) []driver.Candidate {
	c, vec := p.Channels, packLength(p.DType, p.Channels.Inner)
	table := columnSums{columns: c.Count, rows: c.Outer * c.Inner / vec, width: 1, burst: 4}
	if c.Inner == 1 {
		vec = packLength(p.DType, c.Count)
		table = columnSums{columns: c.Count / vec, rows: c.Outer, width: vec, burst: 4, adjacent: true}
	}
	return table.candidates(desc, "bias_grad", program{
		name: "columns", files: []string{"columns.h", "bias_grad.cu"}, signature: signature{operands: 2},
		constants: csource.Constants{"T": p.DType, "Index": csource.Index(c.Outer * c.Count * c.Inner), "VEC": vec, "INNER": c.Inner},
	})
}

// columnSums is a table to be summed down its rows, for src/columns.h.
type columnSums struct {
	columns, rows, width int
	// burst is the number of rows that a thread has in flight.
	burst int
	// adjacent says that neighbouring columns, and not neighbouring rows, lie together in memory.
	adjacent bool
}

// candidates completes a program with one launch, and first with two if that would fill the device better.
func (c columnSums) candidates(desc driver.Description, kernel string, base program) []driver.Candidate {
	const fewestRows = 16 // for each thread, to repay its share of the team's sums
	t := team{threads: blockSize, stride: 1}
	if c.adjacent {
		t.stride = min(ceilPow2(c.columns), 8)
	}
	t.lanes = min(ceilPow2(ceilDiv(c.rows, fewestRows/4)), blockSize/t.stride)
	splits := min(max(desc.ComputeUnits, 1)*1024/(c.columns*t.lanes), c.rows/(t.lanes*fewestRows))

	whole := c.program(kernel, base, t, 1)
	if splits < 2 {
		return []driver.Candidate{whole.candidate()}
	}
	whole.fallback = whole.fallback || splits > 4
	return []driver.Candidate{c.program(kernel, base, t, splits).candidate(), whole.candidate()}
}

func (c columnSums) program(kernel string, p program, t team, splits int) program {
	merging := team{threads: blockSize, lanes: min(ceilPow2(ceilDiv(splits, 4)), 32)}
	p.signature.workspace = true
	p.constants = merge(p.constants, t.constants(), csource.Constants{
		"COLUMNS": c.columns, "ROWS": c.rows, "WIDTH": c.width, "BURST": c.burst, "SPLITS": splits, "MERGE_LANES": merging.lanes,
	})
	p.launches = t.launch(kernel, splits*c.columns)
	if splits > 1 {
		p.name, p.workspace = p.name+"-split", splits*c.columns*c.width*4
		p.launches = append(p.launches, merging.launch(kernel+"_merge", c.columns*c.width)...)
	}
	return p
}
