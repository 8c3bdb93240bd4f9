package nccl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

const (
	// watchInterval is how soon a failure that the library has noticed is acted on.
	watchInterval = 50 * time.Millisecond
	// releaseLimit bounds a wait for the library to let go, which a frozen peer or a command buffer can hold up.
	releaseLimit = 10 * time.Second
)

// communicator never blocks inside the library, which forbids aborting while another thread is in a call:
// it starts something and then polls, so that an abort can always take its turn.
type communicator struct {
	backend
	member collectivedriver.Member

	// mu is held for every use of handle, since even asking for its state changes it.
	mu     sync.Mutex
	handle comm
	state  result

	closing    chan struct{}
	released   chan struct{}
	releaseErr error
}

// complete starts something and waits for the library's own thread to finish it. Until then a kernel is not on its
// stream, and later work could overtake it.
func (c *communicator) complete(start func() error) error {
	err := c.startAndPoll(start)
	if err != nil {
		// That thread could still launch on memory that the caller is about to free. The abort joins it.
		c.member.Abort(err)
		_ = c.awaitRelease() // Close reports it.
	}
	return err
}

func (c *communicator) startAndPoll(start func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := started(start()); err != nil {
		return err
	}
	return gpuhost.Wait(c.member.Alive, nil, c.poll)
}

func started(err error) error {
	if errors.Is(err, errInProgress) {
		return nil
	}
	return err
}

func (c *communicator) poll() (done bool, err error) {
	if err := c.getAsyncError(c.handle, &c.state); err != nil {
		return false, err
	}
	if c.state != success && c.state != inProgress {
		return false, &driver.VendorError{Function: "ncclCommGetAsyncError", Code: int(c.state), Message: c.explain(c.state)}
	}
	return c.state == success, nil
}

// watch owns the end of the communicator. A kernel whose peer has died spins until somebody aborts it,
// and its stream shows no error, so the library has to be asked.
func (c *communicator) watch() {
	defer close(c.released)
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for closing := false; !closing && c.member.Alive.Err() == nil; {
		select {
		case <-ticker.C:
		case <-c.member.Alive.Done():
		case <-c.closing:
			closing = true
		}
		c.check()
	}
	c.mu.Lock()
	handle, release := c.handle, c.destroy // Unlike an abort, it delivers what the peers have yet to receive.
	if c.member.Alive.Err() != nil {
		release = c.abort
	}
	c.handle = 0
	c.mu.Unlock()
	if handle != 0 {
		// An abort stops the kernels at once, but returns only when the graphs that captured any are destroyed.
		c.releaseErr = c.do(func() error { return started(release(handle)) })
	}
}

func (c *communicator) check() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handle == 0 {
		return
	}
	if _, err := c.poll(); err != nil {
		c.member.Abort(err)
	}
}

func (c *communicator) awaitRelease() error {
	select {
	case <-c.released:
		return c.releaseErr
	case <-time.After(releaseLimit):
		return fmt.Errorf("%s has not released the communicator after %v", c.API.Library.Name, releaseLimit)
	}
}

func (c *communicator) Close() error {
	close(c.closing)
	return c.awaitRelease()
}

func (c *communicator) Enqueue(s driver.Stream, calls []collectivedriver.Call) error {
	c.check() // A failure found now, with nothing started, needs no wait for the abort.
	if err := context.Cause(c.member.Alive); err != nil {
		return err
	}
	return c.complete(func() error {
		if c.handle == 0 {
			return context.Cause(c.member.Alive)
		}
		// A group belongs to the thread, which do keeps.
		return c.do(func() error { return c.group(s.Handle(), calls) })
	})
}

func (c *communicator) group(stream uintptr, calls []collectivedriver.Call) (err error) {
	if err := started(c.groupStart()); err != nil {
		return err
	}
	for _, call := range calls {
		if err = started(c.add(stream, call)); err != nil {
			break
		}
	}
	return cmp.Or(err, started(c.groupEnd()))
}

var (
	dataTypes = map[executor.DType]dataType{
		executor.I8: typeInt8, executor.U8: typeUint8, executor.I32: typeInt32, executor.U32: typeUint32,
		executor.I64: typeInt64, executor.U64: typeUint64,
		executor.F16: typeFloat16, executor.BF16: typeBfloat16, executor.F32: typeFloat32, executor.F64: typeFloat64,
	}
	redOps = map[collectivedriver.Reduction]redOp{
		collectivedriver.Sum: opSum, collectivedriver.Product: opProd, collectivedriver.Max: opMax,
		collectivedriver.Min: opMin, collectivedriver.Mean: opAvg,
	}
)

func (c *communicator) add(stream uintptr, call collectivedriver.Call) error {
	count, t, op, peer := uint64(call.Count), dataTypes[call.DType], redOps[call.Reduction], int32(call.Peer)
	switch call.Kind {
	case collectivedriver.Send:
		return c.send(call.Src, count, t, peer, c.handle, stream)
	case collectivedriver.Recv:
		return c.recv(call.Dst, count, t, peer, c.handle, stream)
	case collectivedriver.Broadcast:
		return c.broadcast(call.Dst, call.Dst, count, t, peer, c.handle, stream)
	case collectivedriver.AllReduce:
		return c.allReduce(call.Src, call.Dst, count, t, op, c.handle, stream)
	case collectivedriver.AllGather:
		return c.allGather(call.Src, call.Dst, count, t, c.handle, stream)
	}
	return c.reduceScatter(call.Src, call.Dst, count, t, op, c.handle, stream)
}
