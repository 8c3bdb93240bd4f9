package executor_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func fakeKernel(t testing.TB, params ...executor.Param) (*devicetest.Fake, *executor.Stream, *executor.Function) {
	fake := devicetest.NewFake(t)
	dev, s := devicetest.Open(t, fake.Name)
	return fake, s, must(must(dev.LoadModule([]byte("k"))).Function("k", params...))
}

func TestScalarArguments(t *testing.T) {
	for _, c := range []struct {
		dtype    executor.DType
		accepted map[any]uint64
		rejected []any
	}{
		{executor.I8, map[any]uint64{-128: 0x80, int8(-1): 0xff}, []any{128, -129, 1.0, int32(1), nil}},
		{executor.U16, map[any]uint64{65535: 0xffff}, []any{65536, -1, executor.Float16(1)}},
		{executor.U64, map[any]uint64{math.MaxInt: math.MaxInt, uint64(1 << 63): 1 << 63}, []any{-1}},
		{executor.Bool, map[any]uint64{true: 1, false: 0}, []any{1}},
		{executor.F16, map[any]uint64{1: 0x3c00, 1.0: 0x3c00, math.Inf(1): 0x7c00}, []any{70000, 1e6, float32(1)}},
		{executor.F32, map[any]uint64{0.5: 0x3f000000, float32(2): 0x40000000}, []any{-1e39, "1"}},
	} {
		t.Run(c.dtype.String(), func(t *testing.T) {
			fake, s, f := fakeKernel(t, executor.Param{DType: c.dtype})
			for arg, want := range c.accepted {
				require.NoError(t, s.Launch(f, oneThread, arg))
				assert.Equal(t, want, fake.Args[0]&(1<<(8*c.dtype.Size())-1), "%#v", arg)
			}
			for _, arg := range c.rejected {
				assert.ErrorIs(t, s.Launch(f, oneThread, arg), executor.ErrInvalid, "%#v", arg)
			}
		})
	}
}

func TestPointerArguments(t *testing.T) {
	fake, s, f := fakeKernel(t, executor.Param{Name: "x", DType: executor.F32, Pointer: true})
	x := must(executor.NewTensor(s, executor.F32.Shape(2, 2)))
	for arg, want := range map[any]uintptr{x: x.Buffer().Pointer(), x.Buffer(): x.Buffer().Pointer(), nil: 0} {
		require.NoError(t, s.Launch(f, oneThread, arg))
		assert.Equal(t, []uint64{uint64(want)}, fake.Args)
	}
	for _, arg := range []any{1, must(x.Transpose(1, 0)), must(x.Buffer().View(1, 4)), must(executor.Upload(s, []int32{1})), (*executor.Tensor)(nil)} {
		err := s.Launch(f, oneThread, arg)
		require.ErrorIs(t, err, executor.ErrInvalid)
		require.ErrorContains(t, err, "argument 0 (x)")
	}
	assert.ErrorIs(t, s.Launch(f, oneThread), executor.ErrInvalid)
}

func TestLaunchSizes(t *testing.T) {
	dev, s := openHost(t)
	f := must(dev.GoFunction("never", func() { panic("launched") }))
	one := executor.Dim3{X: 1}
	require.NoError(t, s.Launch(f, executor.LaunchDims{Block: one}))
	for _, dims := range []executor.LaunchDims{
		{Grid: one}, {Grid: executor.Dim3{X: -1}, Block: one}, {Grid: executor.Dim3{X: 1, Y: 65536}, Block: one},
		{Grid: one, Block: executor.Dim3{X: 33, Y: 32}}, {Grid: one, Block: one, SharedMemory: 48<<10 + 1},
	} {
		err := s.Launch(f, dims)
		require.ErrorIs(t, err, executor.ErrInvalid)
		require.ErrorContains(t, err, "never with grid")
	}
	assert.NoError(t, s.Synchronize(t.Context()))
}

// launcher varies its scalars, since boxing a constant or a small integer never allocates.
func launcher(t testing.TB) func() {
	_, s, f := fakeKernel(t, executor.Param{Pointer: true}, executor.Param{DType: executor.I64}, executor.Param{DType: executor.F32})
	x, n := must(executor.NewTensor(s, executor.F32.Shape(4))), 1000
	return func() {
		n++
		if err := s.Launch(f, oneThread, x, n, float32(n)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLaunchDoesNotAllocate(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, launcher(t)))
}

func BenchmarkLaunch(b *testing.B) {
	launch := launcher(b)
	for b.Loop() {
		launch()
	}
}
