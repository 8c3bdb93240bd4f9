package compiler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/format/mapped"
	"github.com/streamexec/streamexec/internal/format/pieces"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// buffers holds the memory of constant values.
type buffers = map[ir.Value]*executor.Buffer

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

// foldConstants uploads the graph's constants and runs the tasks that depend on nothing else, unless a program that it
// shares with has done so. It returns the other tasks, and the memory of the values that they read, ready for any stream.
func (p *Program) foldConstants(ctx context.Context, g *ir.Graph, tasks []*task) ([]*task, buffers, error) {
	once := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.node.Varies })
	eachRun := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !t.node.Varies })
	f := folding{nodes: g.LiveNodes(), tasks: once, keep: constantsRead(g, eachRun), made: buffers{}, given: buffers{}}
	for _, n := range f.nodes {
		if resident, ok := n.Op.(ir.Resident); ok {
			f.given[n.Result(0)] = resident.Tensor.Buffer()
		}
	}
	if p.share != nil {
		again, err := p.foldShared(ctx, &f, eachRun)
		return slices.DeleteFunc(tasks, func(t *task) bool { return !t.node.Varies && !again[t.node] }), f.given, err
	}
	err := p.fold(ctx, &f)
	p.constants = slices.Collect(maps.Values(f.made))
	maps.Copy(f.given, f.made)
	return eachRun, f.given, err
}

// folding is the work of making some constant values.
type folding struct {
	nodes []*ir.Node
	tasks []*task
	keep  map[ir.Value]bool
	// given holds the values that exist already.
	given, made buffers
	// lastUse is the place of the last task that touches a value.
	lastUse map[ir.Value]int
}

// batchBytes bounds what a batch of tasks works on, so that rearranged weights are never all there twice.
func (f *folding) batchBytes() (bytes int) {
	const least, batches = 4 << 20, 32
	for _, t := range f.tasks {
		bytes += t.bytes()
	}
	return max(bytes/batches, least)
}

// fold leaves in f.made only the values to keep. The caller frees those, even on failure.
func (p *Program) fold(ctx context.Context, f *folding) error {
	s, err := p.dev.NewStream()
	if err != nil {
		return err
	}
	f.lastUse = map[ir.Value]int{}
	for i, t := range f.tasks {
		for _, o := range t.Operands {
			f.lastUse[o.Value.Storage()] = i
		}
	}
	release := func(done int) (err error) {
		for v, b := range f.made {
			if !f.keep[v] && f.lastUse[v] < done {
				err = errors.Join(err, p.share.free(b))
				delete(f.made, v)
			}
		}
		return err
	}
	most := f.batchBytes()
	for start, end := 0, 0; start < len(f.tasks) && err == nil; start = end {
		for bytes := 0; end < len(f.tasks) && bytes < most; end++ {
			bytes += f.tasks[end].bytes()
		}
		if err = f.run(ctx, s, start, end); err == nil {
			err = cmp.Or(s.Synchronize(ctx), release(end))
		}
	}
	for _, n := range f.nodes {
		for i := 0; i < len(n.Shapes) && err == nil; i++ {
			if f.keep[n.Result(i)] {
				err = f.house(ctx, s, n.Result(i))
			}
		}
	}
	// If ctx ends first, the stream closes all the same, and the work keeps its memory until it has finished.
	return errors.Join(err, cmp.Or(s.Synchronize(ctx), s.Close()), release(len(f.tasks)))
}

// run enqueues a batch of tasks. What only that batch uses, but for Constant nodes, lies in an arena.
func (f *folding) run(ctx context.Context, s *executor.Stream, start, end int) error {
	homes := buffers{}
	for _, t := range f.tasks[start:end] {
		for _, o := range t.Operands {
			v := o.Value.Storage()
			if f.keep[v] || f.lastUse[v] >= end || ir.Is[ir.Constant](v.Node) {
				if err := f.house(ctx, s, v); err != nil {
					return err
				}
			}
			if b := cmp.Or(f.given[v], f.made[v]); b != nil {
				homes[v] = b
			}
		}
	}
	steps, err := newSchedule(ctx, f.tasks[start:end], homes, nil, nil, stager{})
	if err != nil {
		return err
	}
	return withArena(s, steps.arena, nil, nil, steps.under(ctx))
}

