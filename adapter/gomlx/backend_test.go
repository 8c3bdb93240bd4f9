package gomlx_test

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/compute/support/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/adapter/gomlx"
	"github.com/streamexec/streamexec/executor"
)

var pair = shapes.Make(dtypes.Float32, 2)

func errorOf[T any](_ T, err error) error { return err }

func negation(t *testing.T, b compute.Backend) compute.Executable {
	builder := b.Builder("negation")
	f := builder.Main()
	require.NoError(t, f.Return(values{testutil.Must1(f.Neg(testutil.Must1(f.Parameter("x", pair, nil))))}, nil))
	return testutil.Must1(builder.Compile())
}

func TestConfigurationNamesTheDevice(t *testing.T) {
	b, err := compute.NewWithConfig(gomlx.Name + ":host:0")
	require.NoError(t, err)
	defer b.Finalize()
	assert.Contains(t, b.Description(), "host:0")
	two, err := compute.NewWithConfig(gomlx.Name + ":host,tf32,host")
	require.NoError(t, err)
	defer two.Finalize()
	assert.Equal(t, 2, two.NumDevices())
	assert.ErrorIs(t, errorOf(compute.NewWithConfig(gomlx.Name+":host,abacus")), executor.ErrNoDevice)
}

func TestMisuseIsAnError(t *testing.T) {
	b, _ := open(t)
	other, _ := open(t)
	builder := b.Builder("misuse")
	f, e := builder.Main(), negation(t, b)
	x := testutil.Must1(f.Parameter("x", pair, nil))
	foreign := testutil.Must1(testutil.ToBuffer(other, []float32{1, 2}))
	one, start := testutil.Must1(f.Constant([]float32{1}, 1)), testutil.Must1(f.Constant([]int32{0}))
	_, _, _, vjp := f.FusedLayerNormVJP(x, one, nil, nil, compute.FusedLayerNormConfig{})
	for want, err := range map[string]error{
		"larger than the operand":      errorOf(f.DynamicUpdateSlice(one, x, values{start})),
		"gradient has dimensions [1]":  vjp,
		"do not fit together":          errorOf(f.Bitcast(start, dtypes.Int64)),
		"not a value of this function": errorOf(b.Builder("other").Main().Neg(x)),
		"(a <nil>)":                    errorOf(f.Reshape(nil, 2)),
		"has no axis 3":                errorOf(f.ReduceSum(x, 3)),
		"repeat":                       errorOf(f.Reverse(x, 0, 0)),
		"do not fit":                   errorOf(f.Reshape(x, 3)),
		"slice length 1":               errorOf(b.BufferFromFlatData(0, []float32{1}, pair)),
		"no device 1":                  errorOf(b.BufferFromFlatData(1, []float32{1, 2}, pair)),
		"call Return first":            errorOf(builder.Compile()),
		"not from this back end":       errorOf(e.Execute([]compute.Buffer{foreign}, nil, 0)),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

// GoMLX answers a declined operation by building the same thing from others, in the same function.
func TestBuildingGoesOnAfterADecline(t *testing.T) {
	b, _ := open(t)
	got, err := testutil.Exec1(b, []any{[][][][]float64{{{{2}}}}}, func(f fn, p values) (compute.Value, error) {
		_, _, declined := f.FusedScaledDotProductAttention(p[0], p[0], p[0], compute.AttentionAxesLayoutBHSD, nil)
		for _, err := range []error{
			declined, errorOf(f.ConvertDType(p[0], dtypes.Uint1)), errorOf(f.ReduceProduct(testutil.Must1(f.Complex(p[0], p[0])))),
			errorOf(f.FusedLayerNorm(p[0], nil, p[0], compute.FusedLayerNormConfig{Axes: []int{3, 2}})),
		} {
			assert.ErrorIs(t, err, compute.ErrNotImplemented)
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
		return f.ReduceSum(p[0])
	})
	require.NoError(t, err)
	assert.Equal(t, 2.0, got)
}

func TestBuffersAreFreed(t *testing.T) {
	b, dev := open(t)
	e := negation(t, b)
	defer e.Finalize()
	idle := dev.MemoryStats().InUse
	first := testutil.Must1(testutil.ToBuffer(b, []float32{1, 2}))
	state := []compute.Buffer{first}
	for range 101 {
		state = testutil.Must1(e.Execute(state, []bool{true}, 0))
	}
	assert.Equal(t, []float32{-1, -2}, testutil.Must1(testutil.FromBuffer(b, state[0])))
	assert.ErrorIs(t, first.ToFlatData(make([]float32, 2)), executor.ErrClosed)
	assert.NoError(t, first.Finalize())

	assert.Eventually(t, func() bool {
		runtime.GC()
		return dev.MemoryStats().InUse == idle
	}, 20*time.Second, 10*time.Millisecond, "the last buffer is left to the garbage collector")
}
