package host_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func openAdversarial(t *testing.T) (*executor.Device, *executor.Stream) {
	t.Setenv("STREAMEXEC_ADVERSARIAL", "1")
	return devicetest.Open(t, "host")
}

func firstByte(t *testing.T, s *executor.Stream, b *executor.Buffer) byte {
	data := make([]byte, b.Size())
	require.NoError(t, s.Read(t.Context(), data, b))
	return data[0]
}

// hold keeps a late stream from starting by itself, however slowly the test runs, until something waits for it.
func hold(t *testing.T, s *executor.Stream) (stop func()) {
	done, stopped, spare := make(chan struct{}), make(chan struct{}), must(s.Alloc(1))
	go func() {
		defer close(stopped)
		for tick := time.Tick(time.Millisecond); ; {
			select {
			case <-done:
				return
			case <-tick:
				assert.NoError(t, s.Memset(spare, 0))
			}
		}
	}()
	return func() { close(done); <-stopped }
}

func TestAdversarialStreamsBreakAMissingWait(t *testing.T) {
	dev, writer := openAdversarial(t)
	reader, b := must(dev.NewStream()), must(dev.Alloc(8))
	stop := hold(t, writer)
	require.NoError(t, writer.Write(b, make([]byte, 8)))
	assert.EqualValues(t, 0xff, firstByte(t, reader, b))
	stop()
	require.NoError(t, reader.WaitStream(writer))
	assert.Zero(t, firstByte(t, reader, b))
}

func TestAdversarialBranchesRunBackwards(t *testing.T) {
	dev, s := openAdversarial(t)
	b := must(dev.Alloc(8))
	set := func(value byte) func(*executor.Stream) error {
		return func(s *executor.Stream) error { return s.Memset(b, value) }
	}
	require.NoError(t, s.Replay(must(dev.Capture(func(s *executor.Stream) error { return s.Fork(set(1), set(2)) }))))
	assert.EqualValues(t, 1, firstByte(t, s, b))
}

func TestAdversarialDevicesPoisonRecycledMemory(t *testing.T) {
	dev, s := openAdversarial(t)
	for _, alloc := range []func(int) (*executor.Buffer, error){dev.Alloc, s.Alloc} {
		old := must(alloc(8))
		require.NoError(t, errors.Join(s.Memset(old, 7), s.Synchronize(t.Context()), old.Free(), s.Synchronize(t.Context())))
		recycled := must(alloc(8))
		require.Equal(t, old.Pointer(), recycled.Pointer())
		assert.EqualValues(t, 0xff, firstByte(t, s, recycled))
	}
}

func TestAdversarialStreamsRunWhatNobodyWaitsFor(t *testing.T) {
	_, s := openAdversarial(t)
	ran := make(chan struct{})
	launch(t, s, func() { close(ran) })
	select {
	case <-ran:
	case <-time.After(time.Minute):
		t.Fatal("the kernel never ran")
	}
}

func TestAdversarialMustBeABoolean(t *testing.T) {
	t.Setenv("STREAMEXEC_ADVERSARIAL", "very")
	_, err := executor.Open("host")
	assert.ErrorContains(t, err, `STREAMEXEC_ADVERSARIAL is "very"`)
}
