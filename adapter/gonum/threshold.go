package gonum

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	gblas "gonum.org/v1/gonum/blas"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Threshold holds, for each type, the side of the smallest square product that goes to the device: 0 sends every call,
// and math.MaxInt none.
//
// An m × k by k × n product counts as the harmonic mean of m, n and k. A square of that side has no more arithmetic,
// and as much for each element copied, so a long thin product, whose copies would cost more than they save, stays.
type Threshold struct{ Float32, Float64 int }

func reaches(side, m, n, k int) bool {
	x, y, z := float64(m), float64(n), float64(k)
	return min(m, n, k) > 0 && 3*x*y*z >= float64(side)*(x*y+y*z+z*x)
}

// Measure times square products on gonum's code and on the device, copies included, and returns the side from which
// the device is faster. A device that has not won by a side of 1024, or by the time that one product takes a tenth of
// a second, gets math.MaxInt.
func Measure(ctx context.Context, dev *executor.Device) (Threshold, error) {
	b, err := New(ctx, dev, Options{Threshold: &Threshold{}})
	if err != nil {
		return Threshold{}, err
	}
	var t Threshold
	if t.Float32, err = crossover(ctx, race(b, b.fallback.Sgemm, b.Sgemm)); err == nil {
		t.Float64, err = crossover(ctx, race(b, b.fallback.Dgemm, b.Dgemm))
	}
	if err = errors.Join(err, b.Close()); err != nil {
		return Threshold{}, errs.In("gonum: measuring the threshold", err)
	}
	return t, nil
}

// contest times a product of some side in both places.
type contest func(side int) (cpu, device time.Duration, err error)

// crossover returns the start of the device's winning streak. One win can be luck, and gonum gains when a product
// becomes large enough for it to use more cores, so the search goes on until the third.
func crossover(ctx context.Context, run contest) (int, error) {
	first, wins := math.MaxInt, 0
	for _, side := range []int{16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024} {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		cpu, device, err := run(side)
		if err != nil {
			return 0, err
		}
		if device < cpu {
			first, wins = min(first, side), wins+1
		} else {
			first, wins = math.MaxInt, 0
		}
		if wins == 3 || max(cpu, device) > 100*time.Millisecond {
			break
		}
	}
	return first, nil
}

type gemmFunc[T float] func(tA, tB gblas.Transpose, m, n, k int, alpha T, a []T, lda int, b []T, ldb int, beta T, c []T, ldc int)

func race[T float](b *BLAS, onCPU, onDevice gemmFunc[T]) contest {
	return func(n int) (cpu, device time.Duration, err error) {
		// gonum skips zeros.
		ones, c := slices.Repeat([]T{1}, n*n), make([]T, n*n)
		// The best of several runs leaves out the first one's planning.
		best := func(multiply gemmFunc[T]) time.Duration {
			var times [4]time.Duration
			for i := range times {
				start := time.Now()
				multiply(gblas.NoTrans, gblas.NoTrans, n, n, n, 1, ones, n, ones, n, 0, c, n)
				times[i] = time.Since(start)
			}
			return slices.Min(times[:])
		}
		cpu, device = best(onCPU), best(onDevice)
		return cpu, device, b.Stats().Err
	}
}
