package gpu

import (
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// bundled is a configuration of src/conv_bundled.cu.
type bundled struct {
	conv
	epilogue                      expr.Epilogue
	family                        family
	desc                          driver.Description
	bundles, columns, bands, rows int
}

// bundle is the most groups that fit the terms of one product, if their channels are then whole chunks.
func (b bundled) bundle() int {
	groups := 1
	for groups*b.groupIn%chunk != 0 || 2*groups*b.groupIn <= side && groups*b.groupOut < side {
		groups *= 2
	}
	return groups
}

func (b bundled) filters() int { return b.bundle() * b.groupOut }
func (b bundled) depth() int   { return ceilDiv(b.bundle()*b.groupIn, side) * side }
func (b bundled) slabs() int   { return ceilDiv(b.Groups, b.bundle()*b.bundles) }

func (b bundled) threads() int {
	return b.bundles * ceilDiv(b.filters(), side) * ceilDiv(b.columns*b.bands, side) * b.family.lanes
}

func (b bundled) patches() int {
	return b.Batch * ceilDiv(b.Window.Out[1], b.bands*b.rows) * ceilDiv(b.Window.Out[2], b.columns)
}

// patchPixels counts the inputs that a patch reads.
func (b bundled) patchPixels() int {
	w := b.Window
	reach := func(axis, outputs int) int { return (outputs-1)*w.Stride[axis] + (w.Size[axis]-1)*w.Dilation[axis] + 1 }
	return reach(1, b.bands*b.rows) * reach(2, b.columns)
}

func (b bundled) shared() int {
	slots := b.filters()
	if slots%chunk == 0 && b.OutChannels%chunk == 0 {
		slots = ceilDiv(slots, side) * side
	}
	return 2 * (b.bundles*slots*(b.Window.Size.Count()*b.depth()+chunk) + b.patchPixels()*(b.bundles*b.depth()+chunk))
}

// resident is how many blocks fit on a compute unit.
func (b bundled) resident() int {
	const reserved, registerFile = 1024, 65536
	return max(min((b.desc.SharedMemory+reserved)/(b.shared()+reserved), registerFile/((8*b.rows+56)*b.threads())), 1)
}

func (b bundled) program() program {
	blocks := min(max(b.resident()*b.desc.ComputeUnits/b.slabs(), 1), b.patches())
	blocks = ceilDiv(b.patches(), ceilDiv(b.patches(), blocks))
	p := b.conv.program(merge(b.family.constants(b.shared()), csource.Constants{
		"BUNDLE": b.bundle(), "BUNDLES": b.bundles, "COLUMNS": b.columns, "BANDS": b.bands, "ROWS": b.rows,
		"IMAGES": b.Batch, "BLOCKS": blocks, "RESIDENT": b.resident(), "CONSTANT": b.ConstantW,
	}), append(b.family.files(), "conv_layer.h", "conv_bundled.cu")...)
	p.name = fmt.Sprintf("bundled%d_%dx%dx%d_r%d", b.bundles, b.columns, b.bands, b.rows, b.resident())
	p.epilogue, p.overlaps, p.signature.operands = &b.epilogue, true, 7+len(b.epilogue.Operands)
	p.launches, p.shared = []launch{{"conv_bundled", blocks * b.slabs(), b.threads()}}, b.shared()
	return p
}
