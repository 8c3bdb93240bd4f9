package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/internal/base/ident"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// drafts are nodes that no graph has yet. Those that a fused node reads are added ahead of it, and equal ones only once.
type drafts struct {
	byKey map[string]*ir.Node
	added map[*ir.Node]ir.Value
}

const draftID = -1

// of returns the result of an operation whose arguments suit it.
func (d *drafts) of(op ir.Op, args ...ir.Value) ir.Value {
	key := string(ident.Append(ident.Append(nil, op), args))
	if d.byKey == nil {
		d.byKey, d.added = map[string]*ir.Node{}, map[*ir.Node]ir.Value{}
	}
	if d.byKey[key] == nil {
		n := &ir.Node{ID: draftID, Op: op, Args: args}
		n.Shapes, _ = op.Infer(n.ArgShapes(), nil)
		d.byKey[key] = n
	}
	return d.byKey[key].Result(0)
}

func (d *drafts) reshaped(v ir.Value, dims ...int) ir.Value {
	if slices.Equal(v.Shape().Dims, dims) {
		return v
	}
	return d.of(ir.Reshape{Dims: dims}, v)
}

func (d *drafts) repeated(v ir.Value, dims ...int) ir.Value {
	if slices.Equal(v.Shape().Dims, dims) {
		return v
	}
	return d.of(ir.Broadcast{Dims: dims}, v)
}

// supply lets a group read drafts.
func (d *drafts) supply(m *match) {
	wanted := m.Args
	m.Args, m.drafted = sourcesOf(wanted), slices.ContainsFunc(wanted, costs)
	m.Prepare = func(add func(ir.Op, ...ir.Value) ir.Value, moved []ir.Value) []ir.Value {
		var build func(values []ir.Value) []ir.Value
		build = func(values []ir.Value) (built []ir.Value) {
			for _, v := range values {
				if v.Node.ID != draftID {
					built = append(built, moved[slices.Index(m.Args, v)])
					continue
				}
				if d.added[v.Node].Node == nil {
					d.added[v.Node] = add(v.Node.Op, build(v.Node.Args)...)
				}
				built = append(built, d.added[v.Node])
			}
			return built
		}
		return build(wanted)
	}
}

// costs reports whether a value is a draft that each run must compute.
func costs(v ir.Value) bool {
	if v.Node.ID == draftID && ir.Is[ir.Reshape](v.Node) {
		return costs(v.Node.Args[0])
	}
	return v.Node.ID == draftID && slices.ContainsFunc(sourcesOf(v.Node.Args), ir.Value.Varies)
}

// redrafted returns a draft that also does the elementwise work and movement which are done only for it. The group still
// needs the original nodes if it is undone, and a chain that had those would store their result in each run.
func (p *pass) redrafted(v ir.Value, depth int) ir.Value {
	n := v.Node
	if n.ID != draftID {
		if depth >= maxSpelling || !n.Varies || !p.private(v) || !ir.Chainable(n) && !ir.Moves(n) {
			return v
		}
		depth++
	}
	var args []ir.Value
	for _, arg := range n.Args {
		args = append(args, p.redrafted(arg, depth))
	}
	return p.drafts.of(n.Op, args...)
}

// sourcesOf returns the graph's values that some values, which may be drafts, are made from.
func sourcesOf(values []ir.Value) (sources []ir.Value) {
	for _, v := range values {
		if v.Node.ID == draftID {
			sources = append(sources, sourcesOf(v.Node.Args)...)
		} else {
			sources = append(sources, v)
		}
	}
	return sources
}
