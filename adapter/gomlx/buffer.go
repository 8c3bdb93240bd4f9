package gomlx

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

type buffer struct {
	backend *backend
	device  *device
	shape   shapes.Shape
	// serial tells it from every other, even one that had its tensor.
	serial uint64
	// tensor has the shape that [storedShape] gives.
	tensor    *executor.Tensor
	cleanup   runtime.Cleanup
	finalized atomic.Bool
}

var errFinalizedBuffer = errs.Of(executor.ErrClosed, "the buffer is finalized, or was donated")

// adopt wraps a tensor. GoMLX lets its users leave buffers to the garbage collector.
func (b *backend) adopt(d *device, t *executor.Tensor, shape shapes.Shape) *buffer {
	b.held.Store(t, func() error { return errors.Join(d.fixings.forget(t), t.Free()) })
	buf := &buffer{backend: b, device: d, shape: shape, serial: b.buffers.Add(1), tensor: t}
	buf.cleanup = runtime.AddCleanup(buf, b.discard, any(t))
	return buf
}

// giveUp ends the buffer, and reports whether its tensor is now the caller's.
func (buf *buffer) giveUp() bool {
	if buf.finalized.Swap(true) {
		return false
	}
	buf.cleanup.Stop()
	return true
}

// collecting calls allocate again if memory ran out, once the garbage collector has freed the buffers that were dropped.
// It cannot see device memory, and so may not have run for long. If that is not enough, the fixings give up their memory.
func (d *device) collecting(allocate func() error) error {
	err := allocate()
	if !errors.Is(err, executor.ErrOutOfMemory) {
		return err
	}
	// A buffer can be the last thing that the cleanup of a GoMLX tensor holds, and so needs a second round.
	for range 2 {
		runtime.GC()
		for deadline := time.Now().Add(time.Second); cleaning() && time.Now().Before(deadline); {
			time.Sleep(100 * time.Microsecond)
		}
	}
	if err = allocate(); !errors.Is(err, executor.ErrOutOfMemory) {
		return err
	}
	return cmp.Or(d.fixings.endIf(func(*fixing) bool { return true }), allocate())
}

// cleaning reports whether any cleanup or finalizer that is due has yet to end.
func cleaning() bool {
	counts := []metrics.Sample{
		{Name: "/gc/cleanups/executed:cleanups"}, {Name: "/gc/cleanups/queued:cleanups"},
		{Name: "/gc/finalizers/executed:finalizers"}, {Name: "/gc/finalizers/queued:finalizers"},
	}
	metrics.Read(counts)
	return counts[0].Value.Uint64() < counts[1].Value.Uint64() || counts[2].Value.Uint64() < counts[3].Value.Uint64()
}

func (d *device) newTensor(shape executor.Shape) (t *executor.Tensor, err error) {
	err = d.collecting(func() (err error) {
		t, err = executor.NewTensor(d.stream, shape)
		return err
	})
	return t, err
}

// own returns a buffer of this back end.
func (b *backend) own(given compute.Buffer) (*buffer, error) {
	buf, ok := given.(*buffer)
	if !ok || buf == nil || buf.backend != b {
		return nil, errs.Invalid("the buffer (a %T) is not from this back end", given)
	}
	return buf, nil
}

func (b *backend) BufferFromFlatData(n compute.DeviceNum, flat any, shape shapes.Shape) (buf compute.Buffer, err error) {
	err = b.use("upload", func() error {
		d, err := b.device(n)
		if err != nil {
			return err
		}
		stored, err := storedShape(shape)
		if err != nil {
			return err
		}
		data, err := bytesOf(flat, shape)
		if err != nil {
			return err
		}
		t, err := d.newTensor(stored)
		if err != nil {
			return err
		}
		if err := d.stream.Write(t.Buffer(), data); err != nil {
			return errors.Join(err, t.Free())
		}
		buf = b.adopt(d, t, shape.Clone())
		return nil
	})
	return buf, err
}

// bytesOf views a slice that must hold exactly the elements of shape. For none, GoMLX gives nil.
func bytesOf(flat any, shape shapes.Shape) ([]byte, error) {
	if flat == nil && shape.Size() == 0 {
		return nil, nil
	}
	data, err := dtypes.CheckAnySlice(flat, shape.DType, shape.Size())
	return data, invalid(err)
}

func (buf *buffer) Backend() compute.Backend              { return buf.backend }
func (buf *buffer) Shape() (shapes.Shape, error)          { return buf.shape.Clone(), nil }
func (buf *buffer) DeviceNum() (compute.DeviceNum, error) { return buf.device.number, nil }
func (buf *buffer) Data() (any, error)                    { return nil, errNotShared }

func (buf *buffer) Finalize() error {
	if !buf.giveUp() {
		return nil
	}
	return buf.backend.release(buf.tensor)
}

// use is [backend.use] for a buffer that must be alive.
func (buf *buffer) use(what string, fn func() error) error {
	defer runtime.KeepAlive(buf)
	return buf.backend.use(what, func() error {
		if buf.finalized.Load() {
			return errFinalizedBuffer
		}
		return fn()
	})
}

func (buf *buffer) ToFlatData(flat any) error {
	data, err := bytesOf(flat, buf.shape)
	if err != nil {
		return errs.In("gomlx: download", err)
	}
	return buf.read(context.Background(), data)
}

func (buf *buffer) read(ctx context.Context, data []byte) error {
	return buf.use("download", func() error { return buf.device.stream.Read(ctx, data, buf.tensor.Buffer()) })
}

func (buf *buffer) CopyToDevice(n compute.DeviceNum) (made compute.Buffer, err error) {
	err = buf.use("copy", func() error {
		to, err := buf.backend.device(n)
		if err != nil {
			return err
		}
		if err := buf.device.stream.Synchronize(context.Background()); err != nil {
			return err
		}
		t, err := to.copyOf(buf.tensor)
		if err != nil {
			return err
		}
		made = buf.backend.adopt(to, t, buf.shape)
		// The caller may donate the original to a computation that overwrites it.
		return to.stream.Synchronize(context.Background())
	})
	return made, err
}
