package stress

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	_ "github.com/streamexec/streamexec/platform/rocm"
)

func shortest(t *testing.T, name string) {
	dev, _ := devicetest.Open(t, name)
	report, err := Run(t.Context(), dev, 0, func() {})
	t.Logf("%+v", report)
	require.NoError(t, err)
	assert.Len(t, report.Jobs, len(usual)+len(rare))
	assert.Len(t, report.Rests, Laps)
	assert.GreaterOrEqual(t, report.Collections, Laps)
	assert.Equal(t, runtime.GOOS == "linux", report.Signals > 0)
	assert.Zero(t, dev.MemoryStats().InUse)
}

func TestOnTheHost(t *testing.T) { shortest(t, "host") }

func TestUnderTheRig(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) { shortest(t, "rocm:1") })
}

func TestFindsLeaks(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	var kept [][]byte
	_, err := Run(t.Context(), dev, 0, func() {
		devicetest.Must(dev.Alloc(1))
		kept = append(kept, make([]byte, 1<<20))
		go func() { <-t.Context().Done() }()
	})
	for _, what := range []string{"512 bytes in the pool", "bytes of Go heap", "goroutines"} {
		assert.ErrorContains(t, err, what)
	}
}

func TestAFewStepsUpAreNoLeak(t *testing.T) {
	rests := func(mebibytes ...int) (all []Rest) {
		for _, m := range mebibytes {
			all = append(all, Rest{Device: m << 20, Resident: m << 20})
		}
		return all
	}
	require.NoError(t, checkFlat(rests(100, 200, 250, 250, 250, 250, 300, 300)))
	err := checkFlat(rests(100, 200, 250, 250, 260, 260, 300, 300))
	require.ErrorContains(t, err, "device memory")
	assert.ErrorContains(t, err, "resident memory")
}

func TestFindsAWrongResult(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	j := &job{workload: &workload{dev: dev}, ctx: t.Context(), stream: s}
	err := j.expect([]float32{1, 2}, []float32{1, 3}, func(*executor.Tensor) error { return nil })
	assert.ErrorContains(t, err, "element 1 of 2 is 2, want 3")
}

func TestEndsWithItsContext(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := Run(ctx, dev, time.Hour, func() {})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestNewThreadsAreNoLeak(t *testing.T) {
	var rests []Rest
	for lap := range Laps {
		rests = append(rests, Rest{Heap: lap * 130 << 10, threads: lap * 10})
	}
	require.NoError(t, checkFlat(rests))
	for lap := range rests {
		rests[lap].threads = 10
	}
	assert.ErrorContains(t, checkFlat(rests), "Go heap")
}
