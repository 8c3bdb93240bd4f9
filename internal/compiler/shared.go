package compiler

import (
	"errors"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/tune/frozen"
)

// shared is what the programs of a [Family] have in common, and the programs nested in them.
type shared struct {
	kernels counted[*planned]
	buffers counted[*executor.Buffer]
	frozen  frozen.Store
}

// planned is a kernel for a call.
type planned struct {
	kernel *ir.Kernel
	// op keeps alive whatever the call's key names by its address.
	op ir.Op
}

// sharedKey names a kernel or a buffer of one device.
type sharedKey struct {
	dev  *executor.Device
	name string
	// hasty marks a kernel that was not tuned.
	hasty bool
}

// counted holds each value for as long as it has users.
type counted[V any] struct {
	mu      sync.Mutex
	entries map[sharedKey]*entry[V]
}

type entry[V any] struct {
	value V
	users int
}

// take makes the caller a user of a value, if there is one, and counts its users.
func (c *counted[V]) take(key sharedKey) (value V, users int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries[key]
	if !ok {
		return value, 0
	}
	e.users++
	return e.value, e.users
}

// put is take, but first stores a value if there is none.
func (c *counted[V]) put(key sharedKey, value V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[sharedKey]*entry[V]{}
	}
	if c.entries[key] == nil {
		c.entries[key] = &entry[V]{value: value}
	}
	c.entries[key].users++
	return c.entries[key].value
}

// drop ends one use of each key, and returns the values that have no users left.
func (c *counted[V]) drop(keys []sharedKey) (unused []V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		e := c.entries[key]
		if e.users--; e.users == 0 {
			unused = append(unused, e.value)
			delete(c.entries, key)
		}
	}
	return unused
}

// bytes is the size of all the buffers on a device.
func (s *shared) bytes(dev *executor.Device) (total int) {
	s.buffers.mu.Lock()
	defer s.buffers.mu.Unlock()
	for key, e := range s.buffers.entries {
		if key.dev == dev {
			total += e.value.Size()
		}
	}
	return total
}

// share is one program's use of what is shared. It is nil for a program that is on its own.
type share struct {
	*shared
	dev                    *executor.Device
	kernelKeys, bufferKeys []sharedKey
	// held is the size of its buffers.
	held int
	// recurring counts its hasty kernels that many programs use.
	recurring int
	// sources keeps alive whatever the buffers' names identify by its address.
	sources []ir.Op
}

// takeKernel prefers a tuned kernel, and takes another only in haste.
func (s *share) takeKernel(name string, hasty bool) (*planned, bool) {
	if s == nil {
		return nil, false
	}
	for _, key := range slices.Compact([]sharedKey{{s.dev, name, false}, {s.dev, name, hasty}}) {
		if p, users := s.kernels.take(key); users > 0 {
			if s.kernelKeys = append(s.kernelKeys, key); key.hasty && users >= recurringShapes {
				s.recurring++
			}
			return p, true
		}
	}
	return nil, false
}

// putKernel hands a kernel over, and returns the one to use, which is another program's if that came first.
func (s *share) putKernel(name string, hasty bool, made *planned) (*planned, error) {
	key := sharedKey{s.dev, name, hasty}
	s.kernelKeys = append(s.kernelKeys, key)
	p := s.kernels.put(key, made)
	if p != made {
		return p, made.kernel.Close()
	}
	return p, nil
}

func (s *share) takeBuffer(name string) (*executor.Buffer, bool) {
	key := sharedKey{dev: s.dev, name: name}
	b, users := s.buffers.take(key)
	if users > 0 {
		s.bufferKeys, s.held = append(s.bufferKeys, key), s.held+b.Size()
	}
	return b, users > 0
}

// putBuffer is putKernel for a buffer.
func (s *share) putBuffer(name string, made *executor.Buffer) (*executor.Buffer, error) {
	key := sharedKey{dev: s.dev, name: name}
	s.bufferKeys, s.held = append(s.bufferKeys, key), s.held+made.Size()
	b := s.buffers.put(key, made)
	if b != made {
		return b, s.free(made)
	}
	return b, nil
}

// free is the only way to free a constant, since a shared plan outlives the weights that it has packed.
func (s *share) free(b *executor.Buffer) error {
	if s != nil {
		s.frozen.Forget(b.Pointer())
	}
	return b.Free()
}

func (s *share) release() (err error) {
	for _, p := range s.kernels.drop(s.kernelKeys) {
		err = errors.Join(err, p.kernel.Close())
	}
	for _, b := range s.buffers.drop(s.bufferKeys) {
		err = errors.Join(err, s.free(b))
	}
	s.kernelKeys, s.bufferKeys, s.sources = nil, nil, nil
	return err
}
