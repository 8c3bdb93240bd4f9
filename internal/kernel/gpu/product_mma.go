package gpu

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// tiling is how src/product_mma.h divides a product.
type tiling struct {
	tile
	warpsM, warpsN int
	// resident is how many blocks should fit on a compute unit.
	resident, stages int
}

func (t tiling) shared() int {
	const stripPadding = 8
	strips := t.warpsM * t.warpsN * side * (t.n/t.warpsN + stripPadding) * 4
	return max(t.stages*(t.m+t.n)*t.step*2, strips)
}

// onMatrixUnits offers the product on the tile layer, where the device and the type allow.
func (p product) onMatrixUnits(desc driver.Description, kernel string, prog program) (candidates []driver.Candidate) {
	f, ok := familyFor(desc, p.dtype)
	// A batch of slivers, such as a depthwise convolution, would leave nearly all of each tile empty.
	if !ok || p.k < side || p.batch > 1 && min(p.m, p.n) <= side/4 {
		return nil
	}
	whole := true
	for name, value := range prog.constants {
		if length, ok := value.(pack); ok && name != "OUT_VEC" && length < chunk {
			whole = false
		}
	}
	constants := merge(prog.constants)
	delete(constants, "M") // Both are arguments, so that another batch size compiles nothing.
	delete(constants, "N")
	for _, t := range p.tilings(desc, f, whole) {
		prog.name, prog.fallback = fmt.Sprintf("mma%dx%d-%dwarps", t.m, t.n, t.warpsM*t.warpsN), f.outdone && !p.grouped
		prog.constants = merge(constants, f.constants(t.shared()), csource.Constants{
			"WARPS_M": t.warpsM, "WARPS_N": t.warpsN, "STAGES": t.stages, "RESIDENT": t.resident,
		})
		loop := mainLoop{files: append(f.files(), "product_mma.h"), threads: t.warpsM * t.warpsN * f.lanes, shared: t.shared(), widest: chunk}
		if splits := p.splits(desc, t.tile); splits > 1 {
			candidates = append(candidates, p.candidate("mma_"+kernel, prog, loop, t.tile, splits))
		}
		candidates = append(candidates, p.candidate("mma_"+kernel, prog, loop, t.tile, 1))
	}
	return candidates
}

// tilings returns those worth timing, likeliest first. whole says that both factors come in packs of 16 bytes.
// Smaller packs wait in registers, which leaves fewer for the sums.
func (p product) tilings(desc driver.Description, f family, whole bool) []tiling {
	const most = 4
	shape := func(m, n, warpsM, warpsN, resident int) tiling {
		return tiling{tile: tile{m, n, 32}, warpsM: warpsM, warpsN: warpsN, resident: resident}
	}
	var all []tiling
	if whole && f.roomy {
		all = append(all, shape(128, 128, 2, 2, 2), shape(128, 256, 2, 4, 1))
	}
	if whole && f.vast && p.blocks(tile{m: 256, n: 256}) >= desc.ComputeUnits/2 && p.k >= 1024 {
		all[1] = shape(256, 256, 2, 4, 1)
	}
	if whole && !f.roomy {
		all = append(all, shape(128, 128, 2, 4, 1))
	}
	if whole {
		all = append(all, shape(128, 64, 2, 2, 3))
	}
	last := shape(64, 64, 2, 2, 4)
	if p.m <= 32 {
		last = shape(32, 64, 1, 4, 4)
	}
	if !whole {
		last.resident = 2
	}
	all = slices.DeleteFunc(all, func(t tiling) bool {
		return p.m <= t.m/2 || p.n <= t.n/2 || p.blocks(t.tile)*p.splits(desc, t.tile) < desc.ComputeUnits/2
	})
	// The smallest tile reads the most, and can win only while the others leave units idle or the sums are short.
	if len(all) < 2 || p.blocks(all[0].tile) < 4*desc.ComputeUnits || p.k <= 256 {
		all = append(all, last)
	}
	for i := range all {
		all[i].fit(desc, f, p.k, whole)
	}
	return slices.DeleteFunc(all[:min(len(all), most)], func(t tiling) bool { return t.shared() > desc.SharedMemory })
}

// fit takes the deepest pipeline that leaves shared memory for the resident blocks, or else the shallowest.
func (t *tiling) fit(desc driver.Description, f family, terms int, whole bool) {
	depths := []struct{ step, stages int }{{64, 3}, {32, 4}, {32, 3}}
	if !f.async || !whole {
		depths = nil
	}
	for _, d := range depths {
		t.step, t.stages = d.step, min(d.stages, ceilDiv(terms, d.step)+1)
		if terms >= 4*d.step && t.resident*t.shared() <= desc.SharedMemory {
			return
		}
	}
	t.step, t.stages = 32, 2
	if len(depths) > 0 && terms > t.step {
		t.stages = 3
	}
}
