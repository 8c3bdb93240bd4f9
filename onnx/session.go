package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

// Session runs a model on one device, at any size of its symbolic dimensions and with one copy of its weights.
// A new shape waits for no tuning, and one that recurs is tuned in the background. Any goroutine may use it.
type Session struct {
	model  *Model
	dev    *executor.Device
	dims   map[string]int
	ranges compiler.Ranges
	// stencils does, once, the rewriting that all shapes have in common, and forms compiles the kernels that they will need.
	stencils, forms sync.Once

	// mu is held by each call, so that Close waits for them.
	mu      sync.RWMutex
	stages  *stages // nil once closed
	streams streamPool
}

var errNoSession = errs.Invalid("onnx: the session was not made by NewSession")

// NewSession prepares to run the model, which must stay open for as long as the session.
//
// opts.Dims fixes symbolic dimensions, and opts.Ranges bounds them. If those cover all, NewSession compiles the model,
// and otherwise the first run does. Fusion is on, unless opts or its variable turns it off.
func (m *Model) NewSession(ctx context.Context, dev *executor.Device, opts program.Options) (*Session, error) {
	if m == nil {
		return nil, errNilModel
	}
	on, err := env.Switch(opts.Fusion.Enable, "TF_ROCM_FUSION_ENABLE", true)
	if err != nil {
		return nil, fail(m.file, err)
	}
	if on {
		opts.Fusion.Enable = tuning.On
	}
	s, err := m.newSession(dev, opts)
	if err != nil {
		return nil, fail(m.file, err)
	}
	if err := s.call(ctx, func() error { return s.compileDeclared(ctx) }); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (m *Model) newSession(dev *executor.Device, opts program.Options) (_ *Session, err error) {
	internal := compiler.OptionsOf(opts)
	s := &Session{model: m, dev: dev, dims: maps.Clone(opts.Dims), ranges: internal.Ranges}
	named := map[string]int{}
	for name := range s.ranges {
		named[name] = 0
	}
	maps.Copy(named, s.dims)
	if err := cmp.Or(m.checkNames(Bindings{Dims: named}), s.ranges.Validate(s.dims)); err != nil {
		return nil, err
	}
	s.stages, err = newStages(m, dev, internal)
	return s, err
}

// call runs fn if the session is open, and names the model in its error.
func (s *Session) call(ctx context.Context, fn func() error) error {
	if s == nil || s.model == nil {
		return errNoSession
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var err error
	switch {
	case ctx == nil:
		err = errs.Invalid("the context is nil")
	case s.stages == nil:
		err = errSessionClosed
	case s.model.mappings.Closed():
		err = errs.Invalid("the model is closed")
	default:
		err = fn()
	}
	return fail(s.model.file, err)
}

var errSessionClosed = errs.Of(executor.ErrClosed, "the session is closed")

// Run runs the model and waits for its outputs. The inputs give the symbolic dimensions their sizes.
func (s *Session) Run(ctx context.Context, inputs map[string]Tensor) (outputs map[string]Tensor, err error) {
	err = s.call(ctx, func() error {
		outputs, err = s.onHost(ctx, inputs, s.enqueue)
		return err
	})
	return outputs, err
}

// Enqueue is [Session.Run] for contiguous tensors on the session's device. The outputs are allocated in stream order,
// and the caller frees them. It waits for the stream only where the model's sizes or branches depend on data.
func (s *Session) Enqueue(ctx context.Context, stream *executor.Stream, inputs map[string]*executor.Tensor) (outputs map[string]*executor.Tensor, err error) {
	err = s.call(ctx, func() error {
		outputs, err = s.onDevice(ctx, stream, inputs, s.enqueue)
		return err
	})
	return outputs, err
}

// runner enqueues the model. The caller frees the results.
type runner func(context.Context, *executor.Stream, data) (data, error)

func (s *Session) onDevice(ctx context.Context, stream *executor.Stream, inputs map[string]*executor.Tensor, run runner) (map[string]*executor.Tensor, error) {
	if stream == nil || stream.Device() != s.dev {
		return nil, errs.Invalid("the stream must be one of the session's Device (%v)", s.dev)
	}
	given := data{}
	for name, t := range inputs {
		if t == nil || t.Device() != s.dev || !t.Contiguous() {
			return nil, errs.Invalid("input %q must be a contiguous tensor on the session's Device (%v)", name, s.dev)
		}
		given[name] = &datum{shape: t.Shape(), tensor: t}
	}
	results, err := run(ctx, stream, given)
	if err != nil {
		return nil, err
	}
	outputs := map[string]*executor.Tensor{}
	for name, d := range results {
		outputs[name] = d.tensor
	}
	return outputs, nil
}

func (s *Session) onHost(ctx context.Context, inputs map[string]Tensor, run runner) (outputs map[string]Tensor, err error) {
	stream, err := s.streams.get(s.dev)
	if err != nil {
		return nil, err
	}
	// Memory that is taken in one order and given back in the opposite one is the same next time, as a replay needs.
	t, given := trip{s.stages, stream}, data{}
	var own []*executor.Tensor
	defer func() {
		sound := err == nil
		for _, tensor := range slices.Backward(own) {
			err = errors.Join(err, tensor.Free())
		}
		if err = errors.Join(err, s.streams.put(stream, sound)); err != nil {
			outputs = nil
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		in, made := inputs[name], holdings{}
		if err := in.validate(); err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
		given[name] = &datum{shape: in.Shape.DType.Shape(in.Shape.Dims...), data: in.Data}
		given[name].tensor, err = t.join(made, in.Shape, given[name])
		if own = slices.AppendSeq(own, maps.Keys(made)); err != nil {
			return nil, err
		}
	}
	results, err := run(ctx, stream, given)
	for _, port := range s.model.outputs {
		if d := results[port.Name]; d != nil {
			own = append(own, d.tensor)
		}
	}
	if err != nil {
		return nil, err
	}
	return download(ctx, stream, results)
}

func (s *Session) enqueue(ctx context.Context, stream *executor.Stream, given data) (data, error) {
	sizes, err := s.check(given)
	if err != nil {
		return nil, err
	}
	s.cutStencils(ctx, given)
	// This comes after the run, whose error matters more, and while the device works.
	defer s.forms.Do(func() { s.compileForms(ctx, given, sizes) })
	return s.stages.run(ctx, stream, given)
}

// check compares inputs with the model's declarations, and returns the sizes of the named dimensions.
func (s *Session) check(given data) (map[string]int, error) {
	b := binder{Bindings{Dims: s.dims, Shapes: map[string]executor.Shape{}}, map[string]binding{}, map[string]bool{}}
	for name, d := range given {
		b.Shapes[name] = d.shape
	}
	for name, size := range s.dims {
		b.sizes[name] = binding{size, "Options.Dims"}
	}
	if err := s.model.checkNames(b.Bindings); err != nil {
		return nil, err
	}
	sizes := map[string]int{}
	for _, in := range s.model.inputsUnder(b.Bindings) {
		d := given[in.Name]
		if d == nil {
			return nil, errs.Invalid("input %q is missing: the model takes %s", in.Name, s.model.describeInputs())
		}
		if err := b.match(in, d.shape); err != nil {
			return nil, fmt.Errorf("input %q: %w", in.Name, err)
		}
		for i, dim := range in.Dims {
			if size := d.shape.Dims[i]; !s.ranges[dim.Name].Holds(size) {
				return nil, s.ranges.Check(dim.Name, size, fmt.Sprintf("input %q", in.Name))
			} else if dim.Size < 0 && !dim.Independent() {
				sizes[dim.Name] = size
			}
		}
	}
	return sizes, nil
}

// Prepare does, without running the model, what a first run at some sizes would wait for. dims has a size for each
// symbolic dimension that the session's options do not fix. Of a model whose sizes depend on data, it prepares the start.
func (s *Session) Prepare(ctx context.Context, dims map[string]int) error {
	return s.call(ctx, func() error {
		given, err := s.declared(dims)
		if err == nil {
			_, err = s.check(given)
		}
		if err != nil {
			return err
		}
		s.cutStencils(ctx, given)
		return s.stages.prepare(ctx, given, false)
	})
}

// declared returns inputs that have shapes and no elements.
func (s *Session) declared(dims map[string]int) (data, error) {
	all := map[string]int{}
	maps.Copy(all, s.dims)
	maps.Copy(all, dims)
	shapes, err := s.model.inputShapes(Bindings{Dims: all})
	given := data{}
	for name, shape := range shapes {
		given[name] = &datum{shape: shape}
	}
	return given, err
}

// compileDeclared compiles the model if the options say enough, and tunes it if that leaves it only one shape.
func (s *Session) compileDeclared(ctx context.Context) error {
	sizes := map[string]int{}
	for name, r := range s.ranges {
		sizes[name] = cmp.Or(r.High, r.Nearest(2))
	}
	maps.Copy(sizes, s.dims)
	given, err := s.declared(sizes)
	switch {
	case err != nil:
		return nil //nolint:nilerr // The inputs will tell.
	case len(sizes) == len(s.dims):
		return s.stages.prepare(ctx, given, true)
	}
	s.cutStencils(ctx, given)
	// The model need not be valid at these sizes, so they cannot fail it.
	if s.stages.prepare(ctx, given, false) == nil {
		s.forms.Do(func() { s.compileForms(ctx, given, sizes) })
	}
	return ctx.Err()
}

// compileForms spares later shapes the compiler. Those that the model refuses matter only if a run has them.
func (s *Session) compileForms(ctx context.Context, like data, sizes map[string]int) {
	maps.DeleteFunc(sizes, func(name string, _ int) bool { _, fixed := s.dims[name]; return fixed })
	if !compiler.Compiles(s.dev) || len(sizes) == 0 {
		return
	}
	for _, form := range compiler.Forms(sizes, s.ranges) {
		_ = s.stages.prepare(ctx, s.resized(like, form), false)
	}
}

// cutStencils spares shapes the passes. It varies the dimensions that the options fix too, as does a session that fills a cache.
func (s *Session) cutStencils(ctx context.Context, like data) {
	s.stencils.Do(func() {
		var names []string
		for _, in := range s.model.inputs {
			for _, dim := range in.Dims {
				if dim.Size < 0 && !dim.Independent() && !slices.Contains(names, dim.Name) {
					names = append(names, dim.Name)
				}
			}
		}
		if len(names) == len(s.dims) {
			return
		}
		whole := s.stages.whole
		whole.programs.CutStencils(ctx, names, func(ctx context.Context, sizes map[string]int) (*ir.Graph, error) {
			_, g, err := s.stages.build(ctx, whole, pickData(s.resized(like, sizes), whole.operands))
			return g, err
		})
	})
}

// resized returns inputs that have no elements, and other sizes for some named dimensions.
func (s *Session) resized(like data, sizes map[string]int) data {
	given := data{}
	for name, d := range like {
		given[name] = &datum{shape: d.shape.DType.Shape(d.shape.Dims...)}
	}
	for _, in := range s.model.inputs {
		for i, dim := range in.Dims {
			if size, ok := sizes[dim.Name]; ok {
				given[in.Name].shape.Dims[i] = size
			}
		}
	}
	return given
}

// WaitForTuning waits until the shapes that have recurred are tuned.
func (s *Session) WaitForTuning(ctx context.Context) error {
	return s.call(ctx, func() error { return s.stages.waitForTuning(ctx) })
}

// Close waits for the calls in progress, and frees the weights once the enqueued work has finished.
func (s *Session) Close() error {
	if s == nil || s.model == nil {
		return errNoSession
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stages == nil {
		return fail(s.model.file, errSessionClosed)
	}
	err := errors.Join(s.stages.close(), s.streams.close())
	s.stages = nil
	return fail(s.model.file, err)
}

// streamPool lends a stream to each call that has none. The latest comes first, so that its replays are met again.
type streamPool struct {
	mu   sync.Mutex
	idle []*executor.Stream
}

func (p *streamPool) get(dev *executor.Device) (*executor.Stream, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		s := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		return s, nil
	}
	return dev.NewStream()
}

// put closes a stream that is not known to be idle and sound. Its work still ends.
func (p *streamPool) put(s *executor.Stream, idle bool) error {
	if !idle {
		if err := s.Close(); !errors.Is(err, executor.ErrBusy) {
			return err
		}
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
	return nil
}

func (p *streamPool) close() (err error) {
	for _, s := range p.idle {
		err = errors.Join(err, s.Close())
	}
	p.idle = nil
	return err
}
