package miopen

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

// builder gathers an operation's descriptors, workspace and steps. After the first error it calls nothing more.
type builder struct {
	library *Library
	compile func(*expr.Program) (driver.Operation, error)

	err       error
	closers   []func() error
	steps     []func(*driver.Call) error
	workspace int
}

func (l *Library) newBuilder(ctx context.Context) *builder {
	b := &builder{library: l}
	b.do(func() error { return gpuhost.KeepSignals(func() error { return l.open(ctx) }) })
	return b
}

func (b *builder) do(fn func() error) {
	if b.err == nil && !b.library.absent {
		b.err = fn()
	}
}

// plan calls MIOpen now, with a handle. It may run its compiler.
func (b *builder) plan(fn func(handle) error) {
	b.do(func() error {
		return gpuhost.KeepSignals(func() error { return b.library.use(gpuhost.NoStream, fn) })
	})
}

// own creates an object that lives as long as the operation.
func own[T any](b *builder, create func(*T) error, destroy func(T) error) (object T) {
	b.do(func() error { return create(&object) })
	if b.err == nil {
		b.closers = append(b.closers, func() error { return destroy(object) })
	}
	return object
}

// close goes backwards, because a fusion plan refers to the descriptors that were made before it.
func (b *builder) close() error {
	if b.library.absent {
		return nil
	}
	return b.library.device.Do(func() (err error) {
		for _, closer := range slices.Backward(b.closers) {
			err = errors.Join(err, closer())
		}
		return err
	})
}

func (b *builder) run(call *driver.Call) error {
	for _, step := range b.steps {
		if err := step(call); err != nil {
			return err
		}
	}
	return nil
}

// place finds a tensor's memory in a call.
type place func(*driver.Call) ptr

func operand(i int) place { return func(call *driver.Call) ptr { return call.Operands[i] } }

// scratch reserves a part of the workspace. That of no bytes is null, as MIOpen requires.
func (b *builder) scratch(bytes int) place {
	const alignment = 256
	if bytes == 0 {
		return func(*driver.Call) ptr { return 0 }
	}
	offset := (b.workspace + alignment - 1) &^ (alignment - 1)
	b.workspace = offset + bytes
	return func(call *driver.Call) ptr { return call.Workspace + ptr(offset) }
}

// call adds a step that calls MIOpen. Most of its functions compile their kernels when they first run.
func (b *builder) call(fn func(handle, *driver.Call) error) {
	var compiled atomic.Bool
	enqueue := func(call *driver.Call) error {
		return b.library.use(call.Stream.Handle(), func(h handle) error { return fn(h, call) })
	}
	b.steps = append(b.steps, func(call *driver.Call) error {
		if compiled.Swap(true) {
			return enqueue(call)
		}
		return gpuhost.KeepSignals(func() error { return enqueue(call) })
	})
}

// fill adds a step that sets float32 elements to the value that a call gives.
func (b *builder) fill(at place, count int, value func(*driver.Call) float32) {
	b.steps = append(b.steps, func(call *driver.Call) error {
		return call.Stream.Fill(at(call), math.Float32bits(value(call)), 4, count)
	})
}

// kernel is an elementwise program of our own, with the places of its operands.
type kernel struct {
	*expr.Program
	inputs, outputs []place
}

func newKernel(dims ...int) *kernel { return &kernel{Program: expr.New(dims...)} }

func (k *kernel) load(at place, view expr.View) expr.Ref {
	k.inputs = append(k.inputs, at)
	return k.Load(view)
}

func (k *kernel) store(at place, value expr.Ref) {
	k.outputs = append(k.outputs, at)
	k.Store(value)
}

// kernelCalls lets a step give a kernel its own operands without allocating.
var kernelCalls = sync.Pool{New: func() any { return new(driver.Call) }}

// launch adds a step that runs a kernel.
func (b *builder) launch(k *kernel) {
	var op driver.Operation
	if b.err == nil {
		op, b.err = b.compile(k.Program)
	}
	places := slices.Concat(k.inputs, k.outputs)
	b.steps = append(b.steps, func(call *driver.Call) error {
		inner := kernelCalls.Get().(*driver.Call)
		defer kernelCalls.Put(inner)
		inner.Stream, inner.Operands = call.Stream, inner.Operands[:0]
		for _, at := range places {
			inner.Operands = append(inner.Operands, at(call))
		}
		return op.Run(inner)
	})
}
