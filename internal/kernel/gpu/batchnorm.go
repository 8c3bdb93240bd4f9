package gpu

import (
	"fmt"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// BatchNorm offers batch normalisation.
func BatchNorm(desc driver.Description, p dnndriver.BatchNorm) []driver.Candidate {
	b := newBatchNorm(desc, p, p.MaskBits()) // That is the longest pack.
	offers := b.programs()
	// A mask has a byte for each pack, so its packs cannot be shortened.
	if !p.Mask || p.Channels.Inner == 1 {
		offers[0].general = func() program { return generalBatchNorm(desc, p) }
	}
	return candidatesOf(offers)
}

// generalBatchNorm is the form for any batch and image. Its blocks are those of a large tensor.
func generalBatchNorm(desc driver.Description, p dnndriver.BatchNorm) program {
	const manyRows = 1 << 20
	b, sizes := newBatchNorm(desc, p, p.MaskBits()), []string{"ROWS"}
	if p.Channels.Inner > 1 {
		b, sizes = newBatchNorm(desc, p, 1), []string{"ROWS", "INNER"}
		b.columnBytes = manyRows
	}
	b.usualRows = manyRows
	by := b.split
	if p.Mode == dnndriver.BatchNormInference {
		by = b.apply
	}
	return by(sweep{packs: 2, trips: 1, waves: 1}).withSizes(sizes...)
}

func (b batchNorm) programs() (offers []program) {
	sweeps := []sweep{{packs: 2, trips: 1, waves: 1}}
	if b.rows*b.columns >= b.units*blockSize*32 {
		sweeps = []sweep{{packs: 4, trips: 1, waves: 1}, {packs: 4, trips: 4, waves: 3}, {packs: 2, trips: 2, waves: 2}}
	}
	if b.Mode == dnndriver.BatchNormInference {
		for _, s := range sweeps {
			offers = append(offers, b.apply(s))
		}
		return offers
	}

	// The packs that a thread of the one-launch kernel takes decide whether three launches can beat it.
	narrow := b.block(32)
	each := ceilDiv(b.rows, narrow.depth)
	if each > 16 {
		for _, s := range sweeps {
			offers = append(offers, b.split(s))
		}
	}
	whole := b.whole(narrow)
	whole.fallback = each > 64 && narrow.tiles < b.units/2
	return append(offers, whole)
}

// batchNorm is a problem seen as the table of packs that src/batchnorm.h describes.
type batchNorm struct {
	dnndriver.BatchNorm
	direction
	units              int
	vec, columns, rows int
	// columnBytes is the length of a column's runs in memory.
	columnBytes int
	// usualRows are those that the blocks are shaped for.
	usualRows int
}

// direction is what differs between the forward and the backward passes.
type direction struct {
	file      string
	signature signature
	// totalSize is the size of the file's Total.
	totalSize int
	// resident blocks fit on a compute unit, without spilling registers.
	resident int
}

var (
	forward  = direction{"batchnorm_forward.h", signature{operands: 10, scalars: 1, workspace: true}, 12, 4}
	backward = direction{"batchnorm_backward.h", signature{operands: 13, workspace: true}, 8, 2}
)

// sumPacks is how many packs of each tensor a summing thread has in flight.
const sumPacks = 4

// sweep is a launch shape.
type sweep struct {
	// A thread of the second pass has packs in flight, trips times over.
	packs, trips int
	// The blocks of the first pass fill the device this many times.
	waves int
}

func newBatchNorm(desc driver.Description, p dnndriver.BatchNorm, vec int) batchNorm {
	b, c := batchNorm{BatchNorm: p, direction: forward, vec: vec, units: max(desc.ComputeUnits, 1)}, p.Channels
	if p.Mode == dnndriver.BatchNormBackward {
		b.direction = backward
	}
	if c.Inner == 1 {
		b.columns, b.rows, b.columnBytes = c.Count/b.vec, c.Outer, b.vec*p.DType.Size()
	} else {
		b.columns, b.rows, b.columnBytes = c.Count, c.Outer*c.Inner/b.vec, c.Inner*p.DType.Size()
	}
	b.usualRows = b.rows
	return b
}

// tableBlock is the shape of a block, tile columns by depth rows. tiles of them span the table.
type tableBlock struct{ tile, depth, tiles int }

// block returns a shape that covers about span adjacent bytes, or more if the table has too few rows to fill it.
func (b batchNorm) block(span int) tableBlock {
	tiles := ceilDiv(b.columns, min(max(span/b.columnBytes, blockSize/b.usualRows, 1), blockSize))
	tile := ceilDiv(b.columns, tiles)
	return tableBlock{tile: tile, depth: min(blockSize/tile, b.usualRows), tiles: tiles}
}

// wideBlock returns the shape for kernels whose blocks also divide the rows among them.
func (b batchNorm) wideBlock() tableBlock {
	if b.Channels.Inner > 1 {
		return b.block(64) // A warp already reads along a run.
	}
	return b.block(512)
}

func (b batchNorm) program(name, file string, block tableBlock, packs int) program {
	c := b.Channels
	return program{
		name: name, files: []string{"batchnorm.h", b.file, file}, signature: b.signature,
		constants: csource.Constants{
			"T": b.DType, "Index": csource.Index(c.Outer * c.Count * c.Inner), "Activation": activation(b.Activation),
			"CHANNELS": c.Count, "INNER": c.Inner, "EPSILON": float32(b.Epsilon),
			"RUNNING": b.Running, "SAVED_OUTPUT": b.SavedOutput, "TRAINING": b.Mode != dnndriver.BatchNormInference,
			"RESIDUAL": b.Residual, "MASK": b.Mask, "DY2": b.DY2,
			"VEC": b.vec, "ROWS": b.rows, "TILE": block.tile, "DEPTH": block.depth,
			"SUM_PACKS": sumPacks, "APPLY_PACKS": packs,
		},
	}
}

func (b batchNorm) whole(block tableBlock) program {
	p := b.program("whole", "batchnorm_whole.cu", block, sumPacks)
	p.launches = []launch{{"batchnorm_whole", block.tiles, block.tile * block.depth}}
	return p
}

func (b batchNorm) apply(s sweep) program {
	block := b.wideBlock()
	p := b.program(fmt.Sprintf("sweep%dx%d", s.packs, s.trips), "batchnorm_apply.cu", block, s.packs)
	resident := b.resident
	if b.Residual {
		resident = min(resident, 3) // A thread of the forward pass has twice as much in flight.
	}
	p.constants["TRIPS"], p.constants["APPLY_RESIDENT"] = s.trips, resident
	p.launches = []launch{{"batchnorm_apply", ceilDiv(b.rows, block.depth*s.packs*s.trips) * block.tiles, block.tile * block.depth}}
	return p
}

// split puts a summing pass, and a launch that merges its blocks' totals, before apply.
func (b batchNorm) split(s sweep) program {
	const mostSplits = 2048 // Each thread of the merging kernel holds its share in registers.
	p, block := b.apply(s), b.wideBlock()
	splits := min(max(b.units*b.resident*s.waves/block.tiles, 1), ceilDiv(b.usualRows, block.depth*sumPacks), mostSplits)
	depth := min(ceilPow2(splits), blockSize/2)
	width := blockSize / depth

	p.files = append(p.files, "batchnorm_sum.cu")
	p.constants = merge(p.constants, csource.Constants{
		"SPLITS": splits, "SUM_RESIDENT": b.resident, "TOTAL_SIZE": b.totalSize, "FINISH_WIDTH": width, "FINISH_DEPTH": depth,
	})
	p.workspace = splits * b.Channels.Count * b.totalSize
	p.launches = append([]launch{
		{"batchnorm_sum", splits * block.tiles, block.tile * block.depth},
		{"batchnorm_finish", ceilDiv(b.Channels.Count, width), blockSize},
	}, p.launches...)
	return p
}

// activation names the prelude's type for a.
func activation(a dnndriver.Activation) csource.Type { return csource.Type(a.String()) }
