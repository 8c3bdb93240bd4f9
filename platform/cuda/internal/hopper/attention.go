package hopper

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

//go:embed attention.cu
var attentionBody string

// The places of attention's operands, after Q, K and V.
const (
	placeMask      = 3
	placeY         = 4
	placeLogSumExp = 5
	placeLengths   = 6
	placeSpans     = 7
)

// attention is a configuration of attention.cu.
type attention struct {
	joined.Attention
	pace
	units, shared int
}

// pace is how a block works: its warpgroups, and the keys in a step.
type pace struct{ groups, step int }

// paces lists, by the blocks of 64 columns in a head, those that fit the registers. The first suits any length.
var paces = [][]pace{
	1: {{3, 128}, {4, 64}, {2, 128}},
	2: {{2, 128}, {3, 64}},
	3: {{2, 64}},
	4: {{2, 64}},
}

// Attention offers kernels for half types, where there are queries enough to fill a warpgroup's 64 rows.
func Attention(desc driver.Description, p joined.Attention) []driver.Candidate {
	// With Lengths there is no trial, and fewer queries may do better with their keys split among blocks.
	fewestQueries, fewestUntried := 32, 128
	if p.Hasty {
		fewestQueries, fewestUntried = 2, 2
	}
	a := attention{Attention: p, units: desc.ComputeUnits, shared: desc.SharedMemory}
	strided := func(v dnndriver.HeadView, length, heads int) bool {
		return v.Offset%8 == 0 && !slices.ContainsFunc(a.strides(v, length, heads), func(s int) bool { return s <= 0 || s%8 != 0 })
	}
	if desc.Architecture != "sm_90" || p.DType != executor.F16 && p.DType != executor.BF16 || p.Backward || p.Pages != 0 ||
		p.Queries < fewestQueries || p.Lengths != 0 && p.Queries < fewestUntried ||
		(p.KeySize|p.ValueSize)%8 != 0 || a.blocks() >= len(paces) ||
		!strided(p.Q, p.Queries, p.Heads) || !strided(p.K, p.Keys, p.KeyHeads) ||
		!strided(p.V, p.Keys, p.KeyHeads) || !strided(p.Y, p.Queries, p.Heads) ||
		max(p.Batch*p.Heads*p.Queries, p.Keys) > math.MaxInt32/4 {
		return nil
	}
	var kernels []attention
	for _, a.pace = range paces[a.blocks()] {
		if a.slots() >= 2 {
			kernels = append(kernels, a)
		}
	}
	return offer(kernels)
}

func (a attention) name() string { return fmt.Sprintf("hopper/attention_%dx%d", a.rows(), a.step) }
func (a attention) rows() int    { return 64 * a.groups }
func (a attention) blocks() int  { return ceilDiv(max(a.KeySize, a.ValueSize), rowElements) }
func (a attention) jobs() int    { return a.Batch * a.Heads * ceilDiv(a.Queries, a.rows()) }

// slots is how many steps of keys or values fit beside the queries of two jobs.
func (a attention) slots() int {
	const most = 10
	return min((a.shared-a.sharedBytes(0))/(a.step*a.blocks()*rowBytes), most)
}

func (a attention) sharedBytes(slots int) int {
	const barriersAndJobs = 512
	return alignment + barriersAndJobs + (2*a.rows()+slots*a.step)*a.blocks()*rowBytes
}

// attentionSizes is Sizes in attention.cu.
type attentionSizes struct {
	batches, queries, keys, diagonal, section, maskBatches int32
	mask, spans                                            [3]int64
}

func (a attention) sizes() attentionSizes {
	const cached = 16 << 20 // bytes of keys and values
	group := a.Heads / a.KeyHeads
	section := min(max(cached/(2*a.Keys*(a.KeySize+a.ValueSize)), 1)*group, a.Batch*a.Heads)
	if !a.Causal && !a.Spans {
		section = group // All jobs cost the same, so those that share keys may as well run at once.
	}
	n := attentionSizes{batches: int32(a.Batch), queries: int32(a.Queries), keys: int32(a.Keys), diagonal: int32(a.Diagonal), section: int32(section)}
	n.maskBatches = int32(max(a.MaskDims[0], 1))
	strides := a.MaskStrides()
	for axis, stride := range strides[:3] {
		n.mask[axis], n.spans[axis] = int64(stride), int64(stride/max(a.MaskDims[3], 1))
	}
	return n
}

