package compiler

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// stretch is a part of a value's memory.
type stretch struct {
	within ir.Value
	offset int
}

// sharing finds the values that need no memory of their own.
type sharing struct {
	stretches map[ir.Value]stretch
	// made has the results of tasks. Of any values, delivered are outputs, and patched are changed in place.
	made, delivered, patched map[ir.Value]bool
}

// shareMemory drops each Slice that is a stretch of its argument's memory, and each Concat whose arguments can be
// written straight into stretches of its own.
func shareMemory(g *ir.Graph, tasks []*task) []*task {
	s := sharing{map[ir.Value]stretch{}, map[ir.Value]bool{}, deliveredBy(g), map[ir.Value]bool{}}
	for _, t := range apart(tasks) {
		if t.assignsInPlace() {
			s.patched[t.overwrites], s.patched[t.node.Result(0)] = true, true
		}
	}
	dropped := map[*ir.Node]bool{}
	for _, t := range tasks {
		if n := t.node; n.Varies && t.parts == nil && t.asLowered() && (s.takeSlice(n) || s.takeConcat(n)) {
			dropped[n] = true
		}
		for _, o := range t.Operands {
			if t.node.Varies && t.makes(o.Value) {
				s.made[o.Value] = true
			}
		}
	}
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return dropped[t.node] })
	for _, t := range tasks {
		s.place(t)
	}
	return tasks
}

func deliveredBy(g *ir.Graph) map[ir.Value]bool {
	delivered := map[ir.Value]bool{}
	for _, out := range g.Outputs() {
		delivered[out.Value.Storage()] = true
	}
	return delivered
}

// asLowered reports whether a task still reads its node's own arguments.
func (t *task) asLowered() bool {
	return !slices.ContainsFunc(t.Operands, func(o ir.Operand) bool { return !t.makes(o.Value) && !slices.Contains(t.node.Args, o.Value) })
}

// loose reports whether a value may lie wherever the plan likes.
func (s sharing) loose(v ir.Value) bool {
	_, placed := s.stretches[v]
	return !placed && !s.delivered[v] && !s.patched[v]
}

func (s sharing) takeSlice(n *ir.Node) bool {
	offset, ok := n.PartOfArgument()
	if !ok || !s.loose(n.Result(0)) || s.patched[n.Args[0].Storage()] {
		return false
	}
	s.stretches[n.Result(0)] = stretch{n.Args[0].Storage(), offset}
	return true
}

func (s sharing) takeConcat(n *ir.Node) bool {
	offsets, ok := n.PartsOfResult()
	var pieces []ir.Value
	for i := 0; ok && i < len(n.Args); i++ {
		v := n.Args[i].Storage()
		ok, pieces = s.made[v] && s.loose(v) && !slices.Contains(pieces, v), append(pieces, v)
	}
	for i := 0; ok && i < len(pieces); i++ {
		s.stretches[pieces[i]] = stretch{n.Result(0), offsets[i]}
	}
	return ok
}

func (s sharing) place(t *task) {
	for i := range t.Operands {
		o := &t.Operands[i]
		for p, ok := s.stretches[o.Memory()]; ok; p, ok = s.stretches[p.within] {
			o.Within, o.Offset = p.within, o.Offset+p.offset
		}
	}
}
