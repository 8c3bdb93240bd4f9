package rocm

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

// HIP asks an event's stream whether it is capturing, even if another stream has since taken that one's place.
func TestEventsOutliveTheirStreams(t *testing.T) {
	simulate(t, func(t *testing.T) {
		dev, other := devicetest.Open(t, "rocm")
		for range 20 {
			s, e := must(dev.NewStream()), must(dev.NewEvent())
			require.NoError(t, errors.Join(s.Record(e), s.Synchronize(t.Context()), s.Close()))
			cb, err := dev.Capture(func(*executor.Stream) error {
				done, err := e.Done()
				assert.True(t, done)
				return errors.Join(err, other.Wait(e))
			})
			require.NoError(t, err)
			require.NoError(t, errors.Join(cb.Close(), e.Close()))
		}
	})
}

func TestClosedStreamsAreUsedAgain(t *testing.T) {
	simulate(t, func(t *testing.T) {
		dev, _ := devicetest.Open(t, "rocm")
		s, e := must(dev.NewStream()), must(dev.NewEvent())
		handle := s.Handle()
		require.NoError(t, errors.Join(s.Record(e), s.Synchronize(t.Context()), s.Close()))
		next := must(dev.NewStream())
		assert.NotEqual(t, handle, next.Handle(), "while an event refers to it")
		require.NoError(t, next.Record(e))
		assert.NotEqual(t, handle, must(dev.NewPriorityStream(executor.HighPriority)).Handle())
		assert.Equal(t, handle, must(dev.NewStream()).Handle())
	})
}

func TestASpoiledCaptureStartsAgain(t *testing.T) {
	simulate(t, func(t *testing.T) {
		dev, s := devicetest.Open(t, "rocm")
		synchronizeDevice := cabi.Value[func() (hip.Result, error)](hip.API, "hipDeviceSynchronize")
		x := must(executor.Upload(s, []int32{0}))
		var streams []uintptr
		cb, err := dev.Capture(func(s *executor.Stream) error {
			if streams = append(streams, s.Handle()); len(streams) == 1 {
				assert.NotZero(t, must(synchronizeDevice()))
			}
			return s.Memset32(x.Buffer(), 7)
		})
		require.NoError(t, err)
		require.Len(t, streams, 2)
		require.NoError(t, s.Replay(cb))
		assert.Equal(t, []int32{7}, must(executor.Download[int32](t.Context(), s, x)))
		for range streams {
			assert.NotEqual(t, streams[0], must(dev.NewStream()).Handle(), "HIP leaves that stream unusable")
		}
	})
}
