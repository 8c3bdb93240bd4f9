package host

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// copyGrain is the number of bytes that pays for another goroutine.
const copyGrain = 1 << 20

type stream struct{ queue }

func (*stream) Handle() uintptr { return 0 }

func (s *stream) Copy(dst, src driver.Ptr, size int) error {
	s.enqueue(copying("copy", hostmem.Slice[byte](dst, size), hostmem.Slice[byte](src, size)))
	return nil
}

func (s *stream) Write(dst driver.Ptr, src []byte) error {
	to := hostmem.Slice[byte](dst, len(src))
	switch {
	case s.idle() && !s.late:
		return copying("write", to, src).run()
	case len(src) <= copyGrain:
		s.enqueue(copying("write", to, bytes.Clone(src)))
		return nil
	}
	// Running out of Go heap would end the process, so a large copy is staged in counted memory.
	staging, err := allocate(len(src))
	if err != nil {
		return err
	}
	staged := hostmem.Slice[byte](staging, len(src))
	copy(staged, src)
	s.enqueue(copying("write", to, staged))
	s.enqueue(task{"write", func() error { return release(staging, len(staged)) }})
	return nil
}

func (s *stream) Read(dst []byte, src driver.Ptr) error {
	if err := s.mark().wait(context.Background()); err != nil {
		return err
	}
	return copying("read", dst, hostmem.Slice[byte](src, len(dst))).run()
}

func copying(name string, dst, src []byte) task {
	return task{name, func() error {
		parallel.For(len(dst), copyGrain, func(start, end int) { copy(dst[start:end], src[start:end]) })
		return nil
	}}
}

func (s *stream) Fill(dst driver.Ptr, pattern uint32, width, count int) error {
	to := hostmem.Slice[byte](dst, width*count)
	word := binary.LittleEndian.AppendUint32(nil, pattern)[:width]
	s.enqueue(task{"memset", func() error {
		parallel.For(len(to), copyGrain, func(start, end int) { repeat(to[start:end], word) })
		return nil
	}})
	return nil
}

func repeat(dst, word []byte) {
	const staysInCache = 16 << 10
	for n := copy(dst, word); n < len(dst); {
		n += copy(dst[n:], dst[:min(n, staysInCache)])
	}
}

func (*stream) Launch(driver.Function, driver.LaunchDims, []uint64) error {
	return errs.Unsupported("the host runs no compiled code")
}

func (s *stream) Record(e driver.Event) error {
	e.(*event).latest.Store(s.mark())
	return nil
}

func (s *stream) Wait(e driver.Event) error {
	if m := e.(*event).latest.Load(); !m.done() {
		s.enqueue(task{"wait", func() error { return m.wait(context.Background()) }})
	}
	return nil
}

func (s *stream) Callback(fn func()) error {
	s.enqueue(task{"callback", func() error {
		fn()
		return nil
	}})
	return nil
}

func (s *stream) Done() (bool, error) { return s.idle(), nil }

func (s *stream) Synchronize(ctx context.Context) error {
	if err := s.mark().wait(ctx); err != nil {
		return err
	}
	return s.takeFailure()
}

func (s *stream) Capture(record func() error) (driver.CommandBuffer, error) {
	cb := &commandBuffer{}
	s.divert(cb)
	defer s.divert(nil)
	if err := record(); err != nil {
		return nil, err
	}
	return cb, nil
}

func (s *stream) Replay(cb driver.CommandBuffer) error {
	s.enqueue(task{"replay", cb.(*commandBuffer).replay})
	return nil
}

func (*stream) Close() error { return nil }

type commandBuffer struct {
	tasks []task
	// folded is how many more launches there are than tasks, since a fork is one task.
	folded int
}

func (cb *commandBuffer) replay() (failure error) {
	for _, t := range cb.tasks {
		failure = errors.Join(failure, t.run())
	}
	return failure
}

func (cb *commandBuffer) Launches() int { return len(cb.tasks) + cb.folded }

func (*commandBuffer) Close() error { return nil }
