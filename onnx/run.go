package onnx

import (
	"cmp"
	"context"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/program"
)

// Run builds and compiles the model for the given inputs, runs it once, and returns its outputs by name.
// Compiling takes far longer than running, so to run a model often, use [Model.NewSession].
func (m *Model) Run(ctx context.Context, dev *executor.Device, inputs map[string]Tensor, opts program.Options) (map[string]Tensor, error) {
	if m == nil {
		return nil, errNilModel
	}
	if ctx == nil {
		return nil, fail(m.file, errs.Invalid("the context is nil"))
	}
	bindings, err := m.bindInputs(inputs)
	if err != nil {
		return nil, fail(m.file, err)
	}
	g, err := m.build(ctx, bindings)
	if undecided(err) {
		outputs, err := m.runInStages(ctx, dev, inputs, opts)
		return outputs, fail(m.file, err)
	}
	if err != nil {
		return nil, fail(m.file, err)
	}
	prog, err := program.Compile(ctx, dev, (*graph.Graph)(g), opts)
	if err != nil {
		return nil, fail(m.file, err)
	}
	outputs, err := runOnce(ctx, dev, prog, inputs)
	if err := cmp.Or(err, prog.Close()); err != nil {
		return nil, fail(m.file, err)
	}
	return outputs, nil
}

func (m *Model) bindInputs(inputs map[string]Tensor) (Bindings, error) {
	b := Bindings{Shapes: map[string]executor.Shape{}, Constants: map[string]Tensor{}}
	for name, t := range inputs {
		b.Shapes[name] = t.Shape
	}
	// A misspelt name comes first, since it explains the input that is missing.
	if err := m.checkNames(b); err != nil {
		return b, err
	}
	for _, in := range m.inputsUnder(b) {
		t, ok := inputs[in.Name]
		if !ok {
			return b, errs.Invalid("input %q is missing: the model takes %s", in.Name, m.describeInputs())
		}
		if err := t.validate(); err != nil {
			return b, errs.Invalid("input %q: %w", in.Name, err)
		}
		if in.Static {
			b.Constants[in.Name] = t
		}
	}
	return b, nil
}

func runOnce(ctx context.Context, dev *executor.Device, prog *program.Program, inputs map[string]Tensor) (_ map[string]Tensor, err error) {
	stream, err := dev.NewStream()
	if err != nil {
		return nil, err
	}
	var in, out []*executor.Tensor
	defer func() {
		for _, t := range append(in, out...) {
			err = cmp.Or(err, t.Free())
		}
		err = cmp.Or(err, stream.Synchronize(ctx), stream.Close())
	}()
	for _, port := range prog.Inputs() {
		t, err := executor.NewTensor(stream, port.Shape)
		if err != nil {
			return nil, err
		}
		in = append(in, t)
		if err := stream.Write(t.Buffer(), inputs[port.Name].Data); err != nil {
			return nil, err
		}
	}
	if out, err = prog.NewOutputs(stream); err != nil {
		return nil, err
	}
	if err := prog.Run(ctx, stream, in, out); err != nil {
		return nil, err
	}
	outputs := map[string]Tensor{}
	for i, port := range prog.Outputs() {
		t := Tensor{port.Shape, make([]byte, port.Shape.Size())}
		if err := stream.Read(ctx, t.Data, out[i].Buffer()); err != nil {
			return nil, err
		}
		outputs[port.Name] = t
	}
	return outputs, nil
}

func (m *Model) runInStages(ctx context.Context, dev *executor.Device, inputs map[string]Tensor, opts program.Options) (map[string]Tensor, error) {
	s, err := m.newSession(dev, opts)
	if err != nil {
		return nil, err
	}
	outputs, err := s.onHost(ctx, inputs, s.stages.run)
	return outputs, cmp.Or(err, s.Close())
}
