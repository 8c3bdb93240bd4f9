package gorgonia

import (
	"context"
	"errors"
	"fmt"
	"io"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Data returns a copy of the elements, as a slice or a scalar. It is nil if [Tensor.Dense] would fail.
func (t *Tensor) Data() any {
	d, err := t.Dense(context.Background())
	if err != nil {
		return nil
	}
	return d.Data()
}

// Uintptr returns the address of a copy of the elements, which lasts until the next call, or 0 if [Tensor.Dense] would
// fail. The standard engine reads a scalar operand through it, without asking whether it may.
func (t *Tensor) Uintptr() uintptr {
	var err error
	if t.snapshot, err = t.Dense(context.Background()); err != nil {
		return 0
	}
	return t.snapshot.Uintptr()
}

// ScalarValue returns the element of a scalar, or else nil.
func (t *Tensor) ScalarValue() any {
	if !t.IsScalar() {
		return nil
	}
	return t.Data()
}

// element returns the memory of one element.
func (t *Tensor) element(coords []int) (*executor.Buffer, error) {
	if err := t.ready(); err != nil {
		return nil, err
	}
	index, inside := 0, len(coords) == t.Dims()
	for axis := 0; inside && axis < len(coords); axis++ {
		inside = coords[axis] >= 0 && coords[axis] < t.shape[axis]
		index = index*t.shape[axis] + coords[axis]
	}
	if !inside {
		return nil, errs.Invalid("gorgonia: %v is not a position in shape %v", coords, t.shape)
	}
	width := int(t.dtype.Size())
	return t.memory.Buffer().View(index*width, width)
}

// At returns one element.
func (t *Tensor) At(coords ...int) (any, error) {
	src, err := t.element(coords)
	if err != nil {
		return nil, err
	}
	d := tensor.New(tensor.Of(t.dtype), tensor.WithShape(1))
	if err := t.engine.stream.Read(context.Background(), d.Raw, src); err != nil {
		return nil, wrap("at", err)
	}
	return d.Get(0), nil
}

// SetAt sets one element to a value of the tensor's type.
func (t *Tensor) SetAt(value any, coords ...int) error {
	dst, err := t.element(coords)
	if err != nil {
		return err
	}
	src, err := t.scalar(value)
	if err != nil {
		return err
	}
	return discard(wrap("set", errors.Join(t.engine.stream.Copy(dst, src.memory.Buffer()), t.written())), src)
}

// Eq reports whether other is a *Tensor or a *tensor.Dense with the same type, shape and elements.
func (t *Tensor) Eq(other any) bool {
	if o, ok := other.(*Tensor); ok && o != nil {
		d, err := o.Dense(context.Background())
		return err == nil && t.Eq(d)
	}
	d, err := t.Dense(context.Background())
	return err == nil && d.Eq(other)
}

// Format prints as a *tensor.Dense does, or prints why the elements cannot be read.
func (t *Tensor) Format(s fmt.State, verb rune) {
	d, err := t.Dense(context.Background())
	if err != nil {
		_, _ = fmt.Fprintf(s, "<%v>", err)
		return
	}
	d.Format(s, verb)
}

func (t *Tensor) String() string { return fmt.Sprintf("%v", t) }

// WriteNpy writes the tensor in NumPy's format.
func (t *Tensor) WriteNpy(w io.Writer) error {
	d, err := t.Dense(context.Background())
	if err != nil {
		return err
	}
	return d.WriteNpy(w)
}

// GobEncode encodes the tensor for a *tensor.Dense to decode.
func (t *Tensor) GobEncode() ([]byte, error) {
	d, err := t.Dense(context.Background())
	if err != nil {
		return nil, err
	}
	return d.GobEncode()
}

var errDecode = errs.Unsupported("gorgonia: decode into a *tensor.Dense, and pass that to Engine.Upload")

// ReadNpy is unsupported: read a *tensor.Dense and upload it.
func (t *Tensor) ReadNpy(io.Reader) error { return errDecode }

// GobDecode is unsupported: decode a *tensor.Dense and upload it.
func (t *Tensor) GobDecode([]byte) error { return errDecode }
