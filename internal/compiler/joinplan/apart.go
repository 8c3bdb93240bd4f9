package joinplan

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// Apart names the candidate that runs a layer's norm, product and epilogue one after another, each as it is best alone.
const Apart = "apart"

// The places that a step may take besides the layer's operands. Both values lie at the start of the workspace.
const (
	absent = -1 - iota
	normed
	gatedSums
)

// sequence is the operation of [Apart].
type sequence struct {
	steps []step
	// The workspace holds the normalised rows, a gated product's sums, and from own on, whatever a step needs itself.
	sums, own int
}

type step struct {
	driver.Operation
	places  []int
	scalars []float64
}

func (l layer) apart(dev *executor.Device, c LayerConfig) driver.Candidate {
	return driver.Candidate{Name: Apart, Build: func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		s := &sequence{}
		if err := s.build(ctx, dev, load, l, c); err != nil {
			return driver.Operation{}, errors.Join(err, s.close())
		}
		most := slices.MaxFunc(s.steps, func(a, b step) int { return cmp.Compare(a.Workspace, b.Workspace) })
		return driver.Operation{Workspace: s.own + most.Workspace, Run: s.run, Close: s.close}, nil
	}}
}

func (s *sequence) build(ctx context.Context, dev *executor.Device, load driver.Loader, l layer, c LayerConfig) (err error) {
	add := func(p plan.Problem, places ...int) error {
		op, err := plan.Step(ctx, dev, p, c.Tuning)
		s.steps = append(s.steps, step{op, places, p.Scalars})
		return err
	}
	places := count(0, len(l.product.Operands))
	if n := l.Norm; n != nil {
		a := l.product.Operands[0].Shape
		norm, err := plan.Posed(dev, dnn.NewLayerNorm, dnn.LayerNormConfig{
			X: a, RMS: !n.Centred, Epsilon: n.Epsilon, Scale: n.Scale != 0, Offset: n.Offset != 0, Parameters: cmp.Or(n.Scale, n.Offset),
		})
		if err != nil {
			return err
		}
		if err := add(norm, 0, l.NormScale(), l.NormScale()+1, normed, absent, absent, absent, absent); err != nil {
			return err
		}
		places[0], s.sums, s.own = normed, aligned(a.Size()), aligned(a.Size())
	}

	product, finished := l.product, len(l.Epilogue.Nodes) == 1
	if gemm, ok := c.Product.(blas.GEMMConfig); ok && activationOf(l.Epilogue) != blas.Identity {
		gemm.Activation, finished = activationOf(l.Epilogue), true
		if product, err = plan.Posed(dev, blas.NewGEMM, gemm); err != nil {
			return err
		}
	}
	sums := []int{l.result}
	if l.Epilogue.Gated {
		places[l.result], sums, s.own = gatedSums, []int{gatedSums, gatedSums}, s.own+aligned(l.sums().Size())
	}
	if err := add(product, places...); err != nil || finished {
		return err
	}

	program, err := l.Epilogue.Program(l.sums())
	if err != nil {
		return err
	}
	pass, err := ops.BuildStep(ctx, dev.Driver(), load, "epilogue", program)
	s.steps = append(s.steps, step{pass, slices.Concat(sums, count(l.FirstOfEpilogue(), len(l.Epilogue.Operands)), []int{l.result}), nil})
	return err
}

// Activations are those that package blas applies itself.
var Activations = map[expr.Op]blas.Activation{
	expr.Relu: blas.Relu, expr.Relu6: blas.Relu6, expr.Sigmoid: blas.Sigmoid, expr.Tanh: blas.Tanh,
	expr.Gelu: blas.Gelu, expr.GeluTanh: blas.GeluTanh, expr.Silu: blas.Silu,
}

// activationOf returns the activation that is all of an epilogue, or Identity.
func activationOf(e expr.Epilogue) blas.Activation {
	if len(e.Nodes) != 2 || e.Gated {
		return blas.Identity
	}
	return Activations[e.Nodes[1].Op]
}

func (s *sequence) run(call *driver.Call) error {
	for _, step := range s.steps {
		inner := &driver.Call{Stream: call.Stream, Scalars: step.scalars, Workspace: call.Workspace + driver.Ptr(s.own)}
		for _, place := range step.places {
			inner.Operands = append(inner.Operands, s.at(call, place))
		}
		if err := step.Run(inner); err != nil {
			return err
		}
	}
	return nil
}

func (s *sequence) at(call *driver.Call, place int) driver.Ptr {
	switch place {
	case absent:
		return 0
	case normed:
		return call.Workspace
	case gatedSums:
		return call.Workspace + driver.Ptr(s.sums)
	}
	return call.Operands[place]
}

func (s *sequence) close() (err error) {
	for _, step := range s.steps {
		if step.Close != nil {
			err = errors.Join(err, step.Close())
		}
	}
	return err
}

func aligned(size int) int {
	const alignment = 256
	return (size + alignment - 1) / alignment * alignment
}

func count(first, n int) (places []int) {
	for i := range n {
		places = append(places, first+i)
	}
	return places
}
