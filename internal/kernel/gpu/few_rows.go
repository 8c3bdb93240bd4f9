package gpu

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// fewRows offers src/few_rows.cu for a dense F32 product.
func fewRows(desc driver.Description, l joined.Layer) []driver.Candidate {
	const mostRows, vec, deepest, fewestLanes = 8, packBytes / 4, 8, 32
	g, norm := l.GEMM, cmp.Or(l.Norm, &joined.Norm{})
	if g == nil || g.DType != executor.F32 || g.M > mostRows || min(g.M, g.N, g.K) < 1 || g.K%vec != 0 || g.K > math.MaxInt32/mostRows {
		return nil
	}
	// Rows that it normalises pass through registers.
	packs, normLanes := g.K/vec, blockSize/ceilPow2(g.M)
	wide := func(t executor.DType) bool { return t == 0 || t == executor.F32 }
	if l.Norm != nil && (packs > deepest*normLanes || !wide(norm.Scale) || !wide(norm.Offset)) {
		return nil
	}
	columns := g.N
	if l.Epilogue.Gated {
		columns /= 2
	}
	// A team reads its whole row at once if it can, and so before the kernel ahead has ended.
	toFill := min(ceilDiv(desc.ComputeUnits*blockSize, columns), packs)
	t := team{threads: blockSize, lanes: min(ceilPow2(max(ceilDiv(packs, deepest), toFill, fewestLanes)), blockSize), stride: 1}
	return []driver.Candidate{program{
		name: "few-rows", files: []string{"few_rows.cu"}, epilogue: &l.Epilogue, overlaps: true,
		signature: signature{operands: l.FirstOfEpilogue() + len(l.Epilogue.Operands)}, launches: t.launch("few_rows", columns),
		constants: merge(t.constants(), csource.Constants{
			"Index": csource.Index(g.N*g.K, g.M*g.N), "M": g.M, "K": g.K, "COLUMNS": columns, "DEPTH": min(ceilDiv(packs, t.lanes), deepest),
			"NORM": l.Norm != nil, "CENTRED": norm.Centred, "EPSILON": float32(norm.Epsilon), "NORM_LANES": normLanes,
			"NORM_SCALE": norm.Scale != 0, "NORM_OFFSET": norm.Offset != 0, "BIAS": g.Bias, "RESIDUAL": g.Residual, "CONSTANT": l.Constant,
		}),
	}.candidate()}
}
