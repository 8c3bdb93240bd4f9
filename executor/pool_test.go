package executor_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestFreedMemoryIsReusedInStreamOrder(t *testing.T) {
	dev, s := openHost(t)
	other := must(dev.NewStream())
	release := devicetest.Block(t, s)
	first := must(s.Alloc(1000))
	require.NoError(t, errors.Join(s.Memset(first, 1), first.Free()))

	assert.NotEqual(t, first.Pointer(), must(other.Alloc(1000)).Pointer())
	assert.NotEqual(t, first.Pointer(), must(dev.Alloc(1000)).Pointer())
	second := must(s.Alloc(900))
	assert.Equal(t, first.Pointer(), second.Pointer())

	require.NoError(t, second.Free())
	assert.NotEqual(t, first.Pointer(), must(other.Alloc(1000)).Pointer(), "the first owner's work is still pending")
	release()
	require.NoError(t, s.Synchronize(t.Context()))
	assert.Equal(t, first.Pointer(), must(other.Alloc(1000)).Pointer())
	assert.Equal(t, executor.MemoryStats{InUse: 4096, PeakInUse: 4096, Reserved: 4096, Allocations: 6, DeviceAllocations: 4}, dev.MemoryStats())
}

func TestTheOrderOfFreeingDoesNotDecideWhatIsReused(t *testing.T) {
	_, s := openHost(t)
	next := func(first, second *executor.Buffer) (a, b *executor.Buffer) {
		require.NoError(t, errors.Join(first.Free(), second.Free()))
		return must(s.Alloc(8)), must(s.Alloc(8))
	}
	a, b := next(must(s.Alloc(8)), must(s.Alloc(8)))
	c, d := next(a, b)
	e, _ := next(d, c)
	assert.Equal(t, a.Pointer(), c.Pointer())
	assert.Equal(t, a.Pointer(), e.Pointer())
}

func TestMemoryThatAnotherStreamUsesIsNotReused(t *testing.T) {
	dev, s := openHost(t)
	reader, b := must(dev.NewStream()), must(s.Alloc(8))
	devicetest.Block(t, reader)
	require.NoError(t, errors.Join(reader.Memset(b, 1), b.Free()))
	assert.NotEqual(t, b.Pointer(), must(s.Alloc(8)).Pointer())
}

func TestLimit(t *testing.T) {
	dev, _ := openHost(t)
	require.ErrorIs(t, dev.SetMemoryLimit(-1), executor.ErrInvalid)
	require.NoError(t, dev.SetMemoryLimit(4096))
	b := must(dev.Alloc(3072))
	var oom *executor.OutOfMemoryError
	require.ErrorAs(t, errOf(dev.Alloc(2000)), &oom)
	assert.Equal(t, executor.OutOfMemoryError{Requested: 2000, InUse: 3072, Available: 1024, Limit: 4096}, *oom)

	require.NoError(t, b.Free())
	require.NoError(t, must(dev.Alloc(2000)).Free(), "cached blocks make way")
	require.NoError(t, dev.SetMemoryLimit(512))
	assert.Zero(t, dev.MemoryStats().Reserved)
}

func TestPressureWaitsForMemoryThatIsAboutToBeFree(t *testing.T) {
	dev, s := openHost(t)
	require.NoError(t, dev.SetMemoryLimit(1024))
	release := devicetest.Block(t, s)
	old := must(s.Alloc(1024))
	require.NoError(t, errors.Join(s.Memset(old, 1), old.Free()))
	time.AfterFunc(10*time.Millisecond, release)
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() { assert.NoError(t, errOf(dev.Alloc(512))) })
	}
	workers.Wait()
	assert.Equal(t, 1024, dev.MemoryStats().Reserved)
}

func TestBlockThatJustFitsTheLimitIsReused(t *testing.T) {
	const size = 65<<10 + 512
	dev, s := openHost(t)
	require.NoError(t, dev.SetMemoryLimit(size))
	for range 3 {
		require.NoError(t, must(s.Alloc(size)).Free())
	}
	assert.Equal(t, 1, dev.MemoryStats().DeviceAllocations)
}

