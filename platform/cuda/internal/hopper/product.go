package hopper

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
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

// The places of a product's operands. The residual is a plain product's, and those after it a quantised one's.
const (
	placeA = iota
	placeB
	placeC
	placeBias
	placeScale
	placeZero
	placeZeroA
	placeZeroC
	placeResidual = placeScale
)

// leastRows leaves fewer to the kernels that stream their weights.
const leastRows = 17

// product is a problem that product.cu may suit. A plain one is described as if it were quantised, with no scale.
type product struct {
	blasdriver.QuantizedGEMM
	units, shared                int
	leadingA, leadingB, leadingC int
	// A factor is transposed if its terms are not adjacent.
	transposedA, transposedB bool
	residual, constant       bool
	epilogue                 expr.Epilogue
	firstOfEpilogue          int
}

var activations = map[blasdriver.Activation]expr.Op{
	blasdriver.Relu: expr.Relu, blasdriver.Relu6: expr.Relu6, blasdriver.Sigmoid: expr.Sigmoid, blasdriver.Tanh: expr.Tanh,
	blasdriver.Gelu: expr.Gelu, blasdriver.GeluTanh: expr.GeluTanh, blasdriver.Silu: expr.Silu,
}

// activated is the epilogue that applies an activation.
func activated(a blasdriver.Activation, t executor.DType) expr.Epilogue {
	e := expr.Plain()
	if a != blasdriver.Identity {
		e.Nodes = append(e.Nodes, expr.Node{Op: activations[a], Type: t, Args: []expr.Ref{0}})
	}
	return e
}

// QuantizedGEMM offers kernels for a product whose factors both have eight bits.
func QuantizedGEMM(desc driver.Description, q blasdriver.QuantizedGEMM) []driver.Candidate {
	l := joined.Layer{Quantized: &q, Epilogue: expr.Plain()}
	if q.Relu {
		q.Relu, l.Epilogue = false, activated(blasdriver.Relu, executor.F32)
	}
	return products(desc, l)
}

// products offers the likeliest configurations of product.cu.
func products(desc driver.Description, l joined.Layer) []driver.Candidate {
	p, ok := newProduct(desc, l)
	if !ok {
		return nil
	}
	return offer(likeliest(p.kernels(), 4))
}

func newProduct(desc driver.Description, l joined.Layer) (p product, ok bool) {
	p = product{units: desc.ComputeUnits, shared: desc.SharedMemory, constant: l.Constant, epilogue: l.Epilogue, firstOfEpilogue: l.FirstOfEpilogue()}
	switch g, q := l.GEMM, l.Quantized; {
	case g != nil:
		p.QuantizedGEMM = blasdriver.QuantizedGEMM{DType: g.DType, Codes: g.DType, Result: g.DType, M: g.M, N: g.N, K: g.K}
		p.leadingA, p.leadingB, p.leadingC, p.residual = g.LeadingA, g.LeadingB, g.LeadingC, g.Residual
		p.transposedA, p.transposedB = g.TransposeA, !g.TransposeB
		if g.Bias {
			p.Bias = g.DType
		}
		ok = g.DType.Size() == 2 && len(g.Batch) == 0 && g.Unscaled
	case q != nil:
		p.QuantizedGEMM, p.leadingA, p.leadingB, p.leadingC = *q, q.K, q.K, q.N
		floats := q.DType.IsFloat8() && q.Codes.IsFloat8() && q.Zero == 0
		ok = (floats || q.Integers()) && q.Batch == 1 && q.Bits == 8 && q.Groups() == 1 && !q.Relu
	}
	if !ok {
		return p, false
	}
	if l.Epilogue.Gated {
		p.leadingC = p.columns()
	}
	// The copy engine wants rows that start at multiples of 16 bytes, and numbers them in 32 bits.
	aligned := ((p.leadingA|p.leadingB)*p.DType.Size()|(p.leadingC|p.columns())*p.Result.Size())%16 == 0
	return p, aligned && desc.Architecture == "sm_90" && l.Norm == nil && ptxTypes[p.DType] != "" && ptxTypes[p.Codes] != "" &&
		p.M >= leastRows && p.K > 0 && max(p.M, p.N, p.K) <= math.MaxInt32/2
}

// columns counts the result's.
func (p product) columns() int {
	if p.epilogue.Gated {
		return p.N / 2
	}
	return p.N
}

func (p product) promotes() bool { return p.DType.IsFloat8() && !p.FastSums }

