package gpu

import (
	"fmt"

	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// depthwise is a configuration of src/conv_depthwise.cu.
type depthwise struct {
	conv
	epilogue                                   expr.Epilogue
	vec, band, strip, ahead, threads, resident int
	unrolled                                   bool
}

func (d depthwise) tiles() int {
	w := d.Window
	return ceilDiv(w.Out[1], w.Dilation[1]*d.band) * w.Dilation[1] * ceilDiv(w.Out[2], w.Dilation[2]*d.strip) * w.Dilation[2]
}

// block returns the packs of channels and the tiles of a block. It prefers few idle threads, and then long runs of memory.
func (d depthwise) block() (slab, teams int) {
	const warp, line = 32, 128
	packs, tiles, best := d.Groups/d.vec, d.tiles(), 0.0
	for s := min(packs, d.threads); s > 0; s-- {
		for t := min(tiles, d.threads/s); t > 0 && packs%s == 0; t-- {
			busy := float64(s*tiles) / float64(ceilDiv(s*t, warp)*warp*ceilDiv(tiles, t))
			run := s * d.vec * d.DType.Size()
			if s < packs && run%32 != 0 {
				busy *= 0.7
			}
			score := busy * (1 - 8/float64(8+min(run, line))) * (1 - 8/float64(8+s*t)) * (1 + 0.001*float64(min(t, 8)))
			if score > best {
				slab, teams, best = s, t, score
			}
		}
	}
	return slab, teams
}

func (d depthwise) program() program {
	slab, teams := d.block()
	p := d.conv.program(csource.Constants{
		"VEC": d.vec, "BAND": d.band, "STRIP": d.strip, "AHEAD": d.ahead, "UNROLLED": d.unrolled, "SLAB": slab, "TEAMS": teams,
		"RESIDENT": d.resident, "CONSTANT": d.ConstantW,
	}, "conv_layer.h", "conv_depthwise.cu")
	p.name = fmt.Sprintf("depthwise_%dx%dx%d_a%d_%v_%dx%d_r%d", d.band, d.strip, d.vec, d.ahead, d.unrolled, slab, teams, d.resident)
	p.epilogue, p.overlaps, p.signature.operands = &d.epilogue, true, 7+len(d.epilogue.Operands)
	p.launches = []launch{{"conv_depthwise", d.Batch * d.Groups / (slab * d.vec) * ceilDiv(d.tiles(), teams), slab * teams}}
	return p
}
