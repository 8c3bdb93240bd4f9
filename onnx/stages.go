package onnx

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// mostStages bounds the stages that are remembered, over all of a model's work.
const mostStages = 2048

// stages runs a model that is not one graph, because sizes in it depend on data. A stage builds every node that it can,
// and runs them as one program. The host then reads the values that the other nodes wait for, which are constants to
// the next stage. Any goroutine may use it.
type stages struct {
	model *Model
	dev   *executor.Device
	opts  compiler.Options
	known *lru.Cache[stageKey, *stage]
	// steady is whole for all lengths of a cache. reaches remembers [stages.reach].
	whole, steady *work
	reaches       *lru.Cache[string, int]

	mu     sync.Mutex
	works  map[[sha256.Size]byte]*work
	bodies map[*onnxpb.Graph]*work
}

// work is a graph, or the nodes of one that earlier stages have left. Its first stage depends on nothing but its operands,
// so a size that the host reads costs only the programs that it reaches.
type work struct {
	nodes             []*onnxpb.Node
	operands, outputs []string
	programs          *compiler.Family
}

type stageKey struct {
	work     *work
	operands string
}

func newStages(m *Model, dev *executor.Device, opts compiler.Options) (_ *stages, err error) {
	all := allNodes(m.nodes)
	for _, name := range opts.KeepFloat32 {
		if !slices.ContainsFunc(all, func(n *onnxpb.Node) bool { return passes.Covers(name, nameOf(n)) }) {
			return nil, passes.CoversNothing(name)
		}
	}
	r := &stages{model: m, dev: dev, opts: opts, works: map[[sha256.Size]byte]*work{}, bodies: map[*onnxpb.Graph]*work{}}
	if r.known, err = lru.New[stageKey, *stage](mostStages); err != nil {
		return nil, err
	}
	var outputs []string
	for _, out := range m.outputs {
		outputs = append(outputs, out.Name)
	}
	if r.whole, err = r.workOf(m.nodes, outputs); err != nil {
		return nil, err
	}
	r.steady = &work{m.nodes, append(slices.Clip(r.whole.operands), shortfallName), outputs, r.whole.programs}
	r.reaches, err = lru.New[string, int](mostStages)
	return r, err
}

// workOf returns the same work for the same nodes, whichever stage has left them.
func (r *stages) workOf(nodes []*onnxpb.Node, outputs []string) (*work, error) {
	text := fmt.Appendf(nil, "%q", outputs)
	for _, n := range nodes {
		// The names tell the model's own nodes apart. Those that operators add differ in their integers too.
		text = fmt.Appendf(text, "%q%q%q", n.Op, n.Inputs, n.Outputs)
		for _, a := range n.Attributes {
			text = fmt.Append(text, a.Ints)
		}
	}
	id := sha256.Sum256(text)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.works[id] == nil {
		opts := r.opts
		opts.KeepFloat32 = nil
		programs, err := compiler.NewFamily(r.dev, opts)
		if err != nil {
			return nil, err
		}
		r.works[id] = &work{nodes, undefinedIn(nodes, outputs), outputs, programs}
	}
	return r.works[id], nil
}

func (r *stages) bodyOf(g *onnxpb.Graph) (w *work, err error) {
	r.mu.Lock()
	w = r.bodies[g]
	r.mu.Unlock()
	if w != nil {
		return w, nil
	}
	w, err = r.workOf(g.Nodes, namesOf(g.Outputs))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bodies[g] = w
	return w, err
}

// close must come after the last run.
func (r *stages) close() (err error) {
	for _, w := range r.works {
		err = errors.Join(err, w.programs.Close())
	}
	return err
}

