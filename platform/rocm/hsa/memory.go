package hsa

import (
	"errors"
	"unsafe"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

// Pool is one of an agent's memories. Its fields are for reading.
type Pool struct {
	// Size is in bytes.
	Size int
	// FineGrained memory is coherent between agents while a kernel runs. Other memory is faster.
	FineGrained bool

	runtime *resource
	agent   *Agent
	handle  rocr.Pool
}

// Buffer is an allocation.
type Buffer struct {
	res     *resource
	owner   *Agent
	address unsafe.Pointer
	size    int
}

// Alloc returns size bytes with undefined contents. A CPU's memory serves every GPU, and a GPU's serves only itself.
func (p *Pool) Alloc(size int) (b *Buffer, err error) {
	err = p.runtime.do("allocate", func() (err error) {
		b, err = p.alloc(size)
		return err
	})
	return b, err
}

func (p *Pool) alloc(size int) (*Buffer, error) {
	if size <= 0 {
		return nil, errs.Invalid("the size is %d bytes, but must be positive", size)
	}
	b, rt := &Buffer{owner: p.agent, size: size}, p.runtime.rt
	if err := rocr.PoolAllocate(p.handle, uint64(size), 0, &b.address); err != nil {
		return nil, err
	}
	b.res = rt.own("buffer", func() error { return rocr.PoolFree(b.address) })
	if !p.agent.GPU && len(rt.gpus) > 0 {
		if err := rocr.AllowAccess(uint32(len(rt.gpus)), &rt.gpus[0], nil, b.address); err != nil {
			return nil, errors.Join(err, b.res.close())
		}
	}
	return b, nil
}

// Write copies src to the start of the buffer. It does not wait for any queue.
func (b *Buffer) Write(src []byte) error {
	return b.copy("write", b.address, unsafe.Pointer(unsafe.SliceData(src)), len(src))
}

// Read fills dst from the start of the buffer. It does not wait for any queue.
func (b *Buffer) Read(dst []byte) error {
	return b.copy("read", unsafe.Pointer(unsafe.SliceData(dst)), b.address, len(dst))
}

func (b *Buffer) copy(action string, dst, src unsafe.Pointer, size int) error {
	return b.res.do(action, func() error {
		switch {
		case size > b.size:
			return errs.Invalid("the slice has %d bytes, but the buffer has %d", size, b.size)
		case size == 0:
			return nil
		}
		return rocr.MemoryCopy(dst, src, uint64(size))
	})
}

// Close frees the buffer.
func (b *Buffer) Close() error { return b.res.do("close", b.res.close) }
