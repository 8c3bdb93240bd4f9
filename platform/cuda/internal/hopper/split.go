package hopper

import (
	"context"
	_ "embed"
	"fmt"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

//go:embed split.cu
var splitBody string

// split is a configuration of split.cu.
type split struct {
	conv
	groups  int // warpgroups in a block, each with 64 pixels
	filters int
	ways    int // blocks in a cluster
}

// splitKernels returns the configurations whose blocks all fit on the device at once.
func (c conv) splitKernels() (kernels []split) {
	if !c.pointwise() && !c.gathers() {
		return nil
	}
	for _, groups := range []int{1, 2} {
		for _, filters := range []int{32, 64, 96, 128} {
			for _, ways := range []int{1, 2, 3, 4, 6, 8} {
				s := split{c, groups, filters, ways}
				useful := ways <= c.steps() && filters <= roundUp(c.OutChannels, 32) && 64*groups <= roundUp(c.pixels(), 64)
				if useful && s.blocks() <= s.room() {
					kernels = append(kernels, s)
				}
			}
		}
	}
	return kernels
}

func (s split) name() string {
	return fmt.Sprintf("hopper/split_%dx%d_k%d", s.tilePixels(), s.filters, s.ways)
}

func (s split) tilePixels() int { return 64 * s.groups }
func (s split) stages() int     { return ceilDiv(s.steps(), s.ways) }

func (s split) blocks() int {
	return ceilDiv(s.pixels(), s.tilePixels()) * ceilDiv(s.OutChannels, s.filters) * s.ways
}

func (s split) sumBytes() int {
	const square = 16 * 16
	return roundUp(s.tilePixels()*s.filters/square, s.ways) * square * 4
}

func (s split) sharedBytes() int {
	stageBytes := s.stages() * (s.tilePixels() + s.filters) * rowBytes
	if s.ways == 1 {
		return alignment + max(stageBytes, s.sumBytes()) + barrierBytes*s.stages()
	}
	return alignment + stageBytes + s.sumBytes() + barrierBytes*s.stages()
}

// room is the number of blocks that the device holds at once.
func (s split) room() int {
	const mostWarpgroups = 4 // whose registers fit
	return s.units * min(s.blocksInShared(s.sharedBytes()), mostWarpgroups/s.groups)
}

// cycles estimates the time from the end of the kernel before, only well enough to choose what is worth timing.
func (s split) cycles() int {
	const exchange, lateStart = 500, 1000
	rows, each := s.tilePixels()+s.filters, ceilDiv(s.blocks(), s.units)
	// With room for two such kernels, the filters arrive early.
	early := 2*s.blocks() <= s.room()
	if early && s.ConstantW {
		rows -= s.filters * 3 / 4
	}
	step := max(rows*rowBytes/cachePerCycle/2, s.tilePixels()*s.filters*rowElements/productsPerCycle)
	cycles := each * (s.stages()*step + 2*s.sumBytes()/sharedPerCycle)
	if s.ways > 1 {
		cycles += exchange + each*s.sumBytes()/cachePerCycle/2
	}
	if !early {
		cycles += lateStart
	}
	return cycles
}

func (s split) source() driver.Source {
	return s.conv.source("conv_split", splitBody, s.filters, csource.Constants{
		"GROUPS": s.groups, "SPLIT": s.ways, "POINTWISE": s.pointwise(), "SHARED_BYTES": s.sharedBytes(),
	})
}

func (s split) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	return launch{
		blocks: s.blocks(), threads: 128 * s.groups, shared: s.sharedBytes(), cluster: s.ways, places: s.places,
		maps:     s.productMaps(s.tilePixels(), s.filters, s.pointwise()),
		pointers: s.withOperands(joined.Bias, joined.ShortcutBias, joined.Residual, joined.Y),
	}.build(ctx, load, s.source())
}
