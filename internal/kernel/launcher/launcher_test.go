package launcher

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
)

// stream keeps the arguments of its last launch.
type stream struct {
	driver.Stream
	args []uint64
}

func (s *stream) Launch(_ driver.Function, _ driver.LaunchDims, args []uint64) error {
	s.args = args
	return nil
}

type anyModule struct{ driver.Module }

func (anyModule) Function(string) (driver.Function, error) { return nil, nil }

func TestArgumentsAllocateNothing(t *testing.T) {
	load := func(context.Context, driver.Source) (driver.Module, error) { return anyModule{}, nil }
	for name, c := range map[string]struct {
		launch Launch
		want   []uint64
	}{
		"operands as they are": {Launch{}, slices.Repeat([]uint64{16}, 100)},
		"absent":               {Launch{Params: []Param{{Operand, -1}, {Operand, 100}, {Scalar32, 1}, {Scalar64, 1}}}, []uint64{0, 0, 0, 0}},
		"every kind": {
			Launch{Params: []Param{{Workspace, 8}, {Scalar32, 0}, {Scalar64, 0}, {Operand, 99}}, Args: []uint64{7}},
			[]uint64{264, uint64(math.Float32bits(0.5)), math.Float64bits(0.5), 16, 7},
		},
		"options on a plain stream": {Launch{Params: First(2, Operand), Options: Options{Programmatic: true}}, []uint64{16, 16}},
	} {
		op, err := Kernel{Launches: []Launch{c.launch}}.Build(t.Context(), load)
		require.NoError(t, err)
		var s stream
		call := &driver.Call{Stream: &s, Operands: slices.Repeat([]driver.Ptr{16}, 100), Scalars: []float64{0.5}, Workspace: 256}
		assert.Zero(t, testing.AllocsPerRun(10, func() { err = op.Run(call) }), name)
		require.NoError(t, err)
		assert.Equal(t, c.want, s.args, name)
	}
}
