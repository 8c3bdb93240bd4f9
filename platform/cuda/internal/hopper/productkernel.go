package hopper

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

//go:embed product.cu
var productBody string

//go:embed finish.h
var finishShared string

//go:embed zeropoints.cu
var zeroPointsBody string

//go:embed cluster.h
var clusterInstructions string

// The places of every product's factors, and of a quantised one's vectors.
const (
	placeA     = 0
	placeB     = 1
	placeScale = 4
	placeZero  = 5
	placeZeroA = 6
	placeZeroC = 7
)

// summingWarps is the size of a block of zeropoints.cu.
const summingWarps = 8

func (p product) hasZeroPoints() bool { return p.ZeroA || p.Zero != 0 }

func (k productKernel) source() driver.Source {
	sum, earlyBias := executor.F32, k.Bias == executor.I32
	if k.Integers() {
		sum = executor.U32
	}
	bodies := []string{k.instruction(), instructions, clusterInstructions, k.epilogue.Source(), k.operandLists(), finishShared, productBody}
	if k.hasZeroPoints() {
		bodies = append(bodies, zeroPointsBody)
	}
	if k.DType == executor.F32 {
		bodies = append(bodies, turnBody)
	}
	src := csource.New("product", csource.Constants{
		"T": k.DType, "Code": k.Codes, "Sum": sum, "Result": k.Result, "Bias": cmp.Or(k.Bias, executor.F32), "Scale": cmp.Or(k.Scale, executor.F32),
		"OFFSETS": earlyBias || k.ZeroA, "ZERO": k.Zero != 0, "ZERO_C": k.ZeroC, "EARLY_BIAS": earlyBias, "SUMMING_WARPS": summingWarps, "TURN_SIDE": turnSide,
		"BIAS": k.Bias != 0 && !earlyBias, "SCALE": k.Scale != 0, "RESIDUAL": k.residual, "STAGED": k.staged() > 0,
		"CONSTANT": k.constant, "PROMOTE": k.promotes(), "TRANSPOSED_A": k.transposedA, "TRANSPOSED_B": k.transposedB,
		"TEAMS": k.teams, "TEAM_GROUPS": k.groups, "GROUP_TILES": k.tiles, "WIDTH": k.width,
		"CLUSTER_ROWS": k.clusterRows, "CLUSTER_COLUMNS": k.clusterColumns,
		"STAGES": k.stages, "SLOTS": k.slots, "SLOT_COLUMNS": k.slotColumns(), "SHARED_BYTES": k.sharedBytes(),
	}, bodies...)
	src.Architecture = "sm_90a"
	return src
}

// operandLists defines finish.h's BY_ROW, BY_COLUMN and BY_SLOT.
func (p product) operandLists() string {
	var byRow, byColumn, bySlot string
	for i, o := range p.epilogue.Operands {
		switch item := fmt.Sprintf(" X(e%d)", i); {
		case o.Columns == 1:
			byRow += item
		case o.Period == 1:
			byColumn += item
		case p.at.epilogue+i == p.staged():
			bySlot += item
		}
	}
	return fmt.Sprintf("#define BY_ROW(X)%s\n#define BY_COLUMN(X)%s\n#define BY_SLOT(X)%s\n", byRow, byColumn, bySlot)
}

// instruction defines WGMMA, with both factors in shared memory.
func (k productKernel) instruction() string {
	sum, access, tail := "f32", "+f", "%a, %b, p, 1, 1"
	if k.Integers() {
		sum, access, tail = "s32", "+r", "%a, %b, p"
	} else if k.DType.Size() == 2 {
		bit := map[bool]string{false: ", 0", true: ", 1"}
		tail += bit[k.transposedA] + bit[k.transposedB]
	}
	kind := fmt.Sprintf("k%d.%s.%s.%s", k.stepTerms()/4, sum, ptxTypes[k.DType], ptxTypes[k.Codes])
	return wgmma("WGMMA", kind, k.width, access, tail, slices.Concat(fromShared, []string{predicate})...)
}

func (k productKernel) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	if haste.On(ctx) {
		if general, ok := k.forAnyRows(); ok {
			k = general
		}
	}
	return k.buildExactly(ctx, load)
}

func (k productKernel) buildExactly(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	kernel := launcher.Kernel{Source: k.source(), AnySize: true}
	offsets, rowSums := launcher.Param{At: k.at.bias}, launcher.Param{Kind: launcher.Workspace, At: 4 * k.N}
	if k.ZeroA {
		offsets = launcher.Param{Kind: launcher.Workspace}
	}
	if k.hasZeroPoints() {
		kernel.Launches, kernel.Workspace = append(kernel.Launches, k.zeroPointSums(offsets, rowSums)), 4*(k.N+k.M)
	}
	if k.turns() {
		kernel.Launches, kernel.Workspace = append(kernel.Launches, k.turning()), k.turnedBytes(k.turnedA)+k.turnedBytes(k.turnedB)
	}
	kernel.Launches = append(kernel.Launches, k.launch(offsets, rowSums))
	return kernel.Build(ctx, load)
}

