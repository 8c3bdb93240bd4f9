// Package pieces moves a buffer between a device and a file, with only a piece of it in the host's memory at a time.
package pieces

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/streamexec/streamexec/executor"
)

// Size is the most bytes in a piece.
const Size = 8 << 20

var scratch = sync.Pool{New: func() any { return new([Size]byte) }}

// each calls f with the parts of b in order, and with memory of each one's size.
func each(b *executor.Buffer, f func(part *executor.Buffer, memory []byte) error) error {
	memory := scratch.Get().(*[Size]byte)
	defer scratch.Put(memory)
	for start := 0; start < b.Size(); start += Size {
		part, err := b.View(start, min(Size, b.Size()-start))
		if err != nil {
			return err
		}
		if err := f(part, memory[:part.Size()]); err != nil {
			return err
		}
	}
	return nil
}

// Upload fills dst from src, in stream order.
func Upload(ctx context.Context, s *executor.Stream, dst *executor.Buffer, src io.Reader) error {
	return each(dst, func(part *executor.Buffer, memory []byte) error {
		if _, err := io.ReadFull(src, memory); err != nil {
			return err
		}
		// A busy stream would keep a copy of every piece until its turn came.
		if err := cmp.Or(ctx.Err(), s.Synchronize(ctx)); err != nil {
			return err
		}
		return s.Write(part, memory)
	})
}

// Download writes what src holds once the stream's work has finished.
func Download(ctx context.Context, s *executor.Stream, dst io.Writer, src *executor.Buffer) error {
	return each(src, func(part *executor.Buffer, memory []byte) error {
		if err := cmp.Or(ctx.Err(), s.Read(ctx, memory, part)); err != nil {
			return err
		}
		_, err := dst.Write(memory)
		return err
	})
}