// house gives a value a buffer if it has none, and fills that of a Constant node.
func (f *folding) house(ctx context.Context, s *executor.Stream, v ir.Value) error {
	if err := ctx.Err(); err != nil || f.given[v] != nil || f.made[v] != nil {
		return err
	}
	b, err := s.Device().Alloc(v.Shape().Size())
	if err != nil {
		return errs.In(v.Node.String(), err)
	}
	f.made[v] = b
	if constant, ok := v.Node.Op.(ir.Constant); ok {
		return errs.In(v.Node.String(), writeConstant(ctx, s, b, constant.Data))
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

// foldShared makes only what no other program has, and leaves all the values to keep in f.given. Once the weights are
// there, a new constant belongs to one shape, as a mask does. Where it is cheap, each run computes it again, so that no
// memory is kept for each shape. foldShared returns those nodes.
func (p *Program) foldShared(ctx context.Context, f *folding, eachRun []*task) (again map[*ir.Node]bool, err error) {
	names, founded := p.share.identify(f.nodes, f.tasks), p.share.bytes(p.dev) > 0
	wanted, needed, again := maps.Clone(f.keep), map[*ir.Node]bool{}, map[*ir.Node]bool{}
	tasksOf, lasting := map[*ir.Node][]*task{}, map[*ir.Node]bool{}
	for _, t := range f.tasks {
		tasksOf[t.node] = append(tasksOf[t.node], t)
	}
	for _, t := range eachRun {
		t.markLasting(lasting)
	}
	for _, n := range slices.Backward(f.nodes) {
		for i := range n.Shapes {
			if v := n.Result(i); !wanted[v] || f.given[v] != nil {
				continue
			} else if b, ok := p.share.takeBuffer(names.of(v)); ok {
				f.given[v] = b
			} else {
				needed[n] = true
			}
		}
		if !needed[n] {
			continue
		}
		if founded && !lasting[n] && len(n.Shapes) == 1 && len(tasksOf[n]) > 0 && tasksOf[n][0].generated() {
			again[n] = true
			delete(needed, n)
			for _, t := range tasksOf[n] {
				t.markLasting(lasting)
			}
		}
		for _, arg := range n.Args {
			v := arg.Storage()
			wanted[v], f.keep[v], lasting[v.Node] = true, f.keep[v] || again[n], lasting[v.Node] || !again[n]
		}
	}
	if len(needed) == 0 {
		return again, nil
	}
	f.nodes = slices.DeleteFunc(f.nodes, func(n *ir.Node) bool { return !needed[n] })
	f.tasks = slices.DeleteFunc(f.tasks, func(t *task) bool { return !needed[t.node] })
	err = p.fold(ctx, f)
	failed := err != nil
	for v, b := range f.made {
		var freeing error
		if failed {
			freeing = p.share.free(b)
		} else {
			f.given[v], freeing = p.share.putBuffer(names.of(v), b)
		}
		err = errors.Join(err, freeing)
	}
	return again, err
}

func (t *task) generated() bool {
	_, ok := t.Key.(expr.Primitive)
	return ok
}

// markLasting marks the operands that must be kept between runs if they are constant: a library's weights, which it
// may have packed, and tables of which the task takes only a part.
func (t *task) markLasting(lasting map[*ir.Node]bool) {
	result := t.node.Shapes[0].Len()
	for _, o := range t.Operands {
		cheap := slices.Contains([]string{"Mask", "Spans", "Residual", "Lengths"}, o.Name) || ir.Is[ir.TupleOffsets](t.node) ||
			(t.generated() || joinplan.IsOperand(o.Name)) && (o.Shape.Len() <= result || result == 0)
		if n := o.Value.Storage().Node; !cheap && n != t.node {
			lasting[n] = true
		}
	}
}

// own returns memory that the program keeps between runs, and shares by its name. fill, unless it is nil, sets it up.
func (p *Program) own(name string, shape executor.Shape, fill func(*executor.Buffer) error) (*executor.Tensor, error) {
	name = fmt.Sprintf("%q %v", name, shape)
	if p.share != nil {
		if b, ok := p.share.takeBuffer(name); ok {
			return b.Tensor(shape)
		}
	}
	b, err := p.dev.Alloc(shape.Size())
	if err != nil {
		return nil, err
	}
	if fill != nil {
		if err := fill(b); err != nil {
			return nil, errors.Join(err, b.Free())
		}
	}
	if p.share == nil {
		p.constants = append(p.constants, b)
	} else if b, err = p.share.putBuffer(name, b); err != nil {
		return nil, err
	}
	return b.Tensor(shape)
}
