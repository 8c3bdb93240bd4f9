package collective

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/collective/internal/rendezvous"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// ErrAborted matches the errors of a communicator that has failed, which also wrap the cause. The outputs of its
// unfinished operations are undefined, and it can only be closed. Its device and streams still work.
var ErrAborted = errors.New("communicator aborted")

var errNilCommunicator = errs.Invalid("collective: communicator is nil")

// Communicator is one task's connection to the others. Any goroutine may call it, but every rank must run the same
// collective operations in the same order.
type Communicator struct {
	rank, size int
	op         *executor.Operation
	nans       *nanKeeper
	alive      context.Context
	cancel     context.CancelCauseFunc

	// mu is held across a submission, which finds its calls here.
	mu    sync.Mutex
	calls []collectivedriver.Call
}

// Join returns once all of the tasks have called it, each with a GPU of its own. If ctx ends first, rank 0's error
// names those that did not come. ctx has no effect after Join returns.
func Join(ctx context.Context, dev *executor.Device, config Config) (*Communicator, error) {
	if config.Listener != nil {
		defer func() { _ = config.Listener.Close() }() // The rendezvous has closed it, unless Join failed sooner.
	}
	c, err := join(ctx, dev, config)
	return c, errs.In("collective: join", err)
}

func join(ctx context.Context, dev *executor.Device, config Config) (*Communicator, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	network, err := config.Protocol.network()
	if err != nil {
		return nil, err
	}
	var c *Communicator
	err = dev.Do(func() error {
		provider, ok := dev.Driver().(collectivedriver.Provider)
		if !ok {
			return errs.Unsupported("%v has no collective operations", dev)
		}
		backend, err := provider.Collectives()
		if err != nil {
			return err
		}
		id, err := meet(ctx, config, backend)
		if err != nil {
			return err
		}
		c, err = connect(ctx, dev, backend, collectivedriver.Member{ID: id, Rank: config.Rank, Size: config.Size, Network: network})
		return err
	})
	return c, err
}

func meet(ctx context.Context, config Config, backend collectivedriver.Backend) (collectivedriver.ID, error) {
	if err := ctx.Err(); err != nil {
		return collectivedriver.ID{}, err
	}
	meeting := rendezvous.Meeting{Name: config.Name, Token: config.Token, Size: config.Size}
	switch {
	case config.Size == 1:
		return backend.NewID()
	case config.Rank > 0:
		return meeting.Attend(ctx, config.Address, config.Rank)
	case config.Listener != nil:
		return meeting.Host(ctx, config.Listener, backend.NewID)
	}
	listener, err := rendezvous.Listen(ctx, config.Address)
	if err != nil {
		return collectivedriver.ID{}, err
	}
	return meeting.Host(ctx, listener, backend.NewID)
}

func connect(ctx context.Context, dev *executor.Device, backend collectivedriver.Backend, m collectivedriver.Member) (*Communicator, error) {
	c := &Communicator{rank: m.Rank, size: m.Size}
	c.alive, c.cancel = context.WithCancelCause(context.Background())
	m.Alive, m.Abort = c.alive, c.abort
	stop := c.abortWith(ctx)
	drv, err := backend.Join(m)
	if !stop() && err == nil {
		c.abort(ctx.Err())
		err = errors.Join(ctx.Err(), drv.Close())
	}
	if err != nil {
		return nil, c.abortFor(err)
	}
	run := func(call *driver.Call) error { return c.enqueue(drv, call) }
	if c.op, err = dev.NewOperation("collective", driver.Operation{Run: run, Close: drv.Close}); err != nil {
		return nil, errors.Join(c.abortFor(err), drv.Close())
	}
	c.nans = newNaNKeeper(context.WithoutCancel(ctx), dev)
	return c, nil
}

// Rank returns this task's number, from 0 to Size-1.
func (c *Communicator) Rank() int { return c.rank }

// Size returns the number of tasks.
func (c *Communicator) Size() int { return c.size }

