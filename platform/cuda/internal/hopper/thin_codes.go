package hopper

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

//go:embed thin_codes.cu
var thinCodesBody string

const (
	wordChannels    = 4
	thinCodesBlocks = 2 // on a multiprocessor
	thinCodesWidth  = 64
)

// thinCodes is a configuration of thin_codes.cu.
type thinCodes struct {
	conv
	poolH, poolW axis
	band         int // stored rows that a block takes at a time
}

// unpooled is the pooling that leaves the results along an axis as they are.
func unpooled(a axis) axis { return axis{in: a.out, out: a.out, size: 1, stride: 1, dilation: 1} }

func (c conv) thinCodesKernels(poolH, poolW axis) (kernels []thinCodes) {
	const mostFours = 16 // whose fragments fit in registers
	t := thinCodes{conv: c, poolH: poolH, poolW: poolW}
	if c.InChannels > wordChannels || t.fours() > mostFours || c.h.in*c.w.in*c.InChannels > math.MaxInt32 || c.w.out > math.MaxUint16 {
		return nil
	}
	fits := func() bool { return c.blocksInShared(t.sharedBytes()) >= thinCodesBlocks }
	for _, pixels := range []int{1792, 896, 448} {
		t.band = min(ceilDiv(pixels, c.w.out*poolH.stride), poolH.out)
		for t.band > 1 && !fits() {
			t.band--
		}
		if fits() && !slices.ContainsFunc(kernels, func(k thinCodes) bool { return k.band == t.band }) {
			kernels = append(kernels, t)
		}
	}
	return kernels
}

func (t thinCodes) name() string { return fmt.Sprintf("hopper/thin_rows%d", t.band) }
func (t thinCodes) pooled() bool { return t.poolH != unpooled(t.h) || t.poolW != unpooled(t.w) }
func (t thinCodes) fours() int   { return t.h.size * ceilDiv(t.w.size, 4) }
func (t thinCodes) margin() int  { return roundUp(t.w.padBefore, 4) }

func (t thinCodes) pitch() int {
	lastTap := (t.w.out-1)*t.w.stride - t.w.padBefore + (roundUp(t.w.size, 4)-1)*t.w.dilation
	return roundUp(t.margin()+max(t.w.in, lastTap+1), 4)
}

func (t thinCodes) sharedBytes() int {
	rows := t.poolH.span(t.band)
	bytes := alignment + ceilDiv(t.fours(), 8)*thinCodesWidth*rowBytes + wordChannels*t.pitch()*t.h.span(rows)
	if t.pooled() {
		bytes += (rows*t.w.out + 1) * thinCodesWidth
	}
	return bytes
}

func (t thinCodes) source() driver.Source {
	constants := csource.Constants{
		"BATCH": t.Batch, "BAND": t.band, "MARGIN": t.margin(), "PITCH": t.pitch(), "SHARED_BYTES": t.sharedBytes(), "POOLED": t.pooled(),
	}
	describeWindows(constants, "POOL_", t.poolH, t.poolW)
	return t.conv.source("conv_thin_codes", thinCodesBody, thinCodesWidth, constants)
}

func (t thinCodes) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	filterTiles := ceilDiv(t.OutChannels, thinCodesWidth)
	return launch{
		blocks:  filterTiles * min(t.Batch*ceilDiv(t.poolH.out, t.band), ceilDiv(thinCodesBlocks*t.units, filterTiles)),
		threads: 256, shared: t.sharedBytes(), places: t.places, pointers: append([]int{joined.X, joined.W, joined.Y}, codePointers...),
	}.build(ctx, load, t.source())
}
