package gpu

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// onMatrixUnits offers a product of two eight-bit factors on the tile layer, if their rows come in whole packs.
func (q quantized) onMatrixUnits(desc driver.Description) (candidates []driver.Candidate) {
	const most, summingLanes = 2, 16
	f, ok := familyOf(desc)
	floats := q.Codes.IsFloat8() && q.Zero == 0 && (q.FastSums || !f.coarse)
	typed := slices.Contains(f.bytes, q.DType) && slices.Contains(f.bytes, q.Codes) && (q.Integers() || floats)
	if !ok || !typed || q.Bits != 8 || q.Groups() > 1 || q.K == 0 || q.run(packBytes) < packBytes || q.conv != nil && q.conv.Layout != dnndriver.NHWC {
		return nil
	}
	ofRows, ofColumns := q.Zero != 0 || q.Codes == executor.U8, q.ZeroA || q.DType == executor.U8
	lines := 0
	if ofRows {
		lines += q.Batch * q.M
	}
	if ofColumns {
		lines += q.Batch * q.N
	}
	tilings := product{dtype: executor.F16, batch: q.Batch, m: q.M, n: q.N, k: q.K / 2}.tilings(desc, f, true)
	for _, t := range tilings[:min(len(tilings), most)] {
		p := q.program(fmt.Sprintf("mma%dx%d-%dwarps", t.m, t.n, t.warpsM*t.warpsN), "quantized_pairs.h", packBytes)
		p.files = slices.Concat(p.files, f.files(), []string{"product_mma.h", "quantized_mma.cu"})
		// The faster instruction's kernel stores only rows of whole packs.
		p.fallback, p.signature.workspace = f.outdone && q.N*q.Result.Size()%packBytes == 0, true
		p.constants = merge(p.constants, f.constants(t.shared()), csource.Constants{
			"TILE_M": t.m, "TILE_N": t.n, "STEP": t.step, "WARPS_M": t.warpsM, "WARPS_N": t.warpsN, "STAGES": t.stages, "RESIDENT": t.resident,
			"OUT_VEC": packLength(executor.F16, q.N), "OF_ROWS": ofRows, "OF_COLUMNS": ofColumns, "SUMMING_LANES": summingLanes,
		})
		var launches []launcher.Launch
		if lines > 0 {
			p.workspace = packBytes + 4*q.Batch*(q.N+q.M)
			launches = append(launches, p.sized(launch{"quantized_mma_sums", ceilDiv(lines, blockSize/summingLanes), blockSize}, 0))
		}
		blocks := q.Batch * ceilDiv(q.M, t.m) * ceilDiv(q.N, t.n)
		candidates = append(candidates, p.candidateOf(append(launches, p.sized(launch{"quantized_mma", blocks, t.warpsM * t.warpsN * f.lanes}, t.shared()))))
	}
	return candidates
}
