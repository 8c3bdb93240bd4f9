package compiler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/internal/format/pieces"
)

// constantsRead returns the values that runs read but do not compute.
func constantsRead(g *ir.Graph, eachRun []*task) map[ir.Value]bool {
	read := map[ir.Value]bool{}
	note := func(v ir.Value) {
		if !v.Varies() {
			read[v.Storage()] = true
		}
	}
	for _, t := range eachRun {
		for _, o := range t.Operands {
			note(o.Value)
		}
	}
	for _, out := range g.Outputs() {
		note(out.Value)
	}
	return read
}

// foldConstants uploads the graph's constants and runs the tasks that depend on nothing else. It returns the other
// tasks, and the memory of the values that they read, ready for any stream. The caller frees it, even on failure.
func foldConstants(ctx context.Context, dev *executor.Device, g *ir.Graph, tasks []*task) ([]*task, map[ir.Value]*executor.Buffer, error) {
	once := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.node.Varies })
	eachRun := slices.DeleteFunc(tasks, func(t *task) bool { return !t.node.Varies })
	s, err := dev.NewStream()
	if err != nil {
		return nil, nil, err
	}
	keep, buffers := constantsRead(g, eachRun), map[ir.Value]*executor.Buffer{}
	var steps *schedule
	if err = allocateConstants(ctx, s, g, keep, buffers); err == nil {
		steps, err = newSchedule(ctx, once, buffers, nil, nil, stager{})
	}
	if err == nil {
		err = withArena(s, steps.arena, nil, nil, steps.under(ctx))
	}
	// If ctx ends first, the stream closes all the same, and the work keeps its memory until it has finished.
	err = errors.Join(err, cmp.Or(s.Synchronize(ctx), s.Close()))
	for v, b := range buffers {
		if !keep[v] {
			err = errors.Join(err, b.Free())
			delete(buffers, v)
		}
	}
	return eachRun, buffers, err
}

// allocateConstants adds a buffer for each value to keep, and a filled one for each Constant node.
func allocateConstants(ctx context.Context, s *executor.Stream, g *ir.Graph, keep map[ir.Value]bool, buffers map[ir.Value]*executor.Buffer) error {
	for _, n := range g.LiveNodes() {
		if err := ctx.Err(); err != nil {
			return err
		}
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
			if err := writeConstant(ctx, s, buffers[n.Result(0)], constant.Data); err != nil {
				return errs.In(n.String(), err)
			}
		}
	}
	return nil
}

// writeConstant keeps the pages of a mapped file from all being in memory at once.
func writeConstant(ctx context.Context, s *executor.Stream, dst *executor.Buffer, data []byte) error {
	if mapped.Holds(data) {
		return pieces.Upload(ctx, s, dst, mapped.Reader(data))
	}
	return s.Write(dst, data)
}
