package gpu

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// depthwise is a configuration of src/conv_depthwise.cu.
type depthwise struct {
	conv
	strand
	// nominal is the strand before it was fitted to the problem, and names the configuration.
	nominal strand
	summed  bool
}

// strand is a thread's share: so many channels, of so many rows and columns.
type strand struct{ vec, band, strip int }

// depthwise returns the configurations worth timing, likeliest first.
func (c conv) depthwise(desc driver.Description) (all []depthwise) {
	const mostRegisters, mostProducts, mostStride = 224, 4096, 4
	w := c.Window
	if !c.planar() || c.groupIn != 1 || c.groupOut != 1 {
		return nil
	}
	for i := 1; i < 3; i++ {
		if w.Stride[i] > mostStride || w.Stride[i] > 1 && w.Dilation[i] > 1 {
			return nil
		}
	}
	for _, s := range c.strands(desc) {
		even := func(most, axis int) int {
			outputs := ceilDiv(w.Out[axis], w.Dilation[axis])
			return ceilDiv(outputs, ceilDiv(outputs, most))
		}
		d := depthwise{conv: c, nominal: s, strand: strand{min(s.vec, packLength(c.DType, c.Groups)), even(s.band, 1), even(s.strip, 2)}}
		fits := d.registers() <= mostRegisters && d.vec*d.band*d.strip*d.terms() <= mostProducts && d.blocks() <= gridWidth
		if fits && !slices.ContainsFunc(all, func(other depthwise) bool { return other.strand == d.strand }) {
			all = append(all, d)
		}
	}
	return all
}

// strands are larger where sums are long, which spares loads, and smaller where the device would not be full.
func (c conv) strands(desc driver.Description) []strand {
	const outputsEach = 1 << 15 // for a compute unit, which then has several rounds of threads
	w, many := c.Window, c.outputs() >= outputsEach*desc.ComputeUnits
	switch taps := w.Size.Count(); {
	case w.Out[1] == 1 && taps > 8:
		return []strand{{2, 1, 16}, {1, 1, 16}}
	case w.Out[1] == 1:
		return []strand{{4, 1, 8}, {2, 1, 8}}
	case taps > 64:
		return []strand{{1, 4, 7}, {1, 4, 4}, {1, 2, 4}}
	case taps > 32:
		return []strand{{1, 7, 7}, {1, 7, 4}}
	case taps > 16 && w.Stride.Count() == 1:
		return []strand{{2, 14, 2}, {2, 7, 4}}
	case taps > 16:
		return []strand{{2, 7, 2}}
	case w.Stride.Count() > 1:
		return []strand{{4, 4, 1}, {2, 7, 2}}
	case many:
		return []strand{{2, 7, 4}, {4, 7, 2}}
	}
	return []strand{{2, 7, 2}, {4, 4, 2}}
}

// live is how many rows of outputs a row of inputs reaches.
func (d depthwise) live() int { return ceilDiv(d.Window.Size[1], d.Window.Stride[1]) }

// stepWords is the room for the inputs of one step.
func (d depthwise) stepWords() int {
	w := d.Window
	return w.Stride[1] * ((d.strip-1)*w.Stride[2] + w.Size[2]) * ceilDiv(d.vec*d.DType.Size(), 4)
}

func (d depthwise) ahead() int {
	const words = 40
	return min(max(words/d.stepWords(), 1), d.band+d.live()-1)
}

func (d depthwise) registers() int {
	const others = 20
	return d.vec*(d.terms()+min(d.live(), d.band)*d.strip) + d.ahead()*d.stepWords() + others
}

func (d depthwise) tiles() int {
	w := d.Window
	return ceilDiv(w.Out[1], w.Dilation[1]*d.band) * w.Dilation[1] * ceilDiv(w.Out[2], w.Dilation[2]*d.strip) * w.Dilation[2]
}

// block returns the packs of channels and the tiles of a block. It prefers few idle threads, whole lines of the cache, and
// about four warps.
func (d depthwise) block() (slab, teams int) {
	const warp, line, usual, mostFilters = 32, 128, 128, 32 << 10
	packs, tiles, best := d.Groups/d.vec, d.tiles(), 0.0
	for s := min(packs, blockSize); s > 0; s-- {
		run := s * d.vec * d.DType.Size()
		for t := min(tiles, blockSize/s); t > 0 && packs%s == 0 && run*d.terms() <= mostFilters; t-- {
			threads := ceilDiv(s*t, warp) * warp
			score := float64(s*tiles) / float64(threads*ceilDiv(tiles, t))
			if s < packs && run%line != 0 {
				score *= float64(run) / float64(run+line/8)
			}
			if score *= 1 - float64(max(threads, usual)/min(threads, usual))/100 - float64(threads)/1e4; score > best {
				slab, teams, best = s, t, score
			}
		}
	}
	return slab, teams
}

// parts is how many blocks share the tiles of an image.
func (d depthwise) parts() int {
	_, teams := d.block()
	return ceilDiv(d.tiles(), teams)
}

func (d depthwise) blocks() int {
	slab, _ := d.block()
	return d.Batch * d.Groups / (slab * d.vec) * d.parts()
}

func (d depthwise) program() program {
	// Each of a multiprocessor's schedulers has registers of its own, so many for each lane.
	const schedulers, registers, warp, mostBlocks = 4, 512, 32, 16
	slab, teams := d.block()
	warps := schedulers * (registers / (d.registers() + 8))
	p := d.layerProgram(csource.Constants{
		"VEC": d.vec, "BAND": d.band, "STRIP": d.strip, "AHEAD": d.ahead(), "SLAB": slab, "TEAMS": teams, "SUMMED": d.summed,
		"RESIDENT": min(max(warps/ceilDiv(slab*teams, warp), 1), mostBlocks),
	}, "sum_teams.h", "conv_depthwise.cu")
	p.name, p.signature.workspace = fmt.Sprintf("%s%dx%dx%d", depthwiseName, d.nominal.band, d.nominal.strip, d.nominal.vec), true
	p.launches = []launch{{"conv_depthwise", d.blocks(), slab * teams}}
	return p
}