func TestHopelessRequestKeepsTheCache(t *testing.T) {
	dev, _ := openHost(t)
	require.NoError(t, must(dev.Alloc(512)).Free())
	require.ErrorIs(t, errOf(dev.Alloc(1<<50)), executor.ErrOutOfMemory)
	require.NoError(t, dev.SetMemoryLimit(1024))
	require.ErrorIs(t, errOf(dev.Alloc(2048)), executor.ErrOutOfMemory)
	assert.Equal(t, 512, dev.MemoryStats().Reserved)
}

func TestTrimSparesBlocksInFlight(t *testing.T) {
	dev, s := openHost(t)
	idle, busy := must(dev.Alloc(512)), must(dev.Alloc(1024))
	release := devicetest.Block(t, s)
	require.NoError(t, errors.Join(s.Memset(busy, 1), busy.Free(), idle.Free(), dev.TrimMemory()))
	assert.Equal(t, 1024, dev.MemoryStats().Reserved)
	release()
	require.NoError(t, errors.Join(s.Synchronize(t.Context()), dev.TrimMemory()))
	assert.Zero(t, dev.MemoryStats().Reserved)
}

func TestRoundingWastesAtMostAnEighth(t *testing.T) {
	dev, _ := openHost(t)
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 1<<22).Draw(t, "size")
		b := must(dev.Alloc(size))
		held := dev.MemoryStats().InUse
		require.NoError(t, b.Free())
		assert.GreaterOrEqual(t, held, size)
		assert.LessOrEqual(t, held, size+max(size/8, 511))
		assert.Zero(t, b.Pointer()%256)
	})
}

func TestPressureWaitsForAClosedCommandBuffer(t *testing.T) {
	dev, s := openHost(t)
	require.NoError(t, dev.SetMemoryLimit(1024))
	b := must(dev.Alloc(1024))
	cb := must(dev.Capture(func(s *executor.Stream) error { return s.Memset(b, 1) }))
	release := devicetest.Block(t, s)
	require.NoError(t, errors.Join(s.Replay(cb), cb.Close(), b.Free()))
	time.AfterFunc(10*time.Millisecond, release)
	assert.NoError(t, errOf(dev.Alloc(1024)))
}

// cramped has room for one allocation, and needs that room to make a stream.
type cramped struct {
	driver.Device
	full bool
}

func (d *cramped) Alloc(kind driver.MemoryKind, size int) (driver.Ptr, error) {
	if d.full {
		return 0, driver.ErrOutOfMemory
	}
	d.full = true
	return d.Device.Alloc(kind, size)
}

func (d *cramped) Free(kind driver.MemoryKind, p driver.Ptr, size int) error {
	d.full = false
	return d.Device.Free(kind, p, size)
}

func (d *cramped) Available() (int, error) { return 7, nil }

func (d *cramped) NewStream(p driver.Priority) (driver.Stream, error) {
	if d.full {
		return nil, driver.ErrOutOfMemory
	}
	return d.Device.NewStream(p)
}

func TestAFullDeviceGetsTheCacheBack(t *testing.T) {
	fake := devicetest.NewFake(t)
	fake.Device = &cramped{Device: fake.Device}
	dev, _ := devicetest.Open(t, fake.Name)
	require.NoError(t, must(dev.Alloc(512)).Free())
	held := must(dev.Alloc(1024))
	require.ErrorContains(t, errOf(dev.Alloc(2000)), "asked for 2000 bytes, with 1024 in use and 7 free")
	require.ErrorIs(t, errOf(dev.NewStream()), executor.ErrOutOfMemory)
	require.NoError(t, held.Free())
	assert.NoError(t, errOf(dev.NewStream()))
}

func TestALargeBlockWastesLittle(t *testing.T) {
	dev, s := openHost(t)
	const size = 512<<20 + 1
	must(s.Alloc(size))
	assert.Equal(t, 528<<20, dev.MemoryStats().InUse)
}
