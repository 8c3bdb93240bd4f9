package gomlx_test

import (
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

const layerWidth, layerBytes = 1 << 10, 4 << 10

// layer computes x - w*w, and so holds w*w for as long as w is fixed.
type layer struct {
	*testing.T
	backend compute.Backend
	dev     *executor.Device
	compute.Executable
	x compute.Buffer
}

func newLayer(t *testing.T, name string) layer {
	l, shape := layer{T: t}, shapes.Make(dtypes.Float32, layerWidth)
	l.backend, l.dev = open(t)
	builder := l.backend.Builder("layer")
	f := builder.Main()
	x, w := must(f.Parameter("x", shape, nil)), must(f.Parameter(name, shape, nil))
	require.NoError(t, f.Return(values{must(f.Sub(x, must(f.Mul(w, w))))}, nil))
	l.Executable, l.x = must(builder.Compile()), l.filled(100)
	return l
}

func (l layer) filled(with float32) compute.Buffer {
	return must(testutil.ToBuffer(l.backend, slices.Repeat([]float32{with}, layerWidth)))
}

// run checks the result for a w that is filled with one number, and reports whether it was fixed.
func (l layer) run(w compute.Buffer, number float32, donate ...bool) (fixed bool) {
	y := must(l.Execute(buffers{l.x, w}, donate, 0))[0]
	require.Equal(l, slices.Repeat([]float32{100 - number*number}, layerWidth), must(testutil.FromBuffer(l.backend, y)))
	require.NoError(l, y.Finalize())
	return l.dev.MemoryStats().InUse > 2*layerBytes
}

func TestOnlyVariablesThatStayAreFixed(t *testing.T) {
	l := newLayer(t, "arg#1")
	assert.False(t, l.run(l.filled(2), 2), "data")

	l = newLayer(t, "/dense/w")
	assert.False(t, l.run(l.filled(2), 2, false, true), "donated")

	l = newLayer(t, "/dense/w")
	w := l.filled(2)
	assert.True(t, l.run(w, 2))
	l.Finalize()
	assert.Equal(t, 2*layerBytes, l.dev.MemoryStats().InUse)

	l = newLayer(t, "/dense/w")
	l.Finalize()
	assert.ErrorIs(t, errorOf(l.Execute(buffers{l.x, l.x}, nil, 0)), executor.ErrClosed)
}

func TestWhatVariablesExpandToIsNotKeptWithoutRoom(t *testing.T) {
	b, dev := open(t)
	builder := b.Builder("expand")
	f, wide := builder.Main(), shapes.Make(dtypes.Float32, 16, layerWidth)
	w := must(f.Parameter("/w", shapes.Make(dtypes.Float32, layerWidth), nil))
	require.NoError(t, f.Return(values{must(f.BroadcastInDim(must(f.Neg(w)), wide, []int{1}))}, nil))
	require.NoError(t, dev.SetMemoryLimit(48*layerBytes))
	e, given := must(builder.Compile()), must(testutil.ToBuffer(b, slices.Repeat([]float32{2}, layerWidth)))
	y := must(e.Execute(buffers{given}, nil, 0))[0]
	assert.Equal(t, float32(-2), must(testutil.FromBuffer(b, y)).([][]float32)[15][7])
	require.NoError(t, y.Finalize())
	assert.Equal(t, layerBytes, dev.MemoryStats().InUse)
}

func TestFixedVariablesServeEachSizeAndLoop(t *testing.T) {
	b, _ := open(t)
	builder := b.Builder("loop")
	f := builder.Main()
	x, w := must(f.Parameter("x", vector(dtypes.Float32, "n"), nil)), must(f.Parameter("/w", shapes.Make(dtypes.Float32, 2), nil))
	scalar := shapes.Make(dtypes.Float32)
	small := define(t, must(f.Closure()), func(f fn, p values) values { return values{must(f.LessThan(p[0], must(f.Constant([]float32{20}))))} }, scalar)
	grow := define(t, must(f.Closure()), func(f fn, p values) values { return values{must(f.Add(p[0], must(f.ReduceSum(w, 0))))} }, scalar)
	require.NoError(t, f.Return(must(f.While(small, grow, must(f.ReduceSum(x, 0)))), nil))
	e, given := must(builder.Compile()), must(testutil.ToBuffer(b, []float32{3, 4}))
	for size, want := range map[int]float32{1: 22, 3: 24} {
		ones := must(testutil.ToBuffer(b, slices.Repeat([]float32{1}, size)))
		assert.Equal(t, want, must(testutil.FromBuffer(b, must(e.Execute(buffers{ones, given}, nil, 0))[0])))
	}
}

func TestAVariableThatChangesWaitsLongerEachTime(t *testing.T) {
	l := newLayer(t, "/w")
	var waits []int
	for _, number := range []float32{2, 3, 4} {
		w, wait := l.filled(number), 0 // It has the memory of the one before.
		for wait < 200 && !l.run(w, number) {
			wait++
		}
		waits = append(waits, wait)
		require.NoError(t, w.Finalize())
		assert.Equal(t, layerBytes, l.dev.MemoryStats().InUse)
	}
	assert.Equal(t, []int{0, 32, 64}, waits)
}

func TestAFixedVariableMayBeUpdatedInPlace(t *testing.T) {
	l := newLayer(t, "/w")
	w, half := l.filled(2), layerWidth/2
	require.True(t, l.run(w, 2))
	update := compile(t, l.backend.Builder("update"), func(f fn, p values) values {
		threes, w := must(f.Constant(slices.Repeat([]float32{3}, half), half)), p[0]
		for _, start := range []int32{0, layerWidth / 2} {
			w = must(f.DynamicUpdateSlice(w, threes, values{must(f.Constant([]int32{start}))}))
		}
		return values{w}
	}, must(w.Shape()))
	w = must(update.Execute(buffers{w}, []bool{true}, 0))[0]
	update.Finalize()
	assert.False(t, l.run(w, 3))
}

func TestFixedVariablesGiveWayToOtherMemory(t *testing.T) {
	l := newLayer(t, "/w")
	require.NoError(t, l.dev.SetMemoryLimit(3*layerBytes))
	assert.False(t, l.run(l.filled(2), 2), "it would take more than its share")

	l = newLayer(t, "/w")
	require.NoError(t, l.dev.SetMemoryLimit(5*layerBytes))
	w := l.filled(2)
	require.True(t, l.run(w, 2))
	for _, filler := range (buffers{l.filled(0), l.filled(0), l.filled(0)}) {
		require.NoError(t, filler.Finalize())
	}
	assert.False(t, l.run(w, 2))
}
