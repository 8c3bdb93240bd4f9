package hsa

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

// queueSize is the most packets that a queue holds.
const queueSize = 1024

// Queue feeds a GPU, which runs its work in order. The methods that enqueue wait only while it is full.
type Queue struct {
	res     *resource
	agent   *Agent
	raw     *rocr.Queue
	pending []*work
}

// work is the packets of one call, and what they use.
type work struct {
	packets []rocr.Packet
	done    *Signal // which the last packet must decrement
	uses    []*resource
}

// NewQueue returns a queue on a GPU.
func (a *Agent) NewQueue() (*Queue, error) {
	q := &Queue{agent: a}
	err := a.onGPU("create queue", func() error {
		const noHint = math.MaxUint32
		if err := rocr.QueueCreate(a.handle, min(queueSize, a.maxQueue), rocr.QueueMulti, 0, 0, noHint, noHint, &q.raw); err != nil {
			return err
		}
		rt := a.runtime.rt
		q.res, rt.queues = rt.own("queue", q.destroy), append(rt.queues, q)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return q, nil
}

// Wait holds back later work until a signal is zero.
func (q *Queue) Wait(ctx context.Context, s *Signal) error {
	return q.barrier(ctx, "enqueue wait", s, func() rocr.Barrier { return rocr.Barrier{After: [5]rocr.Signal{s.handle}} })
}

// Decrement subtracts one from a signal once the work enqueued so far has finished.
func (q *Queue) Decrement(ctx context.Context, s *Signal) error {
	return q.barrier(ctx, "enqueue decrement", s, func() rocr.Barrier { return rocr.Barrier{Completion: s.handle} })
}

func (q *Queue) barrier(ctx context.Context, action string, s *Signal, packet func() rocr.Barrier) error {
	return q.enqueue(ctx, action, func(w *work) error {
		if s == nil {
			return errs.Invalid("the signal is nil")
		}
		w.packets = []rocr.Packet{packet().Packet(), rocr.Barrier{Completion: w.done.handle}.Packet()}
		return w.use(s.res)
	})
}

func (q *Queue) enqueue(ctx context.Context, action string, prepare func(*work) error) error {
	const mostPackets = 2
	return q.res.poll(ctx, action, func() (bool, error) {
		if err := q.retire(); err != nil {
			return false, err
		}
		if room, err := q.raw.HasRoom(mostPackets); !room || err != nil {
			return false, err
		}
		done, err := q.res.rt.newSignal(1)
		if err != nil {
			return false, err
		}
		w := &work{done: done}
		if err := errors.Join(w.adopt(done.res), prepare(w)); err != nil || len(w.packets) == 0 {
			return true, errors.Join(err, w.release())
		}
		q.pending = append(q.pending, w)
		for _, p := range w.packets {
			err = errors.Join(err, q.raw.Submit(p))
		}
		return true, err
	})
}

// retire releases what finished work used.
func (q *Queue) retire() error {
	for len(q.pending) > 0 {
		w := q.pending[0]
		if done, err := w.done.zero(); !done {
			return err
		}
		q.pending = q.pending[1:]
		if err := w.release(); err != nil {
			return err
		}
	}
	return nil
}

// Synchronize returns when the queue is idle or ctx ends.
func (q *Queue) Synchronize(ctx context.Context) error {
	return q.res.poll(ctx, "synchronize", func() (bool, error) {
		err := q.retire()
		return len(q.pending) == 0, err
	})
}

// Close destroys the queue. Unfinished work is abandoned.
func (q *Queue) Close() error { return q.res.do("close", q.res.close) }

func (q *Queue) destroy() error {
	rt := q.res.rt
	rt.queues = slices.DeleteFunc(rt.queues, func(other *Queue) bool { return other == q })
	err := rocr.QueueDestroy(q.raw)
	for _, w := range q.pending {
		err = errors.Join(err, w.release())
	}
	q.pending = nil
	return err
}

func (w *work) use(r *resource) error {
	if err := r.usableIn(w.done.res.rt); err != nil {
		return err
	}
	r.users++
	w.uses = append(w.uses, r)
	return nil
}

// adopt takes a resource that was made for this work, and ends with it.
func (w *work) adopt(r *resource) error { return errors.Join(w.use(r), r.close()) }

func (w *work) release() (err error) {
	for _, r := range w.uses {
		r.users--
		err = errors.Join(err, r.collect())
	}
	return err
}
