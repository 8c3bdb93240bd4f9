package hopper

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// schedule divides a product's work, as product.cu describes.
type schedule struct{ teams, groups, tiles, width, clusterRows, clusterColumns int }

// schedules are all that are worth a thought.
var schedules = func() (all []schedule) {
	for _, s := range []schedule{
		{teams: 2, groups: 1, tiles: 2}, {teams: 2, groups: 1, tiles: 3}, {teams: 2, groups: 1, tiles: 1}, {teams: 3, groups: 1, tiles: 2}, {teams: 3, groups: 1, tiles: 1},
		{teams: 1, groups: 2, tiles: 1}, {teams: 1, groups: 2, tiles: 2}, {teams: 1, groups: 3, tiles: 1},
	} {
		for s.width = 64; s.width <= 256 && s.tiles*s.width/2 <= s.mostSums(); s.width += 32 {
			for _, cluster := range [][2]int{{2, 1}, {1, 2}, {1, 1}} {
				s.clusterRows, s.clusterColumns = cluster[0], cluster[1]
				all = append(all, s)
			}
		}
	}
	return all
}()

// mostSums is how many fit in a thread's registers.
func (s schedule) mostSums() int {
	if s.warps() > 8 {
		return 96
	}
	return 192
}

// productKernel is a configuration of product.cu.
type productKernel struct {
	product
	schedule
	stages, slots int
}

func (p product) kernels() []productKernel {
	kernels := make([]productKernel, 0, len(schedules))
	for _, s := range schedules {
		k := productKernel{product: p, schedule: s}
		if k.applies() && k.fit() {
			kernels = append(kernels, k)
		}
	}
	return kernels
}

// likeliestTiles returns the likeliest kernels, but no two that differ only in their clusters.
func (p product) likeliestTiles(most int) (chosen []productKernel) {
	for _, k := range likeliest(p.kernels(), len(schedules)) {
		sameTiles := func(c productKernel) bool {
			return c.teams == k.teams && c.tileRows() == k.tileRows() && c.width == k.width
		}
		if len(chosen) < most && !slices.ContainsFunc(chosen, sameTiles) {
			chosen = append(chosen, k)
		}
	}
	return chosen
}

// forAnyRows returns a kernel whose source does not depend on the rows, so that a new shape compiles nothing.
func (p product) forAnyRows() (k productKernel, ok bool) {
	const usualRows = 2048
	usual := p
	usual.M = usualRows
	alone := slices.DeleteFunc(usual.kernels(), func(c productKernel) bool { return c.cluster() > 1 })
	if len(alone) == 0 {
		return k, false
	}
	k = likeliest(alone, 1)[0]
	k.product = p
	return k, true
}

func (k productKernel) applies() bool {
	// One warpgroup multiplies while the other adds its step's sums, which take registers of their own.
	if k.promotes() && (k.teams > 1 || k.groups != 2 || (k.tiles+1)*k.width/2 > k.mostSums()) {
		return false
	}
	if k.clusterRows > ceilDiv(k.M, k.tileRows()) || k.clusterColumns > ceilDiv(k.columns(), k.tileColumns()) {
		return false
	}
	return !k.transposedB || k.width%64 == 0
}

func (k productKernel) name() string {
	return fmt.Sprintf("hopper/product_%dx%d_t%d_c%dx%d", k.tileRows(), k.width, k.teams, k.clusterRows, k.clusterColumns)
}

func (s schedule) tileRows() int { return s.groups * s.tiles * 64 }
func (s schedule) warps() int    { return s.teams * s.groups * 4 }
func (s schedule) cluster() int  { return s.clusterRows * s.clusterColumns }

func (p product) stepTerms() int { return rowBytes / p.DType.Size() }
func (p product) steps() int     { return ceilDiv(p.K, p.stepTerms()) }

func (k productKernel) tileColumns() int {
	if k.epilogue.Gated {
		return k.width / 2
	}
	return k.width
}