func (p product) zeroPointSums(offsets, rowSums launcher.Param) launcher.Launch {
	rowsOfA, rowsOfB := 0, 0
	if p.Zero != 0 {
		rowsOfA = p.M
	}
	if p.ZeroA {
		rowsOfB = p.N
	}
	return launcher.Launch{
		Function: "zero_point_sums", Options: launcher.Options{Programmatic: true},
		Dims:   driver.LaunchDims{Grid: driver.Dim3{X: ceilDiv(rowsOfA+rowsOfB, summingWarps)}, Block: driver.Dim3{X: 32 * summingWarps}},
		Params: []launcher.Param{{At: placeA}, {At: placeB}, {At: p.at.bias}, {At: placeZero}, {At: placeZeroA}, offsets, rowSums},
		Args:   convert[uint64]([]int{rowsOfA, rowsOfB, p.K}),
	}
}

func (k productKernel) launch(offsets, rowSums launcher.Param) launcher.Launch {
	maps := k.maps()
	l := launcher.Launch{
		Function: "product", Options: launcher.Options{Programmatic: true},
		Dims:   driver.LaunchDims{Grid: driver.Dim3{X: k.clusters() * k.cluster()}, Block: driver.Dim3{X: 32*k.warps() + 128}, SharedMemory: k.sharedBytes()},
		Params: make([]launcher.Param, len(maps)+1), // Patch replaces these.
	}
	l.Params = append(l.Params, []launcher.Param{offsets, {At: placeZero}, rowSums, {At: placeScale}, {At: k.at.bias}, {At: placeZeroC}}...)
	for i := range k.epilogue.Operands {
		l.Params = append(l.Params, launcher.Param{At: k.at.epilogue + i})
	}
	if k.cluster() > 1 {
		l.Options.Cluster = driver.Dim3{X: k.cluster()}
	}
	// These are product.cu's Sizes, whose last says to go backwards.
	forwards := convert[uint32]([]int{k.M, k.columns(), k.steps(), k.tilesDown(), k.tilesAcross(), k.band(), 0})
	backwards := append(slices.Clone(forwards[:len(forwards)-1]), 1)
	l.Patch = func(call *driver.Call, params []unsafe.Pointer) error {
		params[len(maps)] = unsafe.Pointer(&forwards[0])
		if direction(&operands{joined.X: call.Operands[placeA], joined.Y: call.Operands[k.at.c]}, true) {
			params[len(maps)] = unsafe.Pointer(&backwards[0])
		}
		return encodeMaps(call, maps, k.operandsOf(call), params)
	}
	return l
}

// maps describes the factors, the staged matrix and the result.
func (k productKernel) maps() []mapped {
	partsOfB := k.clusterRows
	if k.epilogue.Gated {
		partsOfB = 2
	}
	slot := matrixBoxes(k.Result, k.M, k.columns(), k.leadingC, 16, k.slotColumns())
	return []mapped{
		{placeA, k.factorBoxes(k.M, k.leadingA, k.transposedA, k.tileRows(), k.clusterColumns)},
		{placeB, k.factorBoxes(k.N, k.leadingB, k.transposedB, k.width, partsOfB)},
		{cmp.Or(k.staged(), k.at.c), slot}, {k.at.c, slot},
	}
}

// factorBoxes copies the parts of a tile's step, as product.cu's copy_factor takes them.
func (p product) factorBoxes(rows, leading int, transposed bool, tileRows, parts int) encoder {
	if transposed {
		return matrixBoxes(p.DType, p.K, rows, leading, p.stepTerms()/parts, rowElements)
	}
	if p.DType == executor.F32 {
		// The copy engine rounds to TF32, where the tensor cores would cut bits off and make every product too small.
		return tiledMap(cu.TensorMapTFloat32, []int{p.K, rows}, inBytes(p.DType, []int{leading}), []int{p.stepTerms(), tileRows / parts}, cu.Swizzle128B)
	}
	return matrixBoxes(p.DType, rows, p.K, leading, tileRows/parts, p.stepTerms())
}

// matrixBoxes copies a matrix in boxes that are swizzled over their whole width.
func matrixBoxes(t executor.DType, rows, columns, leading, boxRows, boxColumns int) encoder {
	swizzles := map[int]cu.TensorMapSwizzle{32: cu.Swizzle32B, 64: cu.Swizzle64B, 128: cu.Swizzle128B}
	return swizzledBoxes(t, []int{columns, rows}, []int{leading}, []int{boxColumns, boxRows}, swizzles[boxColumns*t.Size()])
}
