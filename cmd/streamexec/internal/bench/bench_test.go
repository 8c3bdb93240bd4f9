package bench

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	_ "github.com/streamexec/streamexec/platform/host"
	"github.com/streamexec/streamexec/tuning"
)

func TestFloorsCountEachPass(t *testing.T) {
	gpu := executor.Description{Accelerator: true}
	const tensor = 128 * 56 * 56 * 256 * 2
	for name, passes := range map[string]float64{"addrelu": 3, "addnrelugrad": 4, "bna-inference": 2, "bna-forward": 3, "bna-backward": 5} {
		workloads, err := Named(name, gpu, Size{})
		require.NoError(t, err)
		bytes, operations := workloads[0].demands()
		assert.InDelta(t, passes, float64(bytes)/tensor, 1e-3, name)
		assert.Zero(t, operations, name)
	}
	layers, err := Named("cba", gpu, Size{})
	require.NoError(t, err)
	_, operations := layers[0].demands()
	assert.InEpsilon(t, 2*128*112*112*64*7*7*3, operations, 1e-12)
}

func TestNoRunFindsItsOperandsInTheCache(t *testing.T) {
	const flush = 200 << 20
	for _, run := range []time.Duration{0, time.Microsecond, 40 * time.Microsecond, time.Millisecond, time.Second} {
		for _, bytes := range []int{0, 1 << 10, 17 << 20, flush, 1 << 32} {
			m := newMethod(run, bytes, flush)
			require.Positive(t, m.Sets*m.Runs*m.Replays)
			assert.Zero(t, m.Runs%m.Sets)
			if reused := m.Runs*m.Replays > m.Sets; reused {
				assert.Greater(t, m.Sets, 1, "%v %d: %+v", run, bytes, m)
				assert.Greater(t, m.Sets*bytes, flush, "%v %d: %+v", run, bytes, m)
			}
		}
	}
}

func TestDifference(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	between := func(want, got []float32) float64 {
		return difference(executor.F32, hostmem.Bytes(want), hostmem.Bytes(got))
	}
	assert.Zero(t, between([]float32{nan, inf, 0}, []float32{nan, inf, 0}))
	assert.InEpsilon(t, 0.25, between([]float32{-4, 1, inf}, []float32{-4, 2, inf}), 1e-12)
	assert.True(t, math.IsInf(between([]float32{1, 2}, []float32{1, nan}), 1))

	want, got := make([]float32, 100_000), make([]float32, 100_000)
	want[0], got[0], got[len(got)-1] = 2, 2, 1
	assert.InEpsilon(t, 0.5, between(want, got), 1e-12)
}

func TestRunRefusesSidesThatDisagree(t *testing.T) {
	dev, err := executor.Open("host")
	require.NoError(t, err)
	runner, err := NewRunner(dev, tuning.Options{})
	require.NoError(t, err)
	workloads, err := Named("bna-backward", dev.Description(), Size{Batch: 1})
	require.NoError(t, err)
	w := workloads[0]

	result, err := runner.Run(t.Context(), w, func(string) {})
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"bna": 1}, result.Fusions)
	assert.Less(t, result.FusedLaunches, result.UnfusedLaunches)
	assert.Positive(t, min(result.FusedUS, result.UnfusedUS, result.FloorUS))

	// A y that does not come from x breaks the promise under which the fused side computes it again.
	w.setup = nil
	_, err = runner.Run(t.Context(), w, func(string) {})
	require.ErrorContains(t, err, `fused output "dx" differs from unfused`)

	require.NoError(t, dev.Synchronize(t.Context()))
	assert.LessOrEqual(t, dev.MemoryStats().InUse, runner.flush.Size()*9/8, "only the flush buffer stays")
	require.NoError(t, dev.Close())
}

// The published counts of multiply-adds are 4.09, 0.30 and 11.17 billion.
func TestNetworksHaveTheirKnownSize(t *testing.T) {
	for name, billions := range map[string]float64{"resnet50": 4.09, "mobilenetv2": 0.30, "bert": 11.17} {
		workloads, err := Named(name, executor.Description{}, Size{DType: executor.BF16})
		require.NoError(t, err)
		_, operations := workloads[0].demands()
		assert.InEpsilon(t, billions, operations/2e9, 0.005, name)
	}
}
