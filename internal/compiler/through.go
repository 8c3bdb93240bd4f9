package compiler

import (
	"context"
	"maps"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// writeThrough has whatever generates the new part of a cache write it there. A part that comes from elsewhere is
// copied by a program, which unlike a scatter can join a bundle.
func writeThrough(ctx context.Context, g *ir.Graph, tasks []*task) []*task {
	writers := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !t.assignsInPlace() || !t.asLowered() })
	if len(writers) == 0 {
		return tasks
	}
	w := throughWriter{tasks: tasks, readers: deliveries(g), homes: map[ir.Value]ir.Value{}, into: map[*ir.Node]map[int]ir.Destination{}}
	for _, t := range tasks {
		for _, o := range t.Operands {
			if w.homes[o.Value.Storage()] = o.Within; o.Value.Node != t.node {
				w.readers[o.Value.Storage()]++
			}
		}
	}
	for _, t := range writers {
		if to, ok := t.node.Destination(); ok && ctx.Err() == nil {
			w.send(t, to)
		}
	}
	// A destination works out its own offsets.
	return slices.DeleteFunc(w.tasks, func(t *task) bool { return ir.Is[ir.RowOffsets](t.node) && w.readers[t.node.Result(0)] == 0 })
}

func deliveries(g *ir.Graph) map[ir.Value]int {
	counts := map[ir.Value]int{}
	for v := range deliveredBy(g) {
		counts[v]++
	}
	return counts
}

type throughWriter struct {
	tasks   []*task
	readers map[ir.Value]int
	// homes has the Within of each value's operands, and into where each node's results have been sent.
	homes map[ir.Value]ir.Value
	into  map[*ir.Node]map[int]ir.Destination
}

func (w *throughWriter) joining(call ir.Call, parts ...*task) *task {
	for i, o := range call.Operands {
		call.Operands[i].Within = w.homes[o.Value.Storage()]
	}
	return &task{Call: call, node: parts[0].node, parts: apart(parts)}
}

func (w *throughWriter) send(writer *task, to ir.Destination) {
	call, ok := to.Call()
	if !ok {
		return
	}
	at, copying := slices.Index(w.tasks, writer), w.joining(call, writer)
	if copying.rereads() {
		return
	}
	w.tasks[at] = copying
	for _, o := range writer.Operands {
		if ir.Is[ir.RowOffsets](o.Value.Node) && !copying.uses(o.Value) {
			w.readers[o.Value]--
		}
	}

	source := to.Source.Storage()
	made := slices.IndexFunc(w.tasks, func(t *task) bool { return t.node == source.Node })
	if made < 0 || w.readers[source] != 1 || w.tasks[made+1].node == source.Node || !apart(w.tasks[made : made+1])[0].asLowered() {
		return
	}
	others := *copying
	others.Operands = slices.DeleteFunc(slices.Clone(call.Operands), func(o ir.Operand) bool { return o.Value == to.Source })
	into := map[int]ir.Destination{source.Index: to}
	maps.Copy(into, w.into[source.Node])
	if call, ok = source.Node.LowerInto(into); !ok || others.conflicts(w.tasks[made]) {
		return
	}
	if w.tasks, ok = replace(w.tasks, made, at, w.joining(call, w.tasks[made], writer)); ok {
		w.into[source.Node] = into
	}
}

// rereads reports whether a task reads memory that it writes.
func (t *task) rereads() bool {
	last := len(t.Operands) - 1
	return slices.ContainsFunc(t.Operands[:last], t.Operands[last].Overlaps)
}
