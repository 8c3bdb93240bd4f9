package gpu

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
)

// stream passes each launch to a function.
type stream struct {
	driver.Stream
	launch func(kernel string, dims driver.LaunchDims, args []uint64)
}

func (s *stream) Launch(fn driver.Function, dims driver.LaunchDims, args []uint64) error {
	s.launch(fn.Name(), dims, args)
	return nil
}

func TestEveryProblemHasACandidateWithNoWorkspace(t *testing.T) {
	for name, p := range problems() {
		if _, ok := p.(pass); ok {
			continue
		}
		least, seen := math.MaxInt, map[string]bool{}
		for _, c := range offers(device, p) {
			assert.True(t, strings.HasPrefix(c.Name, "portable/") && !seen[c.Name], "%s: %s", name, c.Name)
			least, seen[c.Name] = min(least, build(t, c).op.Workspace), true
		}
		assert.Zero(t, least, name)
	}
}

func TestLaunchesFitBothVendors(t *testing.T) {
	all := problems()
	all["more threads than 32 bits count"] = pooling(dnndriver.MaxPool, f16, nchw, 1<<13, 1, square(1<<10, 1, 1, 0))
	for name, p := range all {
		s := &stream{launch: func(_ string, dims driver.LaunchDims, _ []uint64) {
			assert.Positive(t, dims.Grid.Count(), name)
			assert.Less(t, dims.Grid.X*dims.Block.X, 1<<32, name)
			assert.Less(t, dims.Grid.Y, 1<<16, name)
			assert.LessOrEqual(t, dims.Block.Count(), device.MaxThreadsPerBlock, name)
		}}
		for _, c := range offers(device, p) {
			require.NoError(t, build(t, c).op.Run(&driver.Call{Stream: s}))
		}
	}
}

func TestArguments(t *testing.T) {
	half32, half64 := uint64(math.Float32bits(0.5)), math.Float64bits(0.5)
	for _, tc := range []struct {
		problem problem
		scalars []float64
		want    []uint64
	}{
		{blasdriver.GEMM{DType: f16, M: 2, N: 2, K: 2}, []float64{0.5}, []uint64{16, 32, 48, 0, 0, half32, 0, 0, 0, 256, 2, 2}},
		{blasdriver.GEMM{DType: f64, M: 2, N: 2, K: 2}, []float64{0, 0, 0.5}, []uint64{16, 32, 48, 0, 0, 0, 0, half64, 0, 256, 2, 2}},
		{problems()["norm/inference"], nil, []uint64{16, 32, 48, 0, 0, 0, 0, 0, 0, 0, 0, 256}},
	} {
		var got []uint64
		s := &stream{launch: func(_ string, _ driver.LaunchDims, args []uint64) { got = args }}
		call := &driver.Call{Stream: s, Operands: []driver.Ptr{16, 32, 48}, Scalars: tc.scalars, Workspace: 256}
		op := build(t, offers(device, tc.problem)[0]).op
		assert.Zero(t, testing.AllocsPerRun(10, func() { _ = op.Run(call) }))
		assert.Equal(t, tc.want, got)
	}
}

func TestWhichCandidatesCompeteWithVendors(t *testing.T) {
	for name, want := range map[string][]string{
		"gemm/large":             nil,
		"conv/3x3":               nil,
		"conv/depthwise3":        {"portable/depthwise7x4x2", "portable/depthwise7x2x4", "portable/direct"},
		"norm/forward-one-value": {"portable/whole"},
		"norm/forward":           {"portable/sweep4x1", "portable/sweep4x4", "portable/sweep2x2"},
	} {
		var got []string
		for _, c := range offers(device, problems()[name]) {
			if !c.Fallback {
				got = append(got, c.Name)
			}
		}
		assert.Equal(t, want, got, name)
	}
}
