package hopper

import (
	"fmt"
	"slices"
)

// tiling divides a block's work, as tiled.cu describes.
type tiling struct {
	teams, groups int
	tiles         int // of 64 pixels, for each warpgroup
	filters       int
}

// tilings are those whose sums fit in registers: 128 a thread with two warpgroups, and 64 with three.
var tilings = []tiling{
	{1, 2, 2, 128}, {1, 2, 1, 256}, {1, 3, 1, 128}, {1, 2, 1, 128}, {1, 2, 2, 64}, {1, 2, 1, 64}, {1, 1, 1, 64},
	{2, 1, 2, 128}, {2, 1, 1, 256}, {2, 1, 1, 128}, {2, 1, 2, 64}, {2, 1, 1, 64},
	{3, 1, 1, 128}, {3, 1, 2, 64},
}

// codeTilings have four warpgroups, since rescaling codes takes many instructions, which more warps keep going.
var codeTilings = []tiling{{4, 1, 1, 128}, {2, 2, 1, 128}, {1, 4, 1, 64}}

// tiled is a configuration of tiled.cu.
type tiled struct {
	conv
	tiling
	patch, resident                        bool
	inputStages, filterStages, slots, sets int
}

const (
	slotBytes = 16 * rowBytes
	maxBox    = 256 // rows in one copy
	maxStages = 12
)

func (c conv) tiledKernels() (kernels []tiled) {
	shapes := tilings
	if c.codes != nil {
		shapes = slices.Concat(codeTilings, tilings)
	}
	for _, shape := range shapes {
		if t, ok := c.configure(shape); ok && shape.filters <= roundUp(c.OutChannels, rowElements) {
			kernels = append(kernels, t)
		}
	}
	return kernels
}

// interleavedKernels compute each phase only at the pixels that it is taken from. A slot must lie in one row of the result.
func (c conv) interleavedKernels() []tiled {
	if !c.fillsRows() || c.w.in%(slotBytes/rowBytes) != 0 {
		return nil
	}
	c.phaseFilters, c.h.out, c.w.out, c.h.padAfter, c.w.padAfter = c.OutChannels/4, c.h.in, c.w.in, 0, 0
	return slices.DeleteFunc(c.tiledKernels(), func(t tiled) bool { return c.phaseFilters%t.filters != 0 })
}

// configure completes a tiling in the way that loads least, among those that fit.
func (c conv) configure(shape tiling) (tiled, bool) {
	for _, way := range []struct{ patch, resident bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		if t := (tiled{conv: c, tiling: shape, patch: way.patch, resident: way.resident}); t.applies() && t.fit() {
			return t, true
		}
	}
	return tiled{}, false
}

func (t tiled) name() string {
	return fmt.Sprintf("hopper/tiled_%dx%d_t%d_g%d", t.tilePixels(), t.filters, t.teams, t.groups)
}

func (t tiled) applies() bool {
	if t.teams > 2 && !t.resident || t.filters%t.slotFilters() != 0 && t.filterTiles() > 1 {
		return false
	}
	if t.patch {
		return t.keepsSize() && t.taps() <= 32
	}
	return t.gathers()
}

// fit spends shared memory on stages and slots, and reports whether there is enough.
func (t *tiled) fit() bool {
	allSlots := t.tiles * ceilDiv(t.filters, t.slotFilters())
	t.inputStages, t.filterStages, t.slots, t.sets = 2, 3, 1, 1
	if t.resident {
		t.filterStages = t.steps()
	}
	if t.Residual {
		t.slots = allSlots
	}
	if t.sharedBytes() > t.shared {
		return false
	}
	fits := func() bool { return t.sharedBytes() <= t.shared }
	grow(&t.slots, min(2, allSlots), fits)
	if t.Residual && t.codes != nil {
		grow(&t.sets, 2, fits) // Products of codes are too short to hide the residual's fetch.
	}
	// A patch lasts for all of its taps, so its ring looks far enough ahead with few stages.
	for depth := 3; depth <= maxStages; depth++ {
		if !t.resident {
			grow(&t.filterStages, depth, fits)
		}
		grow(&t.inputStages, ceilDiv(depth, t.stepsPerInput())+min(t.stepsPerInput()-1, 1), fits)
		if depth == 4 {
			grow(&t.slots, allSlots, fits)
		}
	}
	return true
}

// grow raises a size, unless the configuration then no longer fits.
func grow(size *int, to int, fits func() bool) {
	was := *size
	if *size = max(to, was); !fits() {
		*size = was
	}
}

func (t tiled) tilePixels() int  { return t.groups * t.tiles * 64 }
func (t tiled) pixelTiles() int  { return ceilDiv(t.pixels(), t.tilePixels()) }
func (t tiled) filterTiles() int { return ceilDiv(t.OutChannels, t.filters) }
func (t tiled) warps() int       { return t.teams * t.groups * 4 }

func (t tiled) stepsPerInput() int {
	if t.patch {
		return t.taps()
	}
	return 1
}

func (t tiled) filterRings() int {
	if t.resident {
		return 1
	}
	return t.teams
}

// blocksPerFilterTile is how many blocks share the pixels of each tile of filters.
func (t tiled) blocksPerFilterTile() int {
	return min(max(t.units/t.filterTiles(), 1), t.pixelTiles())
}

func (t tiled) blocks() int { return t.blocksPerFilterTile() * t.filterTiles() }

// inputBoxes returns how many copies fill an input stage, and the pixels in each.
func (t tiled) inputBoxes() (count, pixels int) {
	rows := t.tilePixels()
	if t.patch {
		rows += t.h.reach()*t.w.in + t.w.reach()
	}
	count = ceilDiv(rows, maxBox)
	return count, roundUp(ceilDiv(rows, count), alignment/rowBytes)
}

func (t tiled) inputBytes() int {
	count, pixels := t.inputBoxes()
	return count * pixels * rowBytes
}

func (t tiled) sharedBytes() int {
	return alignment + rowBytes + t.filters*t.tableBytes() +
		t.teams*t.inputStages*(t.inputBytes()+2*barrierBytes) +
		t.filterRings()*t.filterStages*(t.filters*rowBytes+2*barrierBytes) +
		t.warps()*t.sets*(t.slots*slotBytes+2*barrierBytes)
}

// cycles estimates the time of the busiest multiprocessor, only well enough to choose what is worth timing.
func (t tiled) cycles() int {
	filterBytes := t.filters * rowBytes
	loaded, start := t.inputBytes()/t.stepsPerInput()+filterBytes, 0
	if t.resident {
		loaded, start = loaded-filterBytes, t.steps()*filterBytes/cachePerCycle/2
	}
	step := max(
		t.tilePixels()*t.filters*rowElements/productsPerCycle,
		(t.groups*t.tiles*(64*rowBytes+filterBytes)+loaded)/sharedPerCycle,
		loaded/cachePerCycle,
	)
	epilogue := 400 + 3*t.groups*t.tiles*t.filters
	if t.codes != nil {
		epilogue *= 3
	}
	rounds := ceilDiv(t.pixelTiles(), t.blocksPerFilterTile())
	waves := ceilDiv(t.filterTiles(), t.units)
	return waves * (start + rounds*t.steps()*step + ceilDiv(rounds, t.teams*t.teams)*epilogue)
}
