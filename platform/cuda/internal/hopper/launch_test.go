package hopper

import (
	"context"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// recorder is a stream that keeps its last launch.
type recorder struct {
	driver.Stream
	dims    driver.LaunchDims
	options launcher.Options
	params  []unsafe.Pointer
}

func (*recorder) Do(fn func() error) error { return fn() }

func (r *recorder) LaunchEx(_ driver.Function, dims driver.LaunchDims, options launcher.Options, params []unsafe.Pointer) error {
	r.dims, r.options, r.params = dims, options, params
	return nil
}

type anyModule struct{ driver.Module }

func (anyModule) Function(string) (driver.Function, error) { return nil, nil }

func TestLaunchPassesMapsThenPointersThenDirection(t *testing.T) {
	writeAddress := func(m *cu.TensorMap, p driver.Ptr) error {
		*(*driver.Ptr)(unsafe.Pointer(m)) = p
		return nil
	}
	op, err := launch{
		blocks: 6, threads: 128, shared: 1024, cluster: 3, places: gemmPlaces, reversible: true,
		maps:     []mapped{{joined.W, writeAddress}, {}, {joined.Residual, writeAddress}, {joined.Y, writeAddress}},
		pointers: []int{joined.Bias, joined.ShortcutBias},
	}.build(t.Context(), func(context.Context, driver.Source) (driver.Module, error) { return anyModule{}, nil }, driver.Source{})
	require.NoError(t, err)

	var s recorder
	run := func(x, y driver.Ptr) (words []driver.Ptr, backwards bool) {
		require.NoError(t, op.Run(&driver.Call{Stream: &s, Operands: []driver.Ptr{x, 32, y, 64, 0}}))
		require.Len(t, s.params, 7)
		for _, p := range s.params[:6] {
			words = append(words, *(*driver.Ptr)(p))
		}
		return words, *(*bool)(s.params[6])
	}
	words, backwards := run(16, 48)
	assert.Equal(t, []driver.Ptr{32, 0, 0, 48, 64, 0}, words)
	assert.True(t, backwards)
	assert.Equal(t, cu.TensorMap{}, *(*cu.TensorMap)(s.params[1]))
	assert.Equal(t, driver.LaunchDims{Grid: driver.Dim3{X: 6}, Block: driver.Dim3{X: 128}, SharedMemory: 1024}, s.dims)
	assert.Equal(t, launcher.Options{Cluster: driver.Dim3{X: 3}, Programmatic: true}, s.options)
	_, backwards = run(48, 80)
	assert.False(t, backwards)

	call := &driver.Call{Stream: &s, Operands: []driver.Ptr{16, 32, 48, 64, 0}}
	assert.LessOrEqual(t, testing.AllocsPerRun(10, func() { _ = op.Run(call) }), 5.0)
	writtenBackwards.Store(0)
}
