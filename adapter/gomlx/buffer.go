package gomlx

import (
	"context"
	"runtime"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

type buffer struct {
	backend *backend
	tensor  *executor.Tensor
}

// adopt wraps a tensor. GoMLX lets its users leave buffers to the garbage collector.
func (b *backend) adopt(t *executor.Tensor) *buffer {
	b.held.Store(t, t.Free)
	buf := &buffer{b, t}
	runtime.AddCleanup(buf, b.discard, any(t))
	return buf
}

// own returns a buffer of this back end.
func (b *backend) own(given compute.Buffer) (*buffer, error) {
	buf, ok := given.(*buffer)
	if !ok || buf.backend != b {
		return nil, errs.Invalid("the buffer (a %T) is not from this back end", given)
	}
	return buf, nil
}

func (b *backend) BufferFromFlatData(n compute.DeviceNum, flat any, shape shapes.Shape) (buf compute.Buffer, err error) {
	err = b.use("upload", func() error {
		if err := checkDevice(n); err != nil {
			return err
		}
		ours, err := toShape(shape)
		if err != nil {
			return err
		}
		data, err := bytesOf(flat, ours)
		if err != nil {
			return err
		}
		t, err := executor.NewTensor(b.stream, ours)
		if err != nil {
			return err
		}
		if err := b.stream.Write(t.Buffer(), data); err != nil {
			_ = t.Free() // The first error is the one that explains.
			return err
		}
		buf = b.adopt(t)
		return nil
	})
	return buf, err
}

// bytesOf views a slice that must hold exactly the elements of shape.
func bytesOf(flat any, shape executor.Shape) ([]byte, error) {
	data, err := dtypes.CheckAnySlice(flat, theirTypes[shape.DType], shape.Len())
	return data, invalid(err)
}

func (buf *buffer) Backend() compute.Backend              { return buf.backend }
func (buf *buffer) Finalize() error                       { return buf.backend.release(buf.tensor) }
func (buf *buffer) Shape() (shapes.Shape, error)          { return fromShape(buf.tensor.Shape()), nil }
func (buf *buffer) DeviceNum() (compute.DeviceNum, error) { return 0, nil }
func (buf *buffer) Data() (any, error)                    { return nil, errNotShared }

func (buf *buffer) ToFlatData(flat any) error {
	defer runtime.KeepAlive(buf)
	return buf.backend.use("download", func() error {
		data, err := bytesOf(flat, buf.tensor.Shape())
		if err != nil {
			return err
		}
		return buf.backend.stream.Read(context.Background(), data, buf.tensor.Buffer())
	})
}

func (buf *buffer) CopyToDevice(compute.DeviceNum) (compute.Buffer, error) {
	return nil, unsupported("gomlx: a back end has one device, so there is no other to copy a buffer to")
}