// build makes the first stage of some work.
func (r *stages) build(ctx context.Context, w *work, operands []*datum) (st *stage, g *ir.Graph, err error) {
	if w == r.steady {
		st, g, err = r.model.buildSteadyStage(ctx, w, operands)
	} else {
		b := r.model.newStager(ctx, w, operands)
		b.changing = true
		st, g, err = b.build(w, operands)
	}
	if err == nil && len(st.loops)+len(st.nodes) > 0 {
		st.next, err = r.workOf(st.nodes, w.outputs)
	}
	if err != nil {
		return nil, nil, err
	}
	kept := slices.DeleteFunc(slices.Clone(r.opts.KeepFloat32), func(name string) bool { return !passes.HasNamed(g, name) })
	g, err = passes.KeepFloat32(ctx, g, kept)
	return st, g, err
}

// prepare compiles the first stage for the shapes of some inputs.
func (r *stages) prepare(ctx context.Context, inputs data, tuned bool) error {
	key, st, source, err := r.stageFor(ctx, r.whole, pickData(inputs, r.whole.operands))
	switch {
	case err != nil || !st.computes:
		return err
	case tuned:
		return r.whole.programs.Tune(ctx, key, source)
	}
	return r.whole.programs.With(ctx, key, source, nil)
}

func (r *stages) waitForTuning(ctx context.Context) (err error) {
	r.mu.Lock()
	works := slices.Collect(maps.Values(r.works))
	r.mu.Unlock()
	for i := 0; i < len(works) && err == nil; i++ {
		err = works[i].programs.WaitForTuning(ctx)
	}
	return err
}

// run returns the model's outputs, each in its room or in a new tensor that the caller frees. It waits for all stages
// but the last.
func (r *stages) run(ctx context.Context, s *executor.Stream, inputs data) (outputs data, err error) {
	t, own := trip{r, s}, holdings{}
	defer func() { err = errors.Join(err, own.keepOnly(nil)) }()
	results, err := t.finish(ctx, own, r.whole, inputs)
	if err != nil {
		return nil, err
	}
	outputs, taken := data{}, holdings{}
	for i, d := range results {
		name, tensor := r.whole.outputs[i], d.tensor
		if d.kind != aTensor {
			return nil, errNoTensor(name, d.kind)
		}
		if d.room == nil && (!own[tensor] || taken[tensor]) {
			if tensor, err = t.join(own, d.shape, d); err != nil {
				return nil, err
			}
		}
		outputs[name], taken[tensor] = &datum{shape: d.shape, tensor: tensor, room: d.room}, true
	}
	maps.DeleteFunc(own, func(tensor *executor.Tensor, _ bool) bool { return taken[tensor] })
	return outputs, nil
}

// holdings are the tensors that a part of a run must free.
type holdings map[*executor.Tensor]bool

func tensorsOf(all []*datum) (tensors []*datum) {
	for _, d := range all {
		tensors = d.appendTensors(tensors)
	}
	return tensors
}

func (h holdings) keepOnly(live []*datum) (err error) {
	keep := holdings{}
	for _, d := range tensorsOf(live) {
		keep[d.tensor] = true
	}
	for tensor := range h {
		if !keep[tensor] {
			err = errors.Join(err, tensor.Free())
			delete(h, tensor)
		}
	}
	return err
}

// adopt takes over those of another's tensors that are live, and frees the rest.
func (h holdings) adopt(other holdings, live []*datum) error {
	err := other.keepOnly(live)
	maps.Copy(h, other)
	return err
}

// trip is one run through the stages.
type trip struct {
	*stages
	stream *executor.Stream
}

func pickData(from data, names []string) []*datum {
	picked := make([]*datum, len(names))
	for i, name := range names {
		picked[i] = from[name]
	}
	return picked
}

