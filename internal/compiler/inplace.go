package compiler

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// patchVariables finds each assignment whose value is its own variable with parts replaced, and has the tasks that
// replace them work in the variable's memory. It reorders tasks so that whatever reads an older value comes first.
// It does the same for donations, and stops short if ctx ends.
func patchVariables(ctx context.Context, g *ir.Graph, tasks []*task) {
	outputs, delivered := map[string]ir.Value{}, deliveredBy(g)
	for _, out := range g.Outputs() {
		outputs[out.Name] = out.Value.Storage()
	}
	patches := map[ir.Value]*task{}
	for _, t := range tasks {
		if t.node.Traits().Overwrites {
			t.overwrites = t.node.Args[0].Storage()
		}
		if !t.node.Traits().Patches {
			continue
		}
		// An output is copied after the last task, when an overwritten value would be gone.
		if old := t.patched(); !delivered[old] && t.mayOverwrite(old, len(t.Operands)-1) {
			patches[t.node.Result(0)] = t
		}
	}
	for _, a := range slices.Concat(g.State().Assignments, g.State().Donations) {
		chain := patchesOf(a.Variable, outputs[a.Output], patches)
		blocked := func(t *task) bool { return ctx.Err() != nil || !followReaders(tasks, t) }
		if len(chain) == 0 || slices.ContainsFunc(chain, blocked) {
			continue
		}
		for _, t := range chain {
			t.overwrites = t.patched()
		}
		chain[len(chain)-1].assigns = a.Output
	}
	// From here on, tasks that meet in a variable's memory are seen to, whichever of its values they name.
	homes := map[ir.Value]ir.Value{}
	for _, t := range tasks {
		if t.assignsInPlace() {
			homes[t.node.Result(0)] = cmp.Or(homes[t.overwrites], t.overwrites)
		}
		for i, o := range t.Operands {
			t.Operands[i].Within = homes[o.Value.Storage()]
		}
	}
}

// InPlace reports whether a run leaves an output in the input that was donated to it. The output's own tensor is then empty.
func (p *Program) InPlace(output string) bool { return p.state.donated[output] }

// patched returns the value of which t changes a part.
func (t *task) patched() ir.Value { return t.Operands[0].Value.Storage() }

func (t *task) assignsInPlace() bool { return t.overwrites.Node != nil }

func (t *task) uses(v ir.Value) bool {
	return slices.ContainsFunc(t.Operands, func(o ir.Operand) bool { return o.Value.Storage() == v })
}

// patchesOf returns the tasks that lead from a variable to v, or nil if v comes about in another way.
func patchesOf(variable string, v ir.Value, patches map[ir.Value]*task) (chain []*task) {
	for t := patches[v]; t != nil; t = patches[v] {
		chain, v = append(chain, t), t.patched()
	}
	if input, _ := v.Node.Op.(ir.Input); input.Name != variable {
		return nil
	}
	slices.Reverse(chain)
	return chain
}

// followReaders moves a patch, with all that waits for it, behind the other readers of the value that it patches.
// It fails if one of those must itself wait for the patch.
func followReaders(tasks []*task, patch *task) bool {
	old, start, end := patch.patched(), slices.Index(tasks, patch), len(tasks)
	for !tasks[end-1].uses(old) {
		end--
	}
	var ready []*task
	waiting := []*task{patch}
	for _, t := range tasks[start+1 : end] {
		switch {
		case !slices.ContainsFunc(waiting, t.conflicts):
			ready = append(ready, t)
		case t.uses(old):
			return false
		default:
			waiting = append(waiting, t)
		}
	}
	copy(tasks[start:], slices.Concat(ready, waiting))
	return true
}
