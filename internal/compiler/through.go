package compiler

import (
	"context"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// throughWriter rewrites the tasks that put new rows in caches.
type throughWriter struct {
	tasks []*task
	// readers counts the reads of each value, among them its delivery as an output.
	readers map[ir.Value]int
	// homes has the Within of each value's operands, and into where each node's results have been sent.
	homes map[ir.Value]ir.Value
	into  map[*ir.Node]map[int]ir.Destination
	// settled has indices without their repeats, which all of a model's layers share.
	settled map[rivals]ir.Value
}

type rivals struct {
	ir.Latest
	indices ir.Value
}

// writeThrough has whatever generates the new part of a cache write it there. A part that comes from elsewhere is
// copied by a program, which unlike a scatter can join a bundle. Only on an accelerator does that pay for many rows.
func writeThrough(ctx context.Context, g *ir.Graph, tasks []*task, accelerator bool) []*task {
	writers := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !t.assignsInPlace() || !t.asLowered() })
	if len(writers) == 0 {
		return tasks
	}
	w := throughWriter{tasks, map[ir.Value]int{}, map[ir.Value]ir.Value{}, map[*ir.Node]map[int]ir.Destination{}, map[rivals]ir.Value{}}
	for v := range deliveredBy(g) {
		w.readers[v]++
	}
	for _, t := range tasks {
		for _, o := range t.Operands {
			if w.homes[o.Value.Storage()] = o.Within; !t.makes(o.Value) {
				w.readers[o.Value.Storage()]++
			}
		}
	}
	for _, t := range writers {
		if to, ok := t.node.Destination(); ok && ctx.Err() == nil && (accelerator || to.Rivals.Count == 0) {
			w.send(t, to)
		}
	}
	// A destination works out its own offsets.
	return slices.DeleteFunc(w.tasks, func(t *task) bool { return ir.Is[ir.RowOffsets](t.node) && w.readers[t.node.Result(0)] == 0 })
}

func (t *task) makes(v ir.Value) bool { return v.Node == t.node }

func (w *throughWriter) send(writer *task, to ir.Destination) {
	if w.changes(to.Source) || w.changes(to.Indices) {
		return
	}
	if to.Rivals.Count > 0 {
		to.Indices = w.settle(rivals{to.Rivals, to.Indices})
	}
	call, ok := to.Call()
	if !ok {
		return
	}
	copying := w.joining(call, writer)
	w.tasks[slices.Index(w.tasks, writer)] = copying
	for _, o := range writer.Operands {
		if ir.Is[ir.RowOffsets](o.Value.Node) && !copying.uses(o.Value) {
			w.readers[o.Value]--
		}
	}
	w.absorbSource(copying, to)
}

// changes reports whether a value, which may be the zero one, is in memory that a task writes in place.
func (w *throughWriter) changes(v ir.Value) bool {
	return v.Node != nil && slices.ContainsFunc(apart(w.tasks), func(t *task) bool {
		return t.assignsInPlace() && (t.overwrites == v.Storage() || t.makes(v.Storage()))
	})
}

// settle adds a task, as early as it can run, that takes the repeats out of some indices. Its node is in no graph.
func (w *throughWriter) settle(r rivals) ir.Value {
	if _, ok := w.settled[r]; !ok {
		n := &ir.Node{Varies: true, Name: r.indices.Node.Name + "/latest", Op: r.Latest, Args: []ir.Value{r.indices, r.indices}}
		n.Shapes = []executor.Shape{executor.I64.Shape(r.indices.Shape().Dims...)}
		calls, _ := n.Lower(ir.Target{}) // It is a primitive.
		t, at := &task{Call: calls[0], node: n}, len(w.tasks)
		for at > 0 && !w.tasks[at-1].conflicts(t) {
			at--
		}
		w.tasks, w.settled[r] = slices.Insert(w.tasks, at, t), n.Result(0)
		w.readers[r.indices.Storage()]++
	}
	return w.settled[r]
}

// absorbSource joins a copy with the task that makes what it copies, if nothing else reads that.
func (w *throughWriter) absorbSource(copying *task, to ir.Destination) {
	source := to.Source.Storage()
	made := slices.IndexFunc(w.tasks, func(t *task) bool { return t.makes(source) })
	if made < 0 || w.readers[source] != 1 || w.tasks[made+1].makes(source) || !apart(w.tasks[made : made+1])[0].asLowered() {
		return
	}
	rest := *copying
	rest.Operands = slices.DeleteFunc(slices.Clone(rest.Operands), func(o ir.Operand) bool { return o.Value == to.Source })
	into := map[int]ir.Destination{source.Index: to}
	maps.Copy(into, w.into[source.Node])
	call, ok := source.Node.LowerInto(into)
	if !ok || rest.conflicts(w.tasks[made]) {
		return
	}
	if w.tasks, ok = replace(w.tasks, made, slices.Index(w.tasks, copying), w.joining(call, w.tasks[made], copying)); ok {
		w.into[source.Node] = into
	}
}

func (w *throughWriter) joining(call ir.Call, parts ...*task) *task {
	for i, o := range call.Operands {
		call.Operands[i].Within = w.homes[o.Value.Storage()]
	}
	return &task{Call: call, node: parts[0].node, parts: apart(parts)}
}