func (k productKernel) source() driver.Source {
	sum, half, bodies := executor.F32, executor.F16, []string{k.instruction(), instructions, clusterInstructions, k.epilogue.Source(), k.operandLists(), finishShared, productBody}
	if k.Integers() {
		sum = executor.U32
	}
	if k.staged() > 0 {
		half = k.Result
	}
	if k.ZeroA || k.Zero != 0 {
		bodies = append(bodies, zeroPointsBody)
	}
	earlyBias := k.Bias == executor.I32
	src := csource.New("product", csource.Constants{
		"T": half, "Factor": k.DType, "Code": k.Codes, "Sum": sum, "Result": k.Result, "Bias": cmp.Or(k.Bias, executor.F32), "Scale": cmp.Or(k.Scale, executor.F32),
		"OFFSETS": earlyBias || k.ZeroA, "ZERO": k.Zero != 0, "ZERO_C": k.ZeroC, "EARLY_BIAS": earlyBias, "SUMMING_WARPS": summingWarps,
		"BIAS": k.Bias != 0 && !earlyBias, "SCALE": k.Scale != 0, "RESIDUAL": k.residual, "STAGED": k.staged() > 0, "CONSTANT": k.constant, "PROMOTE": k.promotes(),
		"TRANSPOSED_A": k.transposedA, "TRANSPOSED_B": k.transposedB,
		"TEAMS": k.teams, "TEAM_GROUPS": k.groups, "GROUP_TILES": k.tiles, "WIDTH": k.width,
		"CLUSTER_ROWS": k.clusterRows, "CLUSTER_COLUMNS": k.clusterColumns,
		"STAGES": k.stages, "SLOTS": k.slots, "SLOT_COLUMNS": k.slotColumns(), "SHARED_BYTES": k.sharedBytes(),
	}, bodies...)
	src.Architecture = "sm_90a"
	return src
}

// staged returns the place of a matrix like the result for the copy engine to fetch, or 0 if there is none.
func (p product) staged() int {
	i := slices.Index(p.epilogue.Operands, expr.EpilogueOperand{Type: p.Result, Columns: p.columns(), Repeat: 1})
	switch {
	case p.residual:
		return placeResidual
	case i >= 0 && p.Result.Size() == 2:
		return p.firstOfEpilogue + i
	}
	return 0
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
		case p.firstOfEpilogue+i == p.staged():
			bySlot += item
		}
	}
	return fmt.Sprintf("#define BY_ROW(X)%s\n#define BY_COLUMN(X)%s\n#define BY_SLOT(X)%s\n", byRow, byColumn, bySlot)
}

var ptxTypes = map[executor.DType]string{
	executor.F16: "f16", executor.BF16: "bf16", executor.F8E4M3: "e4m3", executor.F8E5M2: "e5m2", executor.I8: "s8", executor.U8: "u8",
}

// instruction defines WGMMA, with both factors in shared memory.
func (k productKernel) instruction() string {
	sum, constraint, options := "f32", "f", ", 1, 1"
	if k.Integers() {
		sum, constraint, options = "s32", "r", ""
	} else if k.DType.Size() == 2 {
		bit := map[bool]string{false: ", 0", true: ", 1"}
		options += bit[k.transposedA] + bit[k.transposedB]
	}
	n := k.width / 2
	registers, operands := make([]string, n), make([]string, n)
	for i := range n {
		registers[i], operands[i] = fmt.Sprintf("%%%d", i), fmt.Sprintf(`"+%s"(d[%d])`, constraint, i)
	}
	text := fmt.Sprintf("{ .reg .pred p; setp.ne.u32 p, %%%d, 0; wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s {%s}, %%%d, %%%d, p%s; }",
		n+2, k.width, 32/k.DType.Size(), sum, ptxTypes[k.DType], ptxTypes[k.Codes], strings.Join(registers, ", "), n, n+1, options)
	return fmt.Sprintf("#define WGMMA(d, a, b, accumulate) asm volatile(%q : %s : %s)\n", text, strings.Join(operands, ", "), `"l"(a), "l"(b), "r"(accumulate)`)
}

// productSizes is product.cu's Sizes.
type productSizes struct{ rows, columns, steps, tilesDown, tilesAcross, band, backwards uint32 }

