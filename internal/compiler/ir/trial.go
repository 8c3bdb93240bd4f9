package ir

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Trials tells which nodes of one graph can be a chain. It remembers outcomes by the nodes' form, since a model's layers
// are alike and a new shape has to wait for all of them. Its zero value is ready.
type Trials struct {
	// forms numbers the operations with their shapes, and formOf has each node's number.
	forms    map[string]int
	formOf   map[*Node]int
	outcomes map[string][]int
}

// Try returns how many elements of each member a chain that yields results would compute, with any repeats. It is nil
// if there can be no such chain. The members are in the graph's order.
func (t *Trials) Try(members []*Node, results []Value) []int {
	if t.outcomes == nil {
		*t = Trials{map[string]int{}, map[*Node]int{}, map[string][]int{}}
	}
	var key []byte
	var seen []Value
	name := func(v Value) {
		i := slices.Index(seen, v)
		if i < 0 {
			i, seen = len(seen), append(seen, v)
		}
		key = binary.AppendUvarint(key, uint64(i))
	}
	key = binary.AppendUvarint(key, uint64(len(members)))
	for _, n := range members {
		key = binary.AppendUvarint(key, uint64(t.form(n)))
		for _, arg := range n.Args {
			name(arg)
		}
		name(n.Result(0))
	}
	for _, v := range results {
		name(v)
	}
	computed, known := t.outcomes[string(key)]
	if !known {
		computed = try(members, results)
		t.outcomes[string(key)] = computed
	}
	return computed
}

func (t *Trials) form(n *Node) int {
	if t.formOf[n] == 0 {
		text := fmt.Appendf(nil, "%T%[1]v", n.Op)
		for _, shape := range append(n.ArgShapes(), n.Shapes...) {
			text = append(text, byte(shape.Rank()))
			for _, size := range shape.Dims {
				text = binary.AppendUvarint(text, uint64(size))
			}
		}
		if t.forms[string(text)] == 0 {
			t.forms[string(text)] = len(t.forms) + 1
		}
		t.formOf[n] = t.forms[string(text)]
	}
	return t.formOf[n]
}

func try(members []*Node, results []Value) (computed []int) {
	w := newWork(members, results)
	for _, v := range results {
		if n := v.Shape().Len(); n != w.space.Points() && n*w.space.RowLength() != w.space.Points() {
			return nil
		}
	}
	traces, uses := w.traces(), 0
	if traces == nil {
		return nil
	}
	computed = make([]int, len(members))
	for _, t := range traces {
		if uses += len(t.uses); t.loads() > maxLoads || uses > maxUses {
			return nil
		}
		for _, u := range t.uses {
			if !u.loaded {
				computed[slices.Index(members, u.Node)] += t.points()
			}
		}
	}
	return computed
}
