package onnx

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/internal/format/pieces"
	"github.com/streamexec/streamexec/program"
)

// Weights returns the initializers that training would change, in the order of their first use: those of a
// floating-point type, less scalars, those that decide a shape, and BatchNormalization's running statistics.
// Name them in [Bindings.Variables] to train them.
func (m *Model) Weights() []Port {
	const firstStatistic = 3
	var weights []Port
	listed := map[string]bool{}
	for _, n := range m.nodes {
		for i, name := range reads(n) {
			t := m.initializers[name]
			if t == nil || listed[name] || m.static[name] || n.Op == "BatchNormalization" && i >= firstStatistic {
				continue
			}
			if listed[name] = true; t.Shape.DType.IsFloat() && t.Shape.Rank() > 0 {
				weights = append(weights, fixedPort(name, t.Shape))
			}
		}
	}
	return weights
}

func fixedPort(name string, shape executor.Shape) Port {
	p := Port{Name: name, DType: shape.DType}
	for _, size := range shape.Dims {
		p.Dims = append(p.Dims, Dim{Size: size})
	}
	return p
}

// Variables uploads the named initializers, in stream order, as the first values of [Bindings.Variables].
func (m *Model) Variables(ctx context.Context, s *executor.Stream, names ...string) (program.Variables, error) {
	if m == nil {
		return nil, errNilModel
	}
	if ctx == nil {
		return nil, fail(m.file, errs.Invalid("the context is nil"))
	}
	variables := program.Variables{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err := m.upload(ctx, s, name, variables); err != nil {
			return nil, fail(m.file, errors.Join(fmt.Errorf("variable %q: %w", name, err), variables.Free()))
		}
	}
	return variables, nil
}

func (m *Model) upload(ctx context.Context, s *executor.Stream, name string, to program.Variables) error {
	t, err := m.initializer(name)
	if err != nil {
		return err
	}
	if to[name], err = executor.NewTensor(s, t.Shape); err != nil {
		return err
	}
	return pieces.Upload(ctx, s, to[name].Buffer(), mapped.Reader(t.Data))
}

func (m *Model) initializer(name string) (Tensor, error) {
	message, ok := m.initializers[name]
	if !ok {
		return Tensor{}, errs.Invalid("the model has no initializer of that name")
	}
	return tensorOf(message)
}

// addVariable makes an initializer a variable of the graph.
func (b *builder) addVariable(name string) error {
	t, err := b.initializer(name)
	switch {
	case err != nil:
		return err
	case b.static[name]:
		return errs.Invalid("its elements decide a shape, so it must stay a constant")
	case b.values[name] != nil:
		return errs.Invalid("it is given twice, or as an input too")
	}
	b.addSource(ir.Input{Name: name, Shape: t.Shape, Variable: true})
	return nil
}