func (k productKernel) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	kernel := launcher.Kernel{Source: k.source(), AnySize: true}
	offsets, rowSums := launcher.Param{At: placeBias}, launcher.Param{Kind: launcher.Workspace, At: 4 * k.N}
	if k.ZeroA {
		offsets = launcher.Param{Kind: launcher.Workspace}
	}
	if k.ZeroA || k.Zero != 0 {
		kernel.Launches, kernel.Workspace = append(kernel.Launches, k.zeroPointSums(offsets, rowSums)), 4*(k.N+k.M)
	}
	kernel.Launches = append(kernel.Launches, k.launch(offsets, rowSums))
	return kernel.Build(ctx, load)
}

const summingWarps = 8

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
		Params: []launcher.Param{{At: placeA}, {At: placeB}, {At: placeBias}, {At: placeZero}, {At: placeZeroA}, offsets, rowSums},
		Args:   convert[uint64]([]int{rowsOfA, rowsOfB, p.K}),
	}
}

func (k productKernel) launch(offsets, rowSums launcher.Param) launcher.Launch {
	partsOfB := k.clusterRows
	if k.epilogue.Gated {
		partsOfB = 2
	}
	slot := matrixBoxes(k.Result, k.M, k.columns(), k.leadingC, 16, k.slotColumns())
	maps := []mapped{
		{placeA, k.factorBoxes(k.M, k.leadingA, k.transposedA, k.tileRows(), k.clusterColumns)},
		{placeB, k.factorBoxes(k.N, k.leadingB, k.transposedB, k.width, partsOfB)},
		{cmp.Or(k.staged(), placeC), slot}, {placeC, slot},
	}
	only := launcher.Launch{
		Function: "product", Options: launcher.Options{Programmatic: true},
		Dims:   driver.LaunchDims{Grid: driver.Dim3{X: k.clusters() * k.cluster()}, Block: driver.Dim3{X: 32*k.warps() + 128}, SharedMemory: k.sharedBytes()},
		Params: slices.Concat(make([]launcher.Param, len(maps)+1), []launcher.Param{offsets, {At: placeZero}, rowSums, {At: placeScale}, {At: placeBias}, {At: placeZeroC}}),
	}
	for i := range k.epilogue.Operands {
		only.Params = append(only.Params, launcher.Param{At: k.firstOfEpilogue + i})
	}
	if k.cluster() > 1 {
		only.Options.Cluster = driver.Dim3{X: k.cluster()}
	}
	forwards := productSizes{uint32(k.M), uint32(k.columns()), uint32(k.steps()), uint32(k.tilesDown()), uint32(k.tilesAcross()), uint32(k.band()), 0}
	only.Patch = func(call *driver.Call, params []unsafe.Pointer) error {
		sizes, encoded := forwards, make([]cu.TensorMap, len(maps))
		if direction(&operands{joined.X: call.Operands[placeA], joined.Y: call.Operands[placeC]}, true) {
			sizes.backwards = 1
		}
		params[len(maps)] = unsafe.Pointer(&sizes)
		return call.Stream.(cu.Current).Do(func() error {
			for i, m := range maps {
				params[i] = unsafe.Pointer(&encoded[i])
				if err := m.encode(&encoded[i], call.Operands[m.place]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return only
}

// factorBoxes copies the parts of a tile's step, as product.cu's copy_factor takes them.
func (p product) factorBoxes(rows, leading int, transposed bool, tileRows, parts int) encoder {
	if transposed {
		return matrixBoxes(p.DType, p.K, rows, leading, p.stepTerms()/parts, rowElements)
	}
	return matrixBoxes(p.DType, rows, p.K, leading, tileRows/parts, p.stepTerms())
}

// matrixBoxes copies a matrix of any type in boxes, which are swizzled over their whole width.
func matrixBoxes(t executor.DType, rows, columns, leading, boxRows, boxColumns int) encoder {
	element := map[int]cu.TensorMapDataType{1: cu.TensorMapUint8, 2: cu.TensorMapUint16, 4: cu.TensorMapUint32}[t.Size()]
	swizzle := map[int]cu.TensorMapSwizzle{32: cu.Swizzle32B, 64: cu.Swizzle64B, 128: cu.Swizzle128B}[boxColumns*t.Size()]
	sizes, stride := convert[uint64]([]int{columns, rows}), uint64(leading*t.Size())
	box, steps := convert[uint32]([]int{boxColumns, boxRows}), []uint32{1, 1}
	return func(m *cu.TensorMap, p driver.Ptr) error {
		return cu.TensorMapEncodeTiled(m, element, 2, uintptr(p), &sizes[0], &stride, &box[0], &steps[0], cu.InterleaveNone, swizzle, cu.L2Promotion128B, cu.FillZero)
	}
}
