package hopper

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// schedule divides a product's work, as product.cu describes.
type schedule struct{ teams, groups, tiles, width, clusterRows, clusterColumns int }

var schedules = []schedule{
	{1, 2, 1, 256, 2, 1}, {1, 2, 1, 256, 1, 1}, {1, 2, 2, 128, 1, 2}, {1, 2, 1, 192, 2, 1}, {1, 2, 2, 192, 1, 2}, {1, 3, 1, 192, 1, 2}, {1, 3, 1, 96, 1, 2}, {1, 2, 1, 128, 2, 1},
	{2, 1, 2, 128, 2, 1}, {2, 1, 2, 128, 1, 1}, {2, 1, 2, 192, 2, 1}, {2, 1, 2, 192, 1, 1}, {2, 1, 1, 256, 2, 1}, {2, 1, 2, 96, 1, 1},
	{3, 1, 1, 192, 2, 1}, {3, 1, 2, 96, 1, 1},
}

// productKernel is a configuration of product.cu.
type productKernel struct {
	product
	schedule
	stages, slots int
}

func (p product) kernels() (kernels []productKernel) {
	for _, s := range schedules {
		k := productKernel{product: p, schedule: s}
		if k.applies() && k.fit() {
			kernels = append(kernels, k)
		}
	}
	return kernels
}

func (k productKernel) applies() bool {
	// One warpgroup multiplies while the other adds its step's sums, which take registers of their own.
	if k.promotes() && (k.teams > 1 || k.groups != 2 || (k.tiles+1)*k.width/2 > 192) {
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

func (k productKernel) sharedBytes() int {
	return alignment + k.stages*((k.tileRows()+k.width)*rowBytes+2*barrierBytes) + k.teams*barrierBytes +
		k.warps()*k.slots*(16*k.slotColumns()*k.Result.Size()+2*barrierBytes)
}

// fit spends shared memory on stages and slots, and reports whether there is enough.
func (k *productKernel) fit() bool {
	k.stages, k.slots = 3, min(2, k.tileSlots())
	fits := func() bool { return k.sharedBytes() <= k.shared }
	grow(&k.stages, 4, fits)
	for slots := range k.tileSlots() {
		if k.teams == 1 || k.staged() > 0 {
			grow(&k.slots, slots+1, fits)
		}
	}
	for stages := range maxStages {
		grow(&k.stages, stages+1, fits)
	}
	return fits()
}

// cycles estimates the time of the busiest multiprocessor, only well enough to choose what is worth timing.
func (k productKernel) cycles() int {
	const deliveredPerCycle, clusterCost = 64, 200
	loaded := (k.tileRows()/k.clusterColumns + k.width/k.clusterRows) * rowBytes
	read := k.groups * k.tiles * (64 + k.width) * rowBytes
	// Moving bytes costs power, and so the clock's rate, even where it is not the limit.
	step := max(k.tileRows()*k.width*rowElements/productsPerCycle, loaded/deliveredPerCycle) + (loaded+read)/sharedPerCycle/12
	products := k.steps() * step
	epilogue := 500 + k.tiles*k.width/2*k.cyclesPerSum()*(k.groups+2)/3
	rounds := ceilDiv(k.tilesDown()*k.tilesAcross(), k.clusters())
	return max(rounds*products+epilogue, ceilDiv(rounds, k.teams)*(products+epilogue)+(rounds-1)%k.teams*products) + (k.cluster()-1)*clusterCost
}

// cyclesPerSum is roughly what a lone warp takes to finish one.
func (p product) cyclesPerSum() int {
	work := 0
	for _, n := range p.epilogue.Nodes {
		if slices.Contains(slices.Collect(maps.Values(activations)), n.Op) && n.Op != expr.Relu {
			work += 20
		} else if n.Op != expr.Load && n.Op != expr.Const {
			work += 2
		}
	}
	return 10 + work*p.columns()/p.N
}
