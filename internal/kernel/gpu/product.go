package gpu

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// residentTiles is how many blocks of a product fit on a compute unit, unless its program says otherwise.
const residentTiles = 2

// product is a batch of matrix products, for src/product.h.
type product struct {
	dtype          executor.DType
	batch, m, n, k int
	// grouped says that it is a grouped convolution, for which the vendors' kernels are slow.
	grouped bool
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

// pack is a constant that says how many elements an access could move. A main loop may take fewer.
type pack int

// vec returns the packs in which to move runs of n elements.
func (p product) vec(n int) pack { return pack(packLength(p.dtype, n)) }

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

// candidates completes a program, whose last two files are product.h and its kernels, for each main loop and tile.
// The plain ones are fallbacks, since they leave the matrix units idle.
func (p product) candidates(desc driver.Description, kernel string, base program) []driver.Candidate {
	candidates := p.onMatrixUnits(desc, kernel, base)
	plain := mainLoop{files: []string{"product_plain.h"}, threads: blockSize, widest: 4}
	base.fallback = true
	base.constants = merge(csource.Constants{"RESIDENT": residentTiles}, base.constants, csource.Constants{"M": p.m, "N": p.n})
	for i, t := range p.tiles(desc) {
		base.name = fmt.Sprintf("tile%dx%d", t.m, t.n)
		if splits := p.splits(desc, t); i == 0 && splits > 1 {
			candidates = append(candidates, p.candidate(kernel, base, plain, t, splits))
		}
		candidates = append(candidates, p.candidate(kernel, base, plain, t, 1))
	}
	return candidates
}

// mainLoop is a way to multiply tiles, and what a block of it needs.
type mainLoop struct {
	files           []string
	threads, shared int
	widest          pack
}

func (p product) candidate(kernel string, prog program, loop mainLoop, t tile, splits int) driver.Candidate {
	prog.signature.workspace = true
	prog.files = slices.Insert(slices.Clone(prog.files), len(prog.files)-2, loop.files...)
	prog.constants = merge(prog.constants, csource.Constants{
		"T": p.dtype, "BATCH": p.batch, "K": max(p.k, 1), "EMPTY": p.k == 0,
		"TILE_M": t.m, "TILE_N": t.n, "STEP": t.step, "SPLITS": splits,
	})
	for name, value := range prog.constants {
		if length, ok := value.(pack); ok {
			prog.constants[name] = int(min(length, loop.widest))
		}
	}
	launches := []launcher.Launch{prog.sized(launch{kernel, p.blocks(t) * splits, loop.threads}, loop.shared, p.m, p.n)}
	if results := p.batch * p.m * p.n; splits > 1 {
		prog.name, prog.workspace = prog.name+"-split", splits*results*max(p.dtype.Size(), 4)
		blocks := ceilDiv(results/prog.constants["OUT_VEC"].(int), loop.threads)
		launches = append(launches, prog.sized(launch{kernel + "_merge", blocks, loop.threads}, 0, p.m, p.n))
	}
	return prog.candidateOf(launches)
}
