package gpu

import (
	"fmt"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// residentTiles is how many blocks of a product fit on a compute unit, unless its program says otherwise.
const residentTiles = 2

// product is a batch of matrix products, for src/product.h.
type product struct {
	dtype          executor.DType
	batch, m, n, k int
}

// tile is a block's share of a product: m by n results, step terms at a time.
type tile struct{ m, n, step int }

func (p product) blocks(t tile) int { return p.batch * ceilDiv(p.m, t.m) * ceilDiv(p.n, t.n) }

// tiles returns the shapes worth timing, likeliest first.
func (p product) tiles(desc driver.Description) []tile {
	small, large := tile{64, 64, 16}, tile{128, 128, 8}
	switch {
	case p.dtype == executor.F64 || p.k == 0 || max(p.m, p.n) <= small.m:
		return []tile{small}
	case p.n <= small.n:
		large = tile{128, 64, 16}
	case p.m <= small.m:
		large = tile{64, 128, 16}
	}
	switch blocks := p.blocks(large); {
	case blocks < max(desc.ComputeUnits/2, 2):
		return []tile{small}
	case blocks < desc.ComputeUnits:
		return []tile{small, large}
	}
	return []tile{large, small}
}

// vec returns the length of the packs in which to move runs of n elements.
func (p product) vec(n int) int { return min(packLength(p.dtype, n), 4) }

// splits returns how many blocks should share the terms of a tile to fill the device, and leaves none without any.
func (p product) splits(desc driver.Description, t tile) int {
	const (
		fewestTerms = 256 // for each block, to repay writing its sums and reading them back
		mostSplits  = 256
	)
	splits := min(residentTiles*max(desc.ComputeUnits, 1)/p.blocks(t), p.k/fewestTerms, mostSplits)
	if splits < 2 {
		return 1
	}
	steps := ceilDiv(p.k, t.step)
	return ceilDiv(steps, ceilDiv(steps, splits))
}

// candidates completes a program for each tile. They are fallbacks, since a vendor's library uses the matrix units.
func (p product) candidates(desc driver.Description, kernel string, base program) (candidates []driver.Candidate) {
	tiles := p.tiles(desc)
	if splits := p.splits(desc, tiles[0]); splits > 1 {
		candidates = append(candidates, p.program(kernel, base, tiles[0], splits).candidate())
	}
	for _, t := range tiles {
		candidates = append(candidates, p.program(kernel, base, t, 1).candidate())
	}
	return candidates
}

func (p product) program(kernel string, prog program, t tile, splits int) program {
	prog.name, prog.fallback, prog.signature.workspace = fmt.Sprintf("tile%dx%d", t.m, t.n), true, true
	prog.constants = merge(csource.Constants{"RESIDENT": residentTiles}, prog.constants, csource.Constants{
		"T": p.dtype, "BATCH": p.batch, "M": p.m, "N": p.n, "K": max(p.k, 1), "EMPTY": p.k == 0,
		"TILE_M": t.m, "TILE_N": t.n, "STEP": t.step, "SPLITS": splits,
	})
	prog.launches = []launch{{kernel, p.blocks(t) * splits, blockSize}}
	if results := p.batch * p.m * p.n; splits > 1 {
		prog.name, prog.workspace = prog.name+"-split", splits*results*max(p.dtype.Size(), 4)
		prog.launches = append(prog.launches, launch{kernel + "_merge", ceilDiv(results/prog.constants["OUT_VEC"].(int), blockSize), blockSize})
	}
	return prog
}
