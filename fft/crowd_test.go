package fft_test

import (
	"cmp"
	"context"
	"errors"
	"math/cmplx"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/tuning"
)

// A vendor's planner uses the default stream and waits for the whole device, so other streams' work can upset it.
func TestPlanningBesideCopiesAndCaptures(t *testing.T) {
	dev, _ := devicetest.Open(t, cmp.Or(os.Getenv("STREAMEXEC_PLATFORM"), "host"))
	ctx, stop := context.WithCancel(t.Context())
	var crowd, planners sync.WaitGroup
	for i := range 5 {
		s, b, host := must(dev.NewStream()), must(dev.Alloc(1<<15)), make([]byte, 1<<15)
		fill := func(s *executor.Stream) error { return s.Memset(b, 1) }
		work := func() error { return errors.Join(s.Write(b, host), fill(s), s.Read(context.Background(), host, b)) }
		if i == 0 {
			work = func() error {
				cb, err := dev.Capture(fill)
				if err != nil {
					return err
				}
				return cb.Close()
			}
		}
		crowd.Go(func() {
			for ctx.Err() == nil && assert.NoError(t, work()) {
				time.Sleep(100 * time.Microsecond)
			}
		})
	}
	for _, n := range []int{8, 16, 32, 64, 131, 210, 256, 1024, 1680} {
		s := must(dev.NewStream())
		impulse := make([]complex64, n)
		impulse[0] = 1
		x, y := must(executor.Upload(s, impulse)), must(executor.NewTensor(s, c64(n)))
		planners.Go(func() {
			for i := 0; i < 100 && !t.Failed(); i++ {
				transformImpulse(t, s, fft.Args{X: x, Y: y})
			}
		})
	}
	planners.Wait()
	stop()
	crowd.Wait()
}

func transformImpulse(t *testing.T, s *executor.Stream, args fft.Args) {
	p, err := fft.New(t.Context(), s.Device(), fft.Config{X: args.X.Shape(), Tuning: tuning.Options{Autotune: tuning.Off}})
	if !assert.NoError(t, err) {
		return
	}
	err = errors.Join(p.Run(s, args), p.Report().Candidates[0].Err)
	got, errRead := executor.Download[complex64](t.Context(), s, args.Y)
	assert.NoError(t, errors.Join(err, errRead, s.Memset(args.Y.Buffer(), 0), p.Close()))
	notOne := func(v complex64) bool { return !(cmplx.Abs(complex128(v-1)) < 1e-5) }
	assert.False(t, slices.ContainsFunc(got, notOne), "the spectrum of an impulse of %d values is not flat", len(got))
}
