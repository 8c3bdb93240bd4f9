package executor

import (
	"context"
	"errors"
)

// poisonByte is a NaN in every floating-point type, and -1 in every signed one.
const poisonByte = 0xff

// poisoned returns a new buffer. On an adversarial device it first spoils the memory, as early as the new owner could:
// in the order of s, or with no stream, at once.
func (d *Device) poisoned(b *Buffer, s *Stream) (*Buffer, error) {
	if !d.adversarial || b.size == 0 {
		return b, nil
	}
	var err error
	if s != nil && s.capture == nil {
		err = s.Memset(b, poisonByte)
	} else {
		err = d.poisonNow(b)
	}
	if err != nil {
		return nil, errors.Join(err, b.Free())
	}
	return b, nil
}

func (d *Device) poisonNow(b *Buffer) error {
	s, err := d.NewStream()
	if err != nil {
		return err
	}
	return errors.Join(s.Memset(b, poisonByte), s.Synchronize(context.Background()), s.Close())
}

// poisonWorkspace follows the stream's earlier operations, which keep nothing there. The caller is in a submission.
func (s *Stream) poisonWorkspace(size int) error {
	if !s.dev.adversarial || s.capture != nil {
		return nil
	}
	return s.drv.Fill(s.workspace.ptr, poisonByte, 1, size)
}