// finish runs one stage after another, and returns the work's outputs. The new ones become the caller's.
func (t trip) finish(ctx context.Context, caller holdings, w *work, values data) (outputs []*datum, err error) {
	own := holdings{}
	defer func() { err = errors.Join(err, caller.adopt(own, outputs)) }()
	for {
		operands := pickData(values, w.operands)
		if err := errors.Join(ctx.Err(), own.keepOnly(operands)); err != nil {
			return nil, err
		}
		var st *stage
		if st, values, err = t.runStage(ctx, own, w, operands); err != nil {
			return nil, err
		}
		if st.next == nil {
			return pickData(values, w.outputs), nil
		}
		if t.stream.Capturing() {
			return nil, errs.Of(executor.ErrCapturing, "a command buffer cannot hold a model whose sizes depend on data")
		}
		for _, n := range st.loops {
			if err := t.loop(ctx, own, n, values); err != nil {
				return nil, fmt.Errorf("%s %q: %w", n.Op, nameOf(n), err)
			}
		}
		for _, name := range st.needs {
			elements, err := t.read(ctx, values[name])
			if err != nil {
				return nil, err
			}
			values[name] = constantDatum(values[name].shape, elements)
		}
		w = st.next
	}
}

// stageFor returns the first stage of some work, and the key and the source of its program.
func (r *stages) stageFor(ctx context.Context, w *work, operands []*datum) (key string, _ *stage, _ compiler.Source, err error) {
	key = describeAll(operands)
	var g *ir.Graph
	st, known := r.known.Get(stageKey{w, key})
	if !known {
		if st, g, err = r.build(ctx, w, operands); err != nil {
			return "", nil, nil, err
		}
		r.known.Add(stageKey{w, key}, st)
	}
	return key, st, func(ctx context.Context) (_ *ir.Graph, err error) {
		if g == nil {
			_, g, err = r.build(ctx, w, operands)
		}
		return g, err
	}, nil
}

func (t trip) runStage(ctx context.Context, own holdings, w *work, operands []*datum) (_ *stage, results data, err error) {
	key, st, source, err := t.stageFor(ctx, w, operands)
	if err != nil {
		return nil, nil, err
	}
	slots := tensorsOf(operands)
	if st.computes {
		err = w.programs.With(ctx, key, source, func(p *compiler.Program) error {
			outputs, err := t.runProgram(ctx, own, p, slots)
			slots = append(slots, outputs...)
			return err
		})
	}
	if err != nil {
		return nil, nil, err
	}
	results = data{}
	for name, d := range st.results {
		results[name] = d.filled(slots)
	}
	return st, results, nil
}

func (t trip) runProgram(ctx context.Context, own holdings, p *compiler.Program, operands []*datum) (results []*datum, err error) {
	inputs := make([]*executor.Tensor, len(operands))
	for i, d := range operands {
		if inputs[i] = d.tensor; d.tensor == nil {
			if inputs[i], err = t.join(own, d.shape, d); err != nil {
				return nil, err
			}
		}
	}
	outputs, err := p.NewOutputs(t.stream)
	if err != nil {
		return nil, err
	}
	for _, tensor := range outputs {
		own[tensor], results = true, append(results, &datum{shape: tensor.Shape(), tensor: tensor})
	}
	return results, p.Run(ctx, t.stream, inputs, outputs)
}

// join makes a tensor of the elements of some parts, one after another.
func (t trip) join(own holdings, shape executor.Shape, parts ...*datum) (*executor.Tensor, error) {
	whole, err := executor.NewTensor(t.stream, shape)
	if err != nil {
		return nil, err
	}
	own[whole] = true
	for i, d := range parts {
		place, err := whole.Buffer().View(i*d.shape.Size(), d.shape.Size())
		if err == nil && d.tensor != nil {
			err = t.stream.Copy(place, d.tensor.Buffer())
		} else if err == nil {
			err = mapped.Guard(func() error { return t.stream.Write(place, d.data) })
		}
		if err != nil {
			return nil, err
		}
	}
	return whole, nil
}

// read returns a copy of a tensor's elements. It waits for the device unless the host has them.
func (t trip) read(ctx context.Context, d *datum) ([]byte, error) {
	elements := make([]byte, d.shape.Size())
	if d.data != nil || d.tensor == nil {
		return elements, mapped.Guard(func() error { copy(elements, d.data); return nil })
	}
	return elements, t.stream.Read(ctx, elements, d.tensor.Buffer())
}
