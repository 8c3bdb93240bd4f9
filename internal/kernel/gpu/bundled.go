package gpu

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// bundled is a configuration of src/conv_bundled.cu.
type bundled struct {
	conv
	family                        family
	desc                          driver.Description
	bundles, columns, bands, rows int
}

// bundled returns the configurations worth timing for thin groups, or for a layer of few filters, likeliest first.
func (c conv) bundled(desc driver.Description) (kept []bundled) {
	const (
		most, widest, tallest = 2, 128, 7
		fewestWarps           = 2
	)
	f, ok := familyFor(desc, c.DType)
	b := bundled{conv: c, family: f, desc: desc}
	if !ok || !c.planar() || c.InChannels%chunk != 0 || c.Window.Size[1] > tallest || b.filters() > widest || c.Groups > gridWidth ||
		c.Groups == 1 && (c.groupOut >= side || c.groupIn < side) {
		return nil
	}
	heights := []int{1, 2, 4, 7}
	if !f.roomy {
		heights = heights[:2]
	}
	var all []bundled
	for _, b.bundles = range []int{1, 2, 4} {
		for _, lines := range []int{side, 2 * side, 4 * side} {
			for _, b.bands = range []int{1, 2, 4} {
				for _, rows := range heights {
					out := c.Window.Out
					b.columns = ceilDiv(out[2], ceilDiv(out[2], lines/b.bands))
					b.rows = min(rows, ceilDiv(out[1], b.bands))
					if t := b.threads(); t >= max(fewestWarps*f.lanes, b.bundles*b.depth()/chunk) && t <= 8*f.lanes && b.shared() <= desc.SharedMemory {
						all = append(all, b)
					}
				}
			}
		}
	}
	slices.SortStableFunc(all, func(a, b bundled) int { return cmp.Compare(a.cycles(), b.cycles()) })
	for _, b := range all {
		if len(kept) < most && !slices.ContainsFunc(kept, func(k bundled) bool { return k.bundles == b.bundles && k.threads() == b.threads() }) {
			kept = append(kept, b)
		}
	}
	return kept
}

// cycles estimates the time of a compute unit, only well enough to choose what is worth timing.
func (b bundled) cycles() int {
	const perOperand, perProduct, bytesPerCycle, latency = 4, 3, 30, 2500
	w, warps := b.Window, b.threads()/b.family.lanes
	steps, inputs := warps*w.Size[2]*b.depth()/side, (b.rows-1)*w.Stride[1]+w.Size[1]
	products := steps * max((w.Size[1]+inputs)*perOperand, w.Size[1]*b.rows*perProduct)
	// Short runs of memory waste part of each line.
	copies := b.patchPixels() * max(2*b.bundles*b.depth(), 96) / bytesPerCycle
	filters := 2 * b.bundles * b.filters() * b.terms() / bytesPerCycle
	patches := ceilDiv(b.patches()*b.slabs(), max(b.desc.ComputeUnits, 1))
	return patches*(products+copies) + ceilDiv(patches, b.resident())*latency + min(patches, b.resident())*filters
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
	p := b.layerProgram(merge(b.family.constants(b.shared()), csource.Constants{
		"BUNDLE": b.bundle(), "BUNDLES": b.bundles, "COLUMNS": b.columns, "BANDS": b.bands, "ROWS": b.rows,
		"RESIDENT": b.resident(),
	}), append(b.family.files(), "conv_bundled.cu")...)
	p.name = fmt.Sprintf("%s%d-%dwarps", bundledName, b.bundles, b.threads()/b.family.lanes)
	p.launches, p.shared = []launch{{"mma_conv_bundled", blocks * b.slabs(), b.threads()}}, b.shared()
	p.args = []uint64{uint64(b.patches())}
	return p
}
