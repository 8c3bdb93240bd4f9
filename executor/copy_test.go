package executor_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestMemsetWidths(t *testing.T) {
	dev, s := openHost(t)
	b := must(dev.Alloc(8))
	require.NoError(t, errors.Join(s.Memset32(b, 0x04030201), s.Memset16(must(b.View(2, 4)), 0x0605)))
	assert.Equal(t, []byte{1, 2, 5, 6, 5, 6, 3, 4}, contents(t, s, b))
}

func TestCopyMisuse(t *testing.T) {
	dev, s := openHost(t)
	peer, _ := openHost(t)
	foreign, _ := devicetest.Open(t, devicetest.NewFake(t).Name)
	b := must(dev.Alloc(8))
	assertAll(t, executor.ErrInvalid,
		s.Copy(b, must(dev.Alloc(4))), s.Copy(must(b.View(0, 4)), must(b.View(3, 4))), s.Copy(b, must(foreign.Alloc(8))),
		s.Write(b, nil), s.Read(t.Context(), nil, b), s.Memset(must(peer.Alloc(8)), 0),
		s.Memset32(must(b.View(2, 4)), 0), s.Memset16(must(b.View(0, 3)), 0))
}

func TestPeerCopyKeepsThePeersMemory(t *testing.T) {
	dev, s := openHost(t)
	peer, onPeer := openHost(t)
	src, dst := must(peer.Alloc(2)), must(dev.Alloc(2))
	require.NoError(t, errors.Join(onPeer.Write(src, []byte{1, 2}), s.WaitStream(onPeer)))
	release := devicetest.Block(t, s)
	require.NoError(t, errors.Join(s.Copy(dst, src), src.Free(), peer.TrimMemory()))
	assert.NotEqual(t, src.Pointer(), must(onPeer.Alloc(2)).Pointer())
	require.ErrorIs(t, peer.Close(), executor.ErrBusy)
	require.ErrorIs(t, peer.Synchronize(soon(t)), context.DeadlineExceeded)
	release()
	require.NoError(t, errors.Join(peer.Synchronize(t.Context()), peer.Close()))
	assert.Equal(t, []byte{1, 2}, contents(t, s, dst))
}

func TestPeerLeavesAStreamItsErrors(t *testing.T) {
	dev, s := openHost(t)
	peer, _ := openHost(t)
	require.NoError(t, s.Copy(must(dev.Alloc(2)), must(peer.Alloc(2))))
	require.NoError(t, s.Launch(must(dev.GoFunction("bad", func() { panic("boom") })), oneThread))
	require.NoError(t, errors.Join(peer.Synchronize(t.Context()), peer.Close()))
	assert.ErrorContains(t, s.Synchronize(t.Context()), "boom")
}

func TestReadGivesUpWithItsContext(t *testing.T) {
	dev, s := openHost(t)
	devicetest.Block(t, s)
	assert.ErrorIs(t, s.Read(soon(t), make([]byte, 1), must(dev.Alloc(1))), context.DeadlineExceeded)
}
