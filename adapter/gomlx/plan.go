package gomlx

import (
	"cmp"
	"slices"

	"github.com/gomlx/compute"
)

// plan is the steps that run a function. Most functions have one. Another begins where a size depends on what the last
// has computed, and at each operation that cannot be part of a graph.
type plan struct {
	steps []*step
	// free lists what the steps take from outer functions.
	free []*value
}

// step is one graph, unless it is steered.
type step struct {
	// steered is an operation that the host carries out, by running other plans.
	steered *operation

	operations      []*operation
	inputs, outputs []*value
	// numbers are the inputs that decide sizes.
	numbers []*value
	// patched holds, for some outputs, the input that each is a copy of, with a part replaced.
	patched map[int]int
}

// valueSet lists values without repeats, in the order of their adding.
type valueSet struct {
	list []*value
	has  map[*value]bool
}

func (s *valueSet) add(values ...*value) {
	if s.has == nil {
		s.has = map[*value]bool{}
	}
	for _, v := range values {
		if !s.has[v] {
			s.list, s.has[v] = append(s.list, v), true
		}
	}
}

// planOf plans a function, and the closures that it steers.
func (p *programs) planOf(f *function) *plan {
	if p.plans[f] != nil {
		return p.plans[f]
	}
	made, groups := &plan{}, divide(f.operations)
	var wanted valueSet
	for i, group := range slices.Backward(groups) {
		own := map[*operation]bool{}
		for _, op := range group {
			own[op] = true
		}
		outputs := f.results
		if i < len(groups)-1 {
			outputs = slices.DeleteFunc(slices.Clone(wanted.list), func(v *value) bool { return !own[v.source] })
		}
		switch {
		case len(outputs) == 0:
		case len(group) > 0 && group[0].steering != nil:
			made.steps = append(made.steps, &step{steered: group[0], outputs: group[0].results})
			wanted.add(group[0].steering.args...)
			for _, closure := range group[0].steering.closures {
				wanted.add(p.planOf(closure).free...)
			}
		default:
			s := newStep(own, outputs)
			made.steps = append(made.steps, s)
			wanted.add(s.inputs...)
		}
	}
	slices.Reverse(made.steps)
	made.free = slices.DeleteFunc(wanted.list, func(v *value) bool { return v.owner == f })
	p.plans[f] = made
	return made
}

// divide returns the operations of each step. The last is a graph, though perhaps of none.
func divide(operations []*operation) [][]*operation {
	groups := [][]*operation{nil}
	for _, op := range operations {
		last := &groups[len(groups)-1]
		inLast := func(v *value) bool { return len(*last) > 0 && v.owner == op.owner && v.order >= (*last)[0].order }
		switch {
		case op.steering != nil:
			groups = append(groups, []*operation{op}, nil)
		case slices.ContainsFunc(op.numbers, inLast):
			groups = append(groups, []*operation{op})
		default:
			*last = append(*last, op)
		}
	}
	return groups
}

// newStep finds what some outputs need. Each graph computes for itself what depends only on constants and shapes, so that
// it can decide a size there.
func newStep(own map[*operation]bool, outputs []*value) *step {
	s, seen := &step{outputs: outputs, patched: map[int]int{}}, map[*operation]bool{}
	var needed valueSet
	needed.add(outputs...)
	for i := 0; i < len(needed.list); i++ {
		switch v := needed.list[i]; {
		case v.varies() && !own[v.source]:
			s.inputs = append(s.inputs, v)
		case !seen[v.source]:
			seen[v.source] = true
			s.operations, s.numbers = append(s.operations, v.source), append(s.numbers, v.source.numbers...)
			needed.add(v.source.operands...)
		}
	}
	slices.SortFunc(s.operations, func(a, b *operation) int { return cmp.Compare(a.order, b.order) })
	slices.SortStableFunc(s.inputs, func(a, b *value) int { return cmp.Compare(a.order, b.order) })
	var taken valueSet
	for i, v := range outputs {
		if from := original(v); from != nil && needed.has[from] && !taken.has[from] {
			taken.add(from)
			s.patched[i] = slices.Index(s.inputs, from)
		}
	}
	return s
}

// original returns the parameter of which v is a copy with some parts replaced, or nil.
func original(v *value) *value {
	patched := false
	for ; v.source != nil; v = v.source.operands[0] {
		switch v.source.kind {
		case compute.OpTypeDynamicUpdateSlice, compute.OpTypeScatterSum, compute.OpTypeScatterMax, compute.OpTypeScatterMin:
			patched = true
		case compute.OpTypeIdentity:
		default:
			return nil
		}
	}
	if !patched {
		return nil
	}
	return v
}
