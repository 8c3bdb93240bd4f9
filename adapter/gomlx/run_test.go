package gomlx_test

import (
	"runtime/debug"
	"slices"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/compute/support/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

type buffers = []compute.Buffer

func must[T any](x T, err error) T { return testutil.Must1(x, err) }

// compile finishes a builder's main function, which takes parameters of some shapes.
func compile(t *testing.T, builder compute.Builder, body func(f fn, p values) values, parameters ...shapes.Shape) compute.Executable {
	define(t, builder.Main(), body, parameters...)
	e, err := builder.Compile()
	require.NoError(t, err)
	return e
}

func define(t *testing.T, f fn, body func(f fn, p values) values, parameters ...shapes.Shape) fn {
	var p values
	for _, shape := range parameters {
		p = append(p, must(f.Parameter("p", shape, nil)))
	}
	require.NoError(t, f.Return(body(f, p), nil))
	return f
}

func execute(t *testing.T, b compute.Backend, e compute.Executable, inputs ...any) (results []any) {
	var given buffers
	for _, input := range inputs {
		given = append(given, must(testutil.ToBuffer(b, input)))
	}
	outputs, err := e.Execute(given, nil, 0)
	require.NoError(t, err)
	for _, output := range outputs {
		results = append(results, must(testutil.FromBuffer(b, output)))
	}
	return results
}

func vector(t dtypes.DType, name string) shapes.Shape {
	return shapes.MakeDynamic(t, []int{shapes.DynamicDim}, []string{name})
}

func TestDroppedResultsDoNotExhaustTheDevice(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	b, dev := open(t)
	shape := shapes.Make(dtypes.Float32, 1<<16)
	e := compile(t, b.Builder("iota"), func(f fn, p values) values { return values{must(f.Neg(p[0]))} }, shape)
	require.NoError(t, dev.SetMemoryLimit(8*int(shape.ByteSize())))
	flat := make([]float32, shape.Size())
	for range 20 {
		_, err := e.Execute(buffers{must(b.BufferFromFlatData(0, flat, shape))}, nil, 0)
		require.NoError(t, err)
	}

	var kept buffers
	for range 8 {
		kept = append(kept, must(b.BufferFromFlatData(0, flat, shape)))
	}
	assert.ErrorIs(t, errorOf(e.Execute(kept[:1], nil, 0)), executor.ErrOutOfMemory)
	assert.NoError(t, kept[7].ToFlatData(flat))
}

func TestEmptyTensors(t *testing.T) {
	b, _ := open(t)
	for _, flat := range []any{nil, []float32(nil), []float32{}} {
		buf, err := b.BufferFromFlatData(0, flat, shapes.Make(dtypes.Float32, 3, 0))
		require.NoError(t, err)
		assert.NoError(t, buf.ToFlatData(flat))
	}
}

func TestADonatedCacheIsUpdatedInPlace(t *testing.T) {
	const room = 1 << 14
	b, dev := open(t)
	shape, scalar := shapes.Make(dtypes.Int32, 2, room), shapes.Make(dtypes.Int32)
	e := compile(t, b.Builder("cache"), func(f fn, p values) values {
		row := must(f.BroadcastInDim(p[1], shapes.Make(dtypes.Int32, 2, 1), nil))
		cache := must(f.DynamicUpdateSlice(p[0], row, values{p[1], p[1]}))
		return values{cache, must(f.ReduceSum(p[0])), must(f.ReduceSum(cache))}
	}, shape, scalar)
	first := must(b.BufferFromFlatData(0, make([]int32, shape.Size()), shape))
	step := func(cache compute.Buffer, i int32, donate bool) buffers {
		return must(e.Execute(buffers{cache, must(testutil.ToBuffer(b, i))}, []bool{donate, true}, 0))
	}
	cache := first
	for i := range int32(60) {
		outputs := step(cache, i, true)
		assert.Equal(t, []any{i * (i - 1), i * (i + 1)}, []any{must(testutil.FromBuffer(b, outputs[1])), must(testutil.FromBuffer(b, outputs[2]))})
		cache = outputs[0]
	}
	assert.Less(t, dev.MemoryStats().PeakInUse, 2*int(shape.ByteSize()))
	assert.ErrorIs(t, first.ToFlatData(make([]int32, shape.Size())), executor.ErrClosed)
	require.NoError(t, first.Finalize())

	step(cache, 100, false)
	assert.Equal(t, int32(59*60), must(testutil.FromBuffer(b, step(cache, 0, false)[1])), "what is not donated stays as it was")
}

func TestNewSizesShareConstants(t *testing.T) {
	const rows = 1 << 16
	b, dev := open(t)
	table := make([]float32, rows)
	table[2] = 7
	e := compile(t, b.Builder("lookup"), func(f fn, p values) values {
		return values{must(f.ReduceSum(must(f.Gather(must(f.Constant(table, rows)), p[0], 1, nil, []int{0}, []int{0}, []int{1}, false))))}
	}, vector(dtypes.Int32, "n"))
	for indices := []int32{2}; len(indices) < 6; indices = append(indices, 2) {
		assert.Equal(t, []any{float32(7 * len(indices))}, execute(t, b, e, indices))
	}
	assert.Less(t, dev.MemoryStats().InUse, 2*4*rows)
}

// The size of a result comes from data inside a function, inside a branch.
// From the second size on, a program is drawn from those for sample sizes, whose numbers must not show.
func TestEachSizeIsItsOwnNumber(t *testing.T) {
	b, _ := open(t)
	e := compile(t, b.Builder("mean"), func(f fn, p values) values {
		size := must(f.ConvertDType(must(f.DynamicDimensionSize(p[0], 0)), dtypes.Float32))
		return values{must(f.Div(must(f.ReduceSum(p[0], 0)), size))}
	}, vector(dtypes.Float32, "n"))
	for _, size := range []int{2, 3, 1, 37, 64} {
		assert.Equal(t, []any{float32(5)}, execute(t, b, e, slices.Repeat([]float32{5}, size)), size)
	}
}

func TestSizesFromDataInsideClosures(t *testing.T) {
	b, _ := open(t)
	builder, integer := b.Builder("nested"), shapes.Make(dtypes.Int32)
	count := define(t, must(builder.NewFunction("count")), func(f fn, p values) values {
		return values{must(f.DynamicIota(dtypes.Int32, 0, compute.DynamicDimensionSpec{Name: "n", Value: p[0]}))}
	}, integer)
	e := compile(t, builder, func(f fn, p values) values {
		two := must(f.Constant([]int32{2}))
		upTo := func(n compute.Value) fn {
			return define(t, must(f.Closure()), func(f fn, _ values) values { return must(f.Call(count, n)) })
		}
		return must(f.If(must(f.GreaterThan(p[0], two)), upTo(p[0]), upTo(two)))
	}, integer)
	for n, want := range map[int32][]int32{4: {0, 1, 2, 3}, 3: {0, 1, 2}, -1: {0, 1}} {
		assert.Equal(t, []any{want}, execute(t, b, e, n))
	}
}

func TestABranchThatShapesRuleOutNeedNotFit(t *testing.T) {
	b, _ := open(t)
	e := compile(t, b.Builder("third"), func(f fn, p values) values {
		at := func(i int) fn {
			return define(t, must(f.Closure()), func(f fn, _ values) values { return values{must(f.Slice(p[0], []int{i}, []int{i + 1}, nil))} })
		}
		long := must(f.GreaterThan(must(f.DynamicDimensionSize(p[0], 0)), must(f.Constant([]int64{2}))))
		return must(f.If(long, at(2), at(0)))
	}, vector(dtypes.Int32, "n"))
	assert.Equal(t, []any{[]int32{5}}, execute(t, b, e, []int32{5}))
	assert.Equal(t, []any{[]int32{7}}, execute(t, b, e, []int32{5, 6, 7}))
	assert.ErrorContains(t, errorOf(e.Execute(buffers{must(b.BufferFromFlatData(0, nil, shapes.Make(dtypes.Int32, 0)))}, nil, 0)), "out of bounds")
}

func TestSortByAnyComparator(t *testing.T) {
	b, _ := open(t)
	integer := shapes.Make(dtypes.Int32)
	e := compile(t, b.Builder("by magnitude"), func(f fn, p values) values {
		return must(f.Sort(define(t, must(f.Closure()), func(f fn, p values) values {
			return values{must(f.LessThan(must(f.Abs(p[0])), must(f.Abs(p[1]))))}
		}, integer, integer), 0, true, p[0]))
	}, shapes.Make(dtypes.Int32, 5, 2))
	assert.Equal(t, []any{[][]int32{{-1, 0}, {1, 6}, {2, -7}, {3, 8}, {-3, 9}}}, execute(t, b, e, [][]int32{{3, 9}, {-1, 8}, {-3, -7}, {1, 6}, {2, 0}}))
}

func TestAllReduce(t *testing.T) {
	b, _ := openMany(t, 4)
	builder := b.Builder("pairs")
	require.NoError(t, builder.DistributedSPMD(4))
	require.NoError(t, builder.DeviceAssignment(3, 2, 1, 0))
	e := compile(t, builder, func(f fn, p values) values {
		sums := must(f.AllReduce(values{p[0], must(f.Constant([]int32{1}))}, compute.ReduceOpSum, [][]int{{0, 2}, {1, 3}}))
		return append(sums, must(f.AllReduce(sums[:1], compute.ReduceOpMax, nil))...)
	}, pair)
	var inputs buffers
	for rank := range 4 {
		inputs = append(inputs, must(must(testutil.ToBuffer(b, []float32{float32(rank), -float32(rank)})).CopyToDevice(compute.DeviceNum(3-rank))))
	}
	outputs := must(e.Execute(inputs, nil, 0))
	require.Len(t, outputs, 12)
	for i, output := range outputs {
		sum := float32(2 + i/3%2*2)
		assert.Equal(t, []any{[]float32{sum, -sum}, int32(2), []float32{4, -2}}[i%3], must(testutil.FromBuffer(b, output)))
		assert.EqualValues(t, 3-i/3, must(output.DeviceNum()))
	}
	inputs[1] = inputs[0]
	assert.ErrorContains(t, errorOf(e.Execute(inputs, nil, 0)), "it is on device 3, but the computation runs on device 2")
}
