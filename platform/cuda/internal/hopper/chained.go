package hopper

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

//go:embed chained.cu
var chainedBody string

//go:embed chained_halves.h
var chainedHalves string

//go:embed chained_codes.h
var chainedCodes string

// chained is a configuration of chained.cu.
type chained struct {
	conv
	next                             conv
	groups                           int // warpgroups in a block, each with 64 pixels
	inputStages, filterStages, slots int
}

// chainShape has the most filters whose sums the second convolution can keep in registers, and the slots that it would like.
type chainShape struct{ groups, mostFilters, slots int }

var (
	halfChains = []chainShape{{2, 256, 4}, {3, 128, 3}, {2, 256, 6}}
	// With more filters than these, codes are as fast apart.
	codeChains = []chainShape{{3, 128, 4}, {2, 128, 4}}
)

// chainedKernels takes a wide result that the next convolution narrows, if there are pixels enough to fill the device.
func (c conv) chainedKernels(next conv) (kernels []chained) {
	if !c.pointwise() || !c.fillsRows() || !next.pointwise() || c.OutChannels < 2*max(next.OutChannels, c.slotFilters()) || c.pixels() < 128*c.units {
		return nil
	}
	shapes := halfChains
	if c.codes != nil {
		shapes = codeChains
	}
	for _, shape := range shapes {
		k := chained{conv: c, next: next, groups: shape.groups}
		if next.OutChannels <= shape.mostFilters && k.fit(shape.slots) && (len(kernels) == 0 || kernels[0].name() != k.name()) {
			kernels = append(kernels, k)
		}
	}
	return kernels
}

// fit spends shared memory on slots and stages, and reports whether there is enough.
func (k *chained) fit(slots int) bool {
	k.inputStages, k.filterStages, k.slots = 1, 2, 2
	fits := func() bool { return k.sharedBytes() <= k.shared }
	grow(&k.slots, 3, fits)
	grow(&k.inputStages, 2, fits)
	grow(&k.slots, slots, fits)
	grow(&k.filterStages, 3, fits)
	grow(&k.inputStages, 3, fits)
	return fits()
}

func (k chained) name() string { return fmt.Sprintf("hopper/chained_g%d_slots%d", k.groups, k.slots) }

func (k chained) tilePixels() int  { return 64 * k.groups }
func (k chained) nextFilters() int { return roundUp(k.next.OutChannels, k.slotFilters()) }

func (k chained) sharedBytes() int {
	return alignment + (roundUp(k.OutChannels, k.slotFilters())+k.nextFilters())*k.tableBytes() +
		k.inputStages*(k.steps()*k.tilePixels()*rowBytes+2*barrierBytes) +
		k.filterStages*((k.steps()*k.slotFilters()+k.nextFilters())*rowBytes+4*barrierBytes) +
		4*k.groups*k.slots*(slotBytes+barrierBytes)
}

func (k chained) source() driver.Source {
	endings := csource.Constants{"NEXT_BIAS": k.next.Bias, "NextActivation": k.next.activation}.Declare() + chainedHalves
	if k.codes != nil {
		own := csource.Constants{"BIAS": k.next.Bias, "RESIDUAL": false}
		endings = "namespace next {\n" + own.Declare() + k.next.rescaler() + "}\n" + chainedCodes
	}
	return k.conv.source("conv_chained", endings+chainedBody, k.slotFilters(), csource.Constants{
		"GROUPS": k.groups, "SHARED_BYTES": k.sharedBytes(), "NEXT_FILTERS": k.next.OutChannels,
		"INPUT_STAGES": k.inputStages, "FILTER_STAGES": k.filterStages, "SLOTS": k.slots,
	})
}

func (k chained) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	pointers := []int{joined.Bias, joined.ShortcutBias, joined.NextBias}
	if k.codes != nil {
		pointers = slices.Concat(codePointers, []int{joined.NextBias, placeNextScale, placeZeroZ})
	}
	return launch{
		blocks: min(ceilDiv(k.pixels(), k.tilePixels()), k.units), threads: 128 * (k.groups + 1), shared: k.sharedBytes(), places: k.places,
		maps: append(k.productMaps(k.tilePixels(), k.slotFilters(), true),
			mapped{joined.NextW, k.next.filterMap(k.slotFilters())},
			mapped{joined.Residual, k.resultMap()}, mapped{joined.Y, k.resultMap()}, mapped{joined.Z, k.next.resultMap()}),
		pointers: pointers, reversible: true,
	}.build(ctx, load, k.source())
}