func (a attention) source() driver.Source {
	scores, results := a.step, roundUp(a.ValueSize, rowElements)
	src := csource.New("attention", csource.Constants{
		"T": a.DType, "HEADS": a.Heads, "KEY_HEADS": a.KeyHeads, "KEY_SIZE": a.KeySize, "VALUE_SIZE": a.ValueSize,
		"SCALE": a.Scale, "CAP": a.Cap, "CAUSAL": a.Causal, "STATISTICS": a.Statistics,
		"MASKED": a.Mask != 0, "Mask": cmp.Or(a.Mask, a.DType), "MASK_KEYS": a.MaskDims[3] > 1, "SPANS": a.Spans,
		"RAGGED": a.Lengths != 0, "Length": cmp.Or(a.Lengths, executor.I32),
		"GROUPS": a.groups, "STEP": a.step, "SLOTS": a.slots(), "SHARED_BYTES": a.sharedBytes(a.slots()),
	},
		wgmma("FIRST_DOTS", halfProduct(a.DType), scores, "=f", "%a, %b, 0, 1, 1, 0, 0", fromShared...),
		wgmma("MORE_DOTS", halfProduct(a.DType), scores, "+f", "%a, %b, 1, 1, 1, 0, 0", fromShared...),
		wgmma("WEIGHTED_SUM", halfProduct(a.DType), results, "+f", "{%a, %b, %c, %d}, %e, 1, 1, 1, 1", fromRegisters...),
		instructions, attentionBody)
	src.Architecture = "sm_90a"
	return src
}

// strides lists a view's, innermost first. The copy engine wants a valid one even for an axis of one element.
func (a attention) strides(v dnndriver.HeadView, length, heads int) []int {
	strides := []int{v.Position, v.Head, v.Batch}
	for i, size := range []int{length, heads, a.Batch} {
		if size == 1 {
			strides[i] = rowElements
		}
	}
	return strides
}

// headMap copies rows of one head.
func (a attention) headMap(v dnndriver.HeadView, size, length, heads, rows int) encoder {
	encode := stridedBoxes(a.DType, []int{size, length, heads, a.Batch}, a.strides(v, length, heads), []int{rowElements, rows, 1, 1})
	return func(m *cu.TensorMap, p driver.Ptr) error { return encode(m, p+driver.Ptr(v.Offset*a.DType.Size())) }
}

func (a attention) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	if haste.On(ctx) {
		a.pace = paces[a.blocks()][0]
	}
	sizes := a.sizes()
	maps := []mapped{
		{a.Q.Operand, a.headMap(a.Q, a.KeySize, a.Queries, a.Heads, a.rows())},
		{a.K.Operand, a.headMap(a.K, a.KeySize, a.Keys, a.KeyHeads, a.step)},
		{a.V.Operand, a.headMap(a.V, a.ValueSize, a.Keys, a.KeyHeads, a.step)},
		{placeY, a.headMap(a.Y, a.ValueSize, a.Queries, a.Heads, 16)},
	}
	only := launcher.Launch{
		Function: "attention",
		Dims: driver.LaunchDims{
			Grid: driver.Dim3{X: min(a.jobs(), a.units)}, Block: driver.Dim3{X: 128 * (a.groups + 1)}, SharedMemory: a.sharedBytes(a.slots()),
		},
		Options: launcher.Options{Programmatic: true},
		Params:  slices.Concat(make([]launcher.Param, len(maps)+1), []launcher.Param{{At: placeMask}, {At: placeLogSumExp}, {At: placeSpans}, {At: placeLengths}}),
		Patch: func(call *driver.Call, params []unsafe.Pointer) error {
			params[len(maps)] = unsafe.Pointer(&sizes)
			return encodeMaps(call, maps, call.Operands, params)
		},
	}
	return launcher.Kernel{Source: a.source(), Launches: []launcher.Launch{only}, AnySize: true}.Build(ctx, load)
}
