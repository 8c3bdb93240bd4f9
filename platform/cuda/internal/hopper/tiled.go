package hopper

import (
	"context"
	_ "embed"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

//go:embed tiled.cu
var tiledBody string

func (t tiled) source() driver.Source {
	boxes, boxPixels := t.inputBoxes()
	return t.conv.source("conv_tiled", tiledBody, t.filters, csource.Constants{
		"BLOCKS": t.blocks(), "SHARED_BYTES": t.sharedBytes(),
		"TEAMS": t.teams, "TEAM_GROUPS": t.groups, "GROUP_TILES": t.tiles, "PATCH": t.patch, "RESIDENT": t.resident,
		"INPUT_BOXES": boxes, "BOX_PIXELS": boxPixels, "INPUT_STAGES": t.inputStages, "FILTER_STAGES": t.filterStages, "SLOTS": t.slots, "SETS": t.sets,
		"TURNS": t.teams > 1 && t.sets > 1,
	})
}

func (t tiled) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	_, boxPixels := t.inputBoxes()
	l := launch{
		blocks: t.blocks(), threads: 32*t.warps() + 128, shared: t.sharedBytes(), places: t.places,
		maps:     append(t.productMaps(boxPixels, t.filters, t.patch), mapped{joined.Residual, t.resultMap()}, mapped{joined.Y, t.resultMap()}),
		pointers: t.withOperands(joined.Bias, joined.ShortcutBias), reversible: true,
	}
	if t.phaseFilters > 0 {
		l.maps[len(l.maps)-1] = mapped{joined.Z, boxes(t.result(), []int{2 * t.phaseFilters, 2 * t.pixels()}, []int{rowElements, slotBytes / rowBytes})}
	}
	if t.codes != nil {
		l.pointers, l.before = codePointers, t.totalling()
		l.workspace = 4 * t.OutChannels * len(l.before)
	}
	return l.build(ctx, load, t.source())
}
