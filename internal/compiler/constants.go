package compiler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// dependsOnInputs reports, for each node, whether its results can differ between runs.
func dependsOnInputs(g *ir.Graph) []bool {
	varies := make([]bool, len(g.Nodes()))
	for _, n := range g.Nodes() {
		_, input := n.Op.(ir.Input)
		varies[n.ID] = input || slices.ContainsFunc(n.Args, func(arg ir.Value) bool { return varies[arg.Node.ID] })
	}
	return varies
}

// splitConstant separates the tasks that need to run only once.
func splitConstant(g *ir.Graph, tasks []*task) (once, eachRun []*task) {
	varies := dependsOnInputs(g)
	for _, t := range tasks {
		if varies[t.node.ID] {
			eachRun = append(eachRun, t)
		} else {
			once = append(once, t)
		}
	}
	return once, eachRun
}

// constantsRead returns the values that runs read but do not compute.
func constantsRead(g *ir.Graph, eachRun []*task) map[ir.Value]bool {
	varies, read := dependsOnInputs(g), map[ir.Value]bool{}
	note := func(v ir.Value) {
		if !varies[v.Node.ID] {
			read[storage(v)] = true
		}
	}
	for _, t := range eachRun {
		for _, o := range t.operands {
			note(o.value)
		}
	}
	for _, out := range g.Outputs() {
		note(out.Value)
	}
	return read
}

// makeConstants uploads the graph's constants and runs the tasks that depend on nothing else.
// It returns the memory of the values that runs read, ready for any stream. The caller frees it, even on failure.
func makeConstants(ctx context.Context, dev *executor.Device, g *ir.Graph, once, eachRun []*task) (map[ir.Value]*executor.Buffer, error) {
	s, err := dev.NewStream()
	if err != nil {
		return nil, err
	}
	keep, buffers := constantsRead(g, eachRun), map[ir.Value]*executor.Buffer{}
	if err = allocateConstants(s, g, keep, buffers); err == nil {
		steps := newSchedule(once, buffers, nil, nil, stager{})
		err = withArena(s, steps.arena, nil, nil, steps.enqueue)
	}
	// If ctx ends first, the stream closes all the same, and the work keeps its memory until it has finished.
	err = errors.Join(err, cmp.Or(s.Synchronize(ctx), s.Close()))
	for v, b := range buffers {
		if !keep[v] {
			err = errors.Join(err, b.Free())
			delete(buffers, v)
		}
	}
	return buffers, err
}

// allocateConstants adds a buffer for each value to keep, and a filled one for each Constant node.
func allocateConstants(s *executor.Stream, g *ir.Graph, keep map[ir.Value]bool, buffers map[ir.Value]*executor.Buffer) error {
	for _, n := range liveNodes(g) {
		constant, upload := n.Op.(ir.Constant)
		for i, shape := range n.Shapes {
			if !upload && !keep[n.Result(i)] {
				continue
			}
			b, err := s.Device().Alloc(shape.Size())
			if err != nil {
				return errs.In(n.String(), err)
			}
			buffers[n.Result(i)] = b
		}
		if upload {
			if err := s.Write(buffers[n.Result(0)], constant.Data); err != nil {
				return errs.In(n.String(), err)
			}
		}
	}
	return nil
}