// These count the tiles of clusters.
func (k productKernel) tilesDown() int { return ceilDiv(k.M, k.tileRows()*k.clusterRows) }
func (k productKernel) tilesAcross() int {
	return ceilDiv(k.columns(), k.tileColumns()*k.clusterColumns)
}

func (k productKernel) clusters() int { return min(k.units/k.cluster(), k.tilesDown()*k.tilesAcross()) }

// band is as many tiles across as keep their part of B in the cache, and at least as many as make the tiles in flight a square.
func (k productKernel) band() int {
	const cached = 12 << 20
	width := k.width * k.clusterColumns
	square := int(math.Sqrt(float64(k.units*k.tileRows()*k.width))) / width
	most := max(cached/(width*k.steps()*rowBytes), square, 1)
	return ceilDiv(k.tilesAcross(), ceilDiv(k.tilesAcross(), most))
}

// slotColumns is the most that divide a tile's and fit a row of shared memory.
func (k productKernel) slotColumns() int {
	return min(k.tileColumns()&-k.tileColumns(), rowBytes/k.Result.Size())
}

func (k productKernel) tileSlots() int { return k.tiles * k.tileColumns() / k.slotColumns() }

func (s schedule) stageBytes() int { return (s.tileRows()+s.width)*rowBytes + 2*barrierBytes }

// slotBytes is that of one slot for each warp.
func (k productKernel) slotBytes() int {
	return k.warps() * (16*k.slotColumns()*k.Result.Size() + 2*barrierBytes)
}

func (k productKernel) sharedBytes() int {
	return alignment + k.stages*k.stageBytes() + k.teams*barrierBytes + k.slots*k.slotBytes()
}

// fit spends shared memory on stages and slots, and reports whether there is enough.
func (k *productKernel) fit() bool {
	k.stages, k.slots = 3, min(2, k.tileSlots())
	spare := k.shared - k.sharedBytes()
	spend := func(count *int, most, bytes int) {
		more := min(most-*count, max(spare, 0)/bytes)
		*count, spare = *count+more, spare-more*bytes
	}
	spend(&k.stages, 4, k.stageBytes())
	if k.teams == 1 || k.staged() > 0 {
		spend(&k.slots, k.tileSlots(), k.slotBytes())
	}
	spend(&k.stages, maxStages, k.stageBytes())
	return spare >= 0
}

// cycles estimates the time of the busiest multiprocessor, only well enough to choose what is worth timing.
func (k productKernel) cycles() int {
	const deliveredPerCycle, clusterCost = 72, 800
	loaded := (k.tileRows()/k.clusterColumns + k.width/k.clusterRows) * rowBytes
	read := k.groups * k.tiles * (64 + k.width) * rowBytes
	// Moving bytes slows the products even where it is not the limit.
	step := max(k.tileRows()*k.width*rowElements/productsPerCycle, loaded/deliveredPerCycle) + (4*loaded+read)/sharedPerCycle/16
	if k.tileRows() == 64 {
		step += step / 20 // Each instruction then waits for the sums of the one before.
	}
	products := k.steps() * step
	epilogue := 400 + k.tiles*k.width/2*k.cyclesPerSum()
	rounds := ceilDiv(k.tilesDown()*k.tilesAcross(), k.clusters())
	return max(rounds*products+epilogue, ceilDiv(rounds, k.teams)*(products+epilogue)+(rounds-1)%k.teams*products) + (k.cluster()-1)*clusterCost
}

// cyclesPerSum is roughly what a warp takes to finish one.
func (p product) cyclesPerSum() int {
	work := 0
	for _, n := range p.epilogue.Nodes {
		if slices.Contains(slices.Collect(maps.Values(joined.Activations)), n.Op) && n.Op != expr.Relu {
			work += 8
		} else if n.Op != expr.Load && n.Op != expr.Const {
			work++
		}
	}
	return 5 + work*p.columns()/p.N
}
