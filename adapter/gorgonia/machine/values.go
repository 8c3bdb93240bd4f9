package machine

import (
	"context"
	"fmt"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gorgonia"
	"github.com/streamexec/streamexec/internal/base/errs"
)

func (m *Machine) upload(n *G.Node) (*gorgonia.Tensor, error) {
	var dense *tensor.Dense
	switch v := n.Value().(type) {
	case nil:
		return nil, errs.Invalid("it has no value: give it one with Let")
	case *tensor.Dense:
		dense = v
	case G.Scalar:
		dense = tensor.New(tensor.FromScalar(v.Data()))
	default:
		return nil, errs.Unsupported("its value is a %T, but must be a scalar or a *tensor.Dense", v)
	}
	t, err := m.engine.Upload(dense)
	if err != nil {
		return nil, err
	}
	// To gorgonia, a vector has the same shape as a row and as a column.
	return t, t.Reshape(n.Shape()...)
}

func download(ctx context.Context, t *gorgonia.Tensor, n *G.Node) (G.Value, error) {
	dense, err := t.Dense(ctx)
	if err != nil {
		return nil, err
	}
	if n.Dtype() == tensor.Int && dense.Dtype() == tensor.Int64 { // They are one type on the device.
		ints := tensor.New(tensor.Of(tensor.Int), tensor.WithShape(dense.Shape()...))
		copy(ints.Raw, dense.Raw)
		dense = ints
	}
	if !dense.IsScalar() {
		return dense, nil
	}
	switch v := dense.Get(0).(type) {
	case float64:
		return G.NewF64(v), nil
	case float32:
		return G.NewF32(v), nil
	case int:
		return G.NewI(v), nil
	case int64:
		return G.NewI64(v), nil
	case int32:
		return G.NewI32(v), nil
	case byte:
		return G.NewU8(v), nil
	case bool:
		return G.NewB(v), nil
	}
	return dense, nil
}

// bind hands a run's results to the graph.
func (m *Machine) bind(values map[*G.Node]G.Value) error {
	for _, n := range m.results {
		if n.Op() == nil {
			continue
		}
		if err := G.UnsafeLet(n, values[n]); err != nil {
			return fmt.Errorf("node %s: %w", n.Name(), err)
		}
	}
	for _, n := range m.reads {
		copied, err := G.CloneValue(values[children(n)[0]])
		if err != nil {
			return err
		}
		*destination(n) = copied
	}
	for _, n := range m.inputs {
		if n.Deriv() == nil || n.Op() != nil {
			continue
		}
		if err := m.setGradient(n, values[n.Deriv()]); err != nil {
			return fmt.Errorf("the gradient of %s: %w", n.Name(), err)
		}
	}
	return nil
}

// setGradient gives each input memory of its own, since two may have one node for their gradient and solvers overwrite it.
func (m *Machine) setGradient(n *G.Node, gradient G.Value) error {
	held, err := n.Grad()
	if err != nil {
		return err
	}
	if first := held == nil || held == n.Deriv().Value(); first {
		if held, err = G.CloneValue(n.Value()); err != nil {
			return err
		}
		held = G.ZeroValue(held)
		G.WithGrad(held)(n)
	} else if !m.opts.DualValues.Contains(n) {
		G.ZeroValue(held)
	}
	var sum any
	switch total := held.(type) {
	case *G.F32:
		sum = (*float32)(total)
	case *G.F64:
		sum = (*float64)(total)
	case *tensor.Dense:
		sum = total.Data()
		if total.IsScalar() {
			return errs.Unsupported("its value is a *tensor.Dense with no axes: use a scalar")
		}
	}
	if !add[float32](sum, gradient.Data()) && !add[float64](sum, gradient.Data()) {
		return errs.Unsupported("a %T of %v cannot be added to a %T", gradient, gradient.Dtype(), held)
	}
	return nil
}

// add takes a pointer or a slice, and as many elements. It reports whether those are of its type.
func add[T float32 | float64](to, from any) bool {
	terms, ok := from.([]T)
	if one, scalar := from.(T); scalar {
		terms, ok = []T{one}, true
	}
	switch sums := to.(type) {
	case *T:
		if ok = ok && len(terms) == 1; ok {
			*sums += terms[0]
		}
		return ok
	case []T:
		if ok = ok && len(terms) == len(sums); ok {
			for i, term := range terms {
				sums[i] += term
			}
		}
		return ok
	}
	return false
}