// Run enqueues operations as one group, whose members progress together. A Send holds its stream until the peer
// receives, so two tasks that exchange tensors must each put the Send and the Recv in one Run. No operation may write
// what another in the group reads or writes.
//
// Run may wait for peers, as it does to connect on first use. The communicator is aborted if ctx ends during that wait,
// if ctx's deadline passes before the operations have finished on the stream, or if a peer is seen to fail.
// The stream then drains, and its Synchronize returns [ErrAborted]. Cancelling ctx after Run returns has no effect.
//
// Run can be captured. A replay has no deadline and tells its stream nothing: wait for it with [Communicator.Synchronize].
func (c *Communicator) Run(ctx context.Context, s *executor.Stream, ops ...Op) error {
	if c == nil || c.op == nil {
		return errNilCommunicator
	}
	calls, buffers, err := c.lower(ops)
	if err = cmp.Or(err, context.Cause(c.alive), ctx.Err()); err != nil {
		return errs.In("collective", err)
	}
	defer c.abortWith(ctx)()
	err = c.nans.around(s, c.rank, ops, func(more []Op) error {
		moreCalls, moreBuffers, err := c.lower(more)
		if err != nil {
			return err
		}
		return c.submit(s, append(calls, moreCalls...), append(buffers, moreBuffers...))
	})
	if err != nil {
		return err
	}
	return errs.In("collective", c.guard(ctx, s))
}

func (c *Communicator) submit(s *executor.Stream, calls []collectivedriver.Call, buffers []*executor.Buffer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = calls
	return s.Submit(c.op, buffers)
}

func (c *Communicator) enqueue(drv collectivedriver.Communicator, call *driver.Call) error {
	if len(c.calls) == 0 {
		return nil
	}
	if err := drv.Enqueue(call.Stream, c.calls); err != nil {
		// The peers may have started their halves, so the ranks are no longer in step.
		return c.abortFor(err)
	}
	return nil
}

// guard follows the work just enqueued. An aborted kernel ends as a successful one does, so without the callback
// the stream would vouch for outputs that were never written.
func (c *Communicator) guard(ctx context.Context, s *executor.Stream) error {
	finished := func() bool { return true }
	if deadline, ok := ctx.Deadline(); ok {
		finished = time.AfterFunc(time.Until(deadline), func() { c.abort(errLate(context.DeadlineExceeded)) }).Stop
	}
	err := s.Callback(func() error {
		finished()
		return errs.In("collective", context.Cause(c.alive))
	})
	if err != nil {
		finished()
	}
	if errors.Is(err, executor.ErrCapturing) {
		return nil
	}
	return err
}

// Synchronize is the stream's Synchronize, except that it aborts the communicator if ctx ends first,
// and that it also reports a failure during a replay.
func (c *Communicator) Synchronize(ctx context.Context, s *executor.Stream) error {
	if c == nil || c.op == nil {
		return errNilCommunicator
	}
	err := s.Synchronize(ctx)
	if ended := ctx.Err(); ended != nil && errors.Is(err, ended) {
		c.abort(errLate(ended))
	}
	if errors.Is(err, ErrAborted) {
		return err
	}
	return errors.Join(errs.In("collective", context.Cause(c.alive)), err)
}

// Abort gives up the unfinished operations, so that their streams drain. It does not wait for that.
func (c *Communicator) Abort() {
	if c != nil && c.op != nil {
		c.abort(errors.New("by a call to Abort"))
	}
}

// Close releases the communicator, once the work that uses it has finished. Closing its device does so too.
func (c *Communicator) Close() error {
	if c == nil || c.op == nil {
		return errNilCommunicator
	}
	if err := c.op.Close(); err != nil {
		return err
	}
	return c.nans.close()
}

func (c *Communicator) abort(cause error) {
	c.cancel(fmt.Errorf("rank %d of %d: %w: %w", c.rank, c.size, ErrAborted, cause))
}

// abortFor returns the first cause, of which err may be only an effect.
func (c *Communicator) abortFor(err error) error {
	c.abort(err)
	return context.Cause(c.alive)
}

func (c *Communicator) abortWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { c.abort(errLate(ctx.Err())) })
}

func errLate(err error) error { return fmt.Errorf("waiting for the other ranks: %w", err) }
