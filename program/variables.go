package program

import (
	"errors"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Variables holds the tensors of graphs' variables, by name. They are the caller's, to read and write in stream order.
// Programs that are compiled with the same tensors share them.
type Variables map[string]*executor.Tensor

// Allocate adds a tensor of zeros, in stream order, for each of a graph's variables that v lacks.
// A named dimension has its declared size.
func (v Variables) Allocate(s *executor.Stream, g *graph.Graph) error {
	const name = "program: allocate variables"
	if err := g.Err(); err != nil {
		return err
	}
	if v == nil {
		return errs.Invalid("%s: the map is nil", name)
	}
	held := (*ir.Graph)(g).State().Resolve(v)
	for _, n := range (*ir.Graph)(g).Inputs() {
		input := n.Op.(ir.Input)
		if !input.Variable || held[input.Name] != nil {
			continue
		}
		t, err := executor.NewTensor(s, n.Shapes[0])
		if err != nil {
			return errs.In(name, err)
		}
		if err := s.Memset(t.Buffer(), 0); err != nil {
			return errs.In(name, errors.Join(err, t.Free()))
		}
		v[input.Name] = t
	}
	return nil
}

// Free frees and removes every tensor.
func (v Variables) Free() (err error) {
	for _, t := range v {
		if t != nil {
			err = errors.Join(err, t.Free())
		}
	}
	clear(v)
	return err
}
