package compiler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/tuning"
)

// join plans a kernel for each fuse.Join that the device offers. Where that fails, the tasks stay apart.
func (p *planner) join(ctx context.Context, g *ir.Graph, tasks []*task) ([]*task, error) {
	if _, ok := p.dev.Driver().(joined.Provider); !ok || haste.On(ctx) {
		return tasks, nil
	}
	own := map[*ir.Node]*task{}
	for _, t := range tasks {
		own[t.node] = t
	}
	var offers []*task
	for _, j := range fuse.Joins(g, func(j fuse.Join) bool { return ctx.Err() == nil && joinplan.Offered(p.dev, p.joinedConfig(j)) }) {
		offers = append(offers, p.joinedTask(j, own))
	}
	offers = append(offers, p.codedTasks(g, own)...)
	if err := p.build(ctx, offers); err != nil {
		return nil, err
	}
	instead := map[*task]*task{}
	for _, t := range offers {
		if errors.Is(t.err, tuning.ErrCacheMiss) {
			return nil, t.err
		}
		for _, part := range t.parts {
			if t.err == nil {
				instead[part] = t
			}
		}
	}
	var kept []*task
	for _, t := range tasks {
		if whole := instead[t]; whole == nil {
			kept = append(kept, t)
		} else if whole.node == t.node {
			kept = append(kept, whole)
		}
	}
	return kept, nil
}

func (p *planner) joinedConfig(j fuse.Join) joinplan.Config {
	conv := func(n *ir.Node) *dnn.ConvConfig {
		if n == nil {
			return nil
		}
		return new(n.Op.(ir.Conv).ConfigFor(n, p.target))
	}
	c := joinplan.Config{Main: *conv(j.Main), Shortcut: conv(j.Shortcut), Next: conv(j.Next), Interleaved: j.Interleave != nil, Tuning: p.tuning}
	if j.Pool != nil {
		c.Pool = new(j.Pool.Op.(ir.Pool).Config(j.Main.Shapes[0]))
	}
	return c
}

// joinedOperands returns the operands in their places, with a zero where there is none.
func joinedOperands(j fuse.Join, own map[*ir.Node]*task) (all [joined.Operands]ir.Operand) {
	of := func(n *ir.Node, name string) ir.Operand {
		if n != nil {
			if i := slices.IndexFunc(own[n].Operands, func(o ir.Operand) bool { return o.Name == name }); i >= 0 {
				return own[n].Operands[i]
			}
		}
		return ir.Operand{}
	}
	for i, name := range []string{"X", "W", "Bias"} {
		all[joined.X+i], all[joined.ShortcutX+i] = of(j.Main, name), of(j.Shortcut, name)
	}
	all[joined.NextW], all[joined.NextBias], all[joined.Z] = of(j.Next, "W"), of(j.Next, "Bias"), of(cmp.Or(j.Next, j.Pool), "Y")
	if j.Shortcut == nil {
		all[joined.Residual] = of(j.Main, "Residual")
	}
	if j.Interleave != nil {
		all[joined.Z] = ir.Operand{Name: "Z", Value: j.Interleave.Result(0), Shape: j.Interleave.Shapes[0]}
	} else if j.Pool == nil {
		all[joined.Y] = of(j.Main, "Y")
	}
	return all
}

func (p *planner) joinedTask(j fuse.Join, own map[*ir.Node]*task) *task {
	t, places := &task{node: j.Main}, []int{}
	for place, o := range joinedOperands(j, own) {
		if o.Value.Node != nil {
			t.Operands, places = append(t.Operands, o), append(places, place)
		}
	}
	t.Key = places
	for _, n := range j.Nodes() {
		t.parts, t.Key = append(t.parts, own[n]), []any{t.Key, own[n].Key}
	}
	t.Plan = func(ctx context.Context, dev *executor.Device, _ tuning.Options) (*ir.Kernel, error) {
		made, err := joinplan.New(ctx, dev, p.joinedConfig(j))
		if err != nil {
			return nil, err
		}
		return ir.Placing(made, places, joined.Operands), nil
	}
	return t
}
