package hopper

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

//go:embed thin.cu
var thinBody string

// thin is a configuration of thin.cu.
type thin struct {
	conv
	groups int // warpgroups in a block
	band   int // output rows that a block takes at a time
	// poolH and poolW are the max pooling of the output, or zero values.
	poolH, poolW axis
}

func (t thin) applies() bool {
	// Beyond these, fragments and sums no longer fit in registers.
	const maxChannels, maxSteps, maxFilters = 16, 16, 128
	// A pointwise layer has registers left for more sums, and the copy engine is slow on its rows if they are under 64 bytes.
	narrow := t.pointwise() && t.InChannels < 2*maxChannels && t.OutChannels <= maxFilters*3/2
	return (narrow || t.InChannels <= maxChannels && t.OutChannels <= maxFilters) && t.steps() <= maxSteps && t.w.dilation == 1 &&
		t.h.in*t.w.in*t.InChannels <= math.MaxInt32 && t.w.out <= math.MaxUint16
}

// pooledKernels takes windows that halve the output, after a layer so thin that no other kernel suits it.
func (c conv) pooledKernels(pool dnndriver.Window) (kernels []thin) {
	t := thin{conv: c, poolH: axisOf(pool, 1), poolW: axisOf(pool, 2)}
	halves := func(a axis) bool {
		return (a.size == 2 || a.size == 3) && a.stride == 2 && a.dilation == 1 && a.padBefore <= 1
	}
	if !halves(t.poolH) || !halves(t.poolW) || !t.applies() || c.fillsRows() || c.Residual || c.shortcut != nil {
		return nil
	}
	stripColumns := map[int]int{2: 32, 3: 28}[t.poolW.size] // of a warpgroup
	for _, shape := range []struct{ groups, rows int }{{2, 4}, {2, 2}, {1, 2}, {2, 1}} {
		t.groups, t.band = min(shape.groups, ceilDiv(t.poolW.out, stripColumns)), t.poolH.span(shape.rows)
		if shape.rows == 1 || 2*t.bands() >= c.units {
			kernels = t.addTo(kernels)
		}
	}
	return kernels
}

func (c conv) thinKernels() (kernels []thin) {
	t := thin{conv: c}
	if !t.applies() {
		return nil
	}
	for _, shape := range []struct{ groups, pixels int }{{2, 896}, {2, 448}, {1, 448}, {1, 224}} {
		t.groups, t.band = shape.groups, min(ceilDiv(shape.pixels, c.w.out), c.h.out)
		for t.band > 1 && (t.sharedBytes() > c.shared/2 || t.bands() < c.units) {
			t.band /= 2
		}
		kernels = t.addTo(kernels)
	}
	return kernels
}

// addTo appends t if it fits and is new.
func (t thin) addTo(kernels []thin) []thin {
	if t.sharedBytes() > t.shared || slices.ContainsFunc(kernels, func(k thin) bool { return k.name() == t.name() }) {
		return kernels
	}
	return append(kernels, t)
}

func (t thin) name() string { return fmt.Sprintf("hopper/thin_g%d_rows%d", t.groups, t.band) }

// skip is 1 where every window starts at an odd element.
func (t thin) skip() int {
	if t.w.stride*t.InChannels%2 != 0 {
		return 0
	}
	return t.w.padBefore * t.InChannels % 2
}

func (t thin) segment() int { return roundUp(t.skip()+t.w.size*t.InChannels, 2) }
func (t thin) steps() int   { return ceilDiv(t.h.size*t.segment(), 16) }
func (t thin) filters() int { return roundUp(t.OutChannels, 32) }
func (t thin) margin() int  { return roundUp(t.w.padBefore*t.InChannels+t.skip(), 8) }
func (t thin) bands() int   { return t.Batch * t.imageBands() }
func (t thin) pooled() bool { return t.poolH != axis{} }

func (t thin) imageBands() int {
	if t.pooled() {
		return ceilDiv(t.poolH.out, t.band/2)
	}
	return ceilDiv(t.h.out, t.band)
}

func (t thin) pitch() int {
	lastWindow := ((t.w.out-1)*t.w.stride-t.w.padBefore)*t.InChannels - t.skip()
	return roundUp(t.margin()+max(t.w.in*t.InChannels, lastWindow+t.segment()), 8)
}

func (t thin) sharedBytes() int {
	const buffers = 2
	return alignment + ceilDiv(t.steps(), 4)*t.filters()*rowBytes + buffers*t.h.span(t.band)*t.pitch()*t.DType.Size()
}

func (t thin) blocksPerUnit() int {
	const registerFile = 65536
	registers := roundUp(t.filters()*5/8+7*t.steps()+18, 8)
	return max(min(t.blocksInShared(t.sharedBytes()), registerFile/(registers*128*t.groups)), 1)
}

func (t thin) source() driver.Source {
	constants := csource.Constants{
		"BATCH": t.Batch, "GROUPS": t.groups, "BAND": t.band, "SKIP": t.skip(), "SEGMENT": t.segment(),
		"MARGIN": t.margin(), "PITCH": t.pitch(), "SHARED_BYTES": t.sharedBytes(), "BLOCKS_PER_UNIT": t.blocksPerUnit(),
		"BANDS": t.imageBands(), "POOLED": t.pooled(),
	}
	describeWindows(constants, "POOL_", t.poolH, t.poolW)
	return t.conv.source("conv_thin", thinBody, t.filters(), constants)
}

func (t thin) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	result := joined.Y
	if t.pooled() {
		result = joined.Z
	}
	return launch{
		blocks: min(t.bands(), t.units*t.blocksPerUnit()), threads: 128 * t.groups, shared: t.sharedBytes(), places: t.places,
		pointers: t.withOperands(joined.X, joined.W, joined.Bias, joined.Residual, result),
	}.build(ctx, load, t.source())
}
