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
	// pool is the max pooling of the output, or the zero value.
	pool dnndriver.Window
}

func (t thin) applies() bool {
	// Beyond these, fragments and sums no longer fit in registers.
	const maxChannels, maxSteps, maxFilters = 16, 16, 128
	// A pointwise layer has registers left for more sums, and the copy engine is slow on its rows if they are under 64 bytes.
	narrow := t.pointwise() && t.InChannels < 2*maxChannels && t.OutChannels <= maxFilters*3/2
	return (narrow || t.InChannels <= maxChannels && t.OutChannels <= maxFilters) && t.steps() <= maxSteps && t.w.dilation == 1 &&
		t.h.in*t.w.in*t.InChannels <= math.MaxInt32 && t.w.out <= math.MaxUint16
}

// pooledKernels takes windows of 3×3 at a stride of 2, after a layer so thin that no other kernel suits it.
func (c conv) pooledKernels(pool dnndriver.Window) (kernels []thin) {
	const stripColumns = 28 // of a warpgroup
	t := thin{conv: c, pool: pool}
	usual := pool.Size == dnndriver.Extent{1, 3, 3} && pool.Stride == dnndriver.Extent{1, 2, 2} && pool.Dilation == dnndriver.Extent{1, 1, 1}
	if !usual || max(pool.PadBefore[1], pool.PadBefore[2]) > 1 || !t.applies() || c.fillsRows() || c.Residual || c.shortcut != nil {
		return nil
	}
	for _, shape := range []struct{ groups, rows int }{{2, 4}, {2, 2}, {1, 2}, {2, 1}} {
		t.groups, t.band = min(shape.groups, ceilDiv(pool.Out[2], stripColumns)), 2*shape.rows+1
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
func (t thin) pooled() bool { return t.pool != dnndriver.Window{} }

func (t thin) imageBands() int {
	if t.pooled() {
		return ceilDiv(t.pool.Out[1], t.band/2)
	}
	return ceilDiv(t.h.out, t.band)
}

func (t thin) pitch() int {
	lastWindow := ((t.w.out-1)*t.w.stride-t.w.padBefore)*t.InChannels - t.skip()
	return roundUp(t.margin()+max(t.w.in*t.InChannels, lastWindow+t.segment()), 8)
}

func (t thin) sharedBytes() int {
	const buffers = 2
	rows := (t.band-1)*t.h.stride + t.h.reach() + 1
	return alignment + ceilDiv(t.steps(), 4)*t.filters()*rowBytes + buffers*rows*t.pitch()*t.DType.Size()
}

func (t thin) blocksPerUnit() int {
	const registerFile = 65536
	registers := roundUp(t.filters()*5/8+7*t.steps()+18, 8)
	return max(min(t.blocksInShared(t.sharedBytes()), registerFile/(registers*128*t.groups)), 1)
}

func (t thin) source() driver.Source {
	return t.conv.source("conv_thin", thinBody, t.filters(), csource.Constants{
		"BATCH": t.Batch, "GROUPS": t.groups, "BAND": t.band, "SKIP": t.skip(), "SEGMENT": t.segment(),
		"MARGIN": t.margin(), "PITCH": t.pitch(), "SHARED_BYTES": t.sharedBytes(), "BLOCKS_PER_UNIT": t.blocksPerUnit(),
		"BANDS": t.imageBands(), "POOLED": t.pooled(),
		"POOL_H": t.pool.Out[1], "POOL_W": t.pool.Out[2], "POOL_PAD_H": t.pool.PadBefore[1], "POOL_PAD_W": t.pool.PadBefore[2],
	})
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
