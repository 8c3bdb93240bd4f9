// Package gorgonia is an engine for gorgonia.org/tensor whose tensors stay on a device between operations.
//
// [Engine.Upload] makes a [Tensor], which goes to tensor's own functions: arithmetic, comparisons, unary mathematics,
// Dot, Sum, Argmax, Argmin, Repeat, ByIndices, Narrow and the softmaxes, with the options WithReuse, WithIncr, UseUnsafe
// and AsSameType. Each only enqueues work. [Tensor.Dense] waits, and brings a result back.
//
// A *tensor.Dense reads its memory directly, so a Tensor is not one. Those of tensor's functions that accept nothing
// else panic on it: for MatMul, Outer, Concat, Stack, T and Transpose call the methods, for Contract call
// [Tensor.TensorMul], and for MatVecMul and Inner call tensor.Dot.
//
// Package tensor never frees memory. Run each step of a loop in [Engine.Scope], which does.
package gorgonia

import (
	"context"
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/internal/plans"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/program"
)

// keptPrograms covers the distinct operations of a large model's training step.
const keptPrograms = 512

// Engine owns tensors on a device, and the stream that works on them. It and its tensors are for one goroutine at a
// time; many engines can share a device.
type Engine struct {
	stream   *executor.Stream
	options  program.Options
	programs *plans.Cache[string, *program.Program]
	// scopes ends with the innermost. The first lasts until Close, which leaves none.
	scopes []scope
	seal   sealed
}

type scope map[*Tensor]struct{}

// NewEngine returns an engine that compiles each distinct operation with opts, on first use. Candidates are timed only
// if opts.Tuning.Autotune is tuning.On.
func NewEngine(dev *executor.Device, opts program.Options) (*Engine, error) {
	if dev == nil {
		return nil, errs.Invalid("gorgonia: the device is nil")
	}
	opts.Tuning = plans.Untimed(opts.Tuning)
	e := &Engine{options: opts, scopes: []scope{{}}}
	e.seal = tensor.New(tensor.WithBacking([]byte{0}), tensor.WithEngine(operations{e}))
	var err error
	if e.programs, err = plans.New[string, *program.Program](keptPrograms); err != nil {
		return nil, errs.In("gorgonia", err)
	}
	if e.stream, err = dev.NewStream(); err != nil {
		return nil, errs.In("gorgonia", err)
	}
	return e, nil
}

var errEngineClosed = fmt.Errorf("gorgonia: the engine is %w", executor.ErrClosed)

// Scope calls step, and then frees the tensors that were made meanwhile, but for those given to [Tensor.Keep]. A tensor
// from outside stays, even if step wrote to it. Scopes nest.
func (e *Engine) Scope(step func() error) (err error) {
	if len(e.scopes) == 0 {
		return errEngineClosed
	}
	e.scopes = append(e.scopes, scope{})
	defer func() { err = errors.Join(err, e.leave()) }()
	return step()
}

func (e *Engine) leave() (err error) {
	last := len(e.scopes) - 1
	for t := range e.scopes[last] {
		err = errors.Join(err, t.Free())
	}
	e.scopes = e.scopes[:last]
	return err
}

// Close waits for the engine's work, and frees its tensors and programs.
func (e *Engine) Close() error {
	switch {
	case len(e.scopes) == 0:
		return errEngineClosed
	case len(e.scopes) > 1:
		return errs.Invalid("gorgonia: an engine cannot close inside one of its scopes")
	}
	return errors.Join(e.stream.Synchronize(context.Background()), e.leave(), e.programs.Close(), e.stream.Close())
}

// Run enqueues a program that was compiled for the engine's device, and returns its outputs as new tensors.
func (e *Engine) Run(ctx context.Context, p *program.Program, inputs ...tensor.Tensor) ([]*Tensor, error) {
	if p == nil {
		return nil, errs.Invalid("gorgonia: the program is nil")
	}
	operands, err := e.own(inputs...)
	if err != nil {
		return nil, err
	}
	results, err := e.run(ctx, p, operands)
	return results, wrap("run", err)
}

func (e *Engine) run(ctx context.Context, p *program.Program, operands []*Tensor) (results []*Tensor, err error) {
	var inputs, outputs []*executor.Tensor
	for _, t := range operands {
		view, err := t.memory.Reshape(t.shape...)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, view)
	}
	for _, port := range p.Outputs() {
		dtype, ok := tensorType(port.Shape.DType)
		if !ok {
			return nil, discard(errs.Unsupported("output %q is %v, which package tensor lacks: cast it", port.Name, port.Shape.DType), results...)
		}
		t, err := e.alloc(dtype, port.Shape.Dims)
		if err != nil {
			return nil, discard(err, results...)
		}
		results, outputs = append(results, t), append(outputs, t.memory)
	}
	if err := p.Run(ctx, e.stream, inputs, outputs); err != nil {
		return nil, discard(err, results...)
	}
	return results, nil
}

// builder adds an operation to a graph.
type builder func(g *graph.Graph, x []graph.Value) graph.Value

// compute runs an operation as a program of its own. The name must tell apart all that build can do with operands
// of the same shapes.
func (e *Engine) compute(name string, build builder, operands ...*Tensor) (*Tensor, error) {
	ctx, key := context.Background(), []byte(name)
	for _, t := range operands {
		key = fmt.Append(key, t.memory.Shape().DType, []int(t.shape))
	}
	p, err := e.programs.Get(string(key), func() (*program.Program, error) {
		g := graph.New()
		values := make([]graph.Value, len(operands))
		for i, t := range operands {
			values[i] = g.Input(fmt.Sprint("x", i), t.memory.Shape().DType.Shape(t.shape...))
		}
		g.Output("y", build(g, values))
		return program.Compile(ctx, e.stream.Device(), g, e.options)
	})
	if err != nil {
		return nil, wrap(name, err)
	}
	results, err := e.run(ctx, p, operands)
	if err != nil {
		return nil, wrap(name, err)
	}
	// Int and Int64 are one type on the device, and so are Uint and Uint64.
	y := results[0]
	if y.memory.Shape().DType == operands[0].memory.Shape().DType {
		y.dtype = operands[0].dtype
	}
	return y, nil
}

// own checks that operands are live tensors of this engine.
func (e *Engine) own(operands ...tensor.Tensor) ([]*Tensor, error) {
	owned := make([]*Tensor, len(operands))
	for i, operand := range operands {
		t, ok := operand.(*Tensor)
		switch {
		case !ok || t == nil:
			return nil, errs.Invalid("gorgonia: a %T is not on the device: pass it through Engine.Upload", operand)
		case t.engine != e:
			return nil, errs.Invalid("gorgonia: a tensor belongs to another engine")
		}
		if err := t.ready(); err != nil {
			return nil, err
		}
		owned[i] = t
	}
	return owned, nil
}

// discard frees the tensors that err has made useless.
func discard(err error, tensors ...*Tensor) error {
	for _, t := range tensors {
		err = errors.Join(err, t.Free())
	}
	return err
}

func wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return errs.In("gorgonia: "+operation, err)
}
