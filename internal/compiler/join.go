package compiler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/tuning"
)

// join gives a fused convolution the work of its neighbours, where the device has one kernel for them.
func (p *planner) join(ctx context.Context, g *ir.Graph, tasks []*task) ([]*task, error) {
	if _, ok := p.dev.Driver().(joined.Provider); !ok {
		return tasks, nil
	}
	n := newNeighbours(p, g, tasks)
	var offers []*task
	for _, t := range tasks {
		groups := n.groups(t)
		if i := slices.IndexFunc(groups, func(g convGroup) bool { return joinplan.Offered(p.dev, p.joinedConfig(g)) }); i >= 0 {
			offers = append(offers, p.joinedTask(groups[i]))
			for _, part := range groups[i].parts() {
				n.taken[part] = true
			}
		}
	}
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

// convGroup is a convolution with the neighbours that may join it, as in [joined.Problem].
type convGroup struct{ shortcut, main, next, pool *task }

func (g convGroup) parts() []*task {
	return slices.DeleteFunc([]*task{g.shortcut, g.main, g.next, g.pool}, func(t *task) bool { return t == nil })
}

// neighbours finds the tasks around a convolution.
type neighbours struct {
	*planner
	tasks map[*ir.Node]*task
	// readers has a nil for each output.
	readers map[*ir.Node][]*ir.Node
	taken   map[*task]bool
}

func newNeighbours(p *planner, g *ir.Graph, tasks []*task) neighbours {
	n := neighbours{p, map[*ir.Node]*task{}, map[*ir.Node][]*ir.Node{}, map[*task]bool{}}
	for _, t := range tasks {
		n.tasks[t.node] = t
	}
	for _, node := range liveNodes(g) {
		for _, arg := range node.Args {
			n.readers[arg.Node] = append(n.readers[arg.Node], node)
		}
	}
	for _, out := range g.Outputs() {
		n.readers[out.Value.Node] = append(n.readers[out.Value.Node], nil)
	}
	return n
}

// freeConv returns the convolution of a node that runs each time and has joined no other.
func (n neighbours) freeConv(node *ir.Node) (op ir.Conv, ok bool) {
	if node != nil && !n.constant[node] && !n.taken[n.tasks[node]] {
		op, ok = node.Op.(ir.Conv)
	}
	return op, ok
}

// groups lists the ways to join t, the largest first. Only a fused convolution has any, so the switches of its pattern
// keep it apart too.
func (n neighbours) groups(t *task) []convGroup {
	op, ok := n.freeConv(t.node)
	if !ok || t.node.Fusion == nil {
		return nil
	}
	var shortcut, next, pool *task
	if source := t.node.Args[len(t.node.Args)-1].Node; op.Residual && len(n.readers[source]) == 1 {
		if op, ok := n.freeConv(source); ok && !op.Residual {
			shortcut = n.tasks[source]
		}
	}
	readers := n.readers[t.node]
	for _, reader := range readers {
		// The reader moves up to t, so its other operands must be there already.
		if op, ok := n.freeConv(reader); ok && next == nil && !op.Residual && n.areConstant(reader.Args[1:]) {
			next = n.tasks[reader]
		}
	}
	if len(readers) == 1 && readers[0] != nil {
		if _, ok := readers[0].Op.(ir.Pool); ok {
			pool = n.tasks[readers[0]]
		}
	}
	all := []convGroup{{shortcut, t, next, nil}, {shortcut, t, nil, nil}, {nil, t, next, nil}, {nil, t, nil, pool}}
	return slices.DeleteFunc(all, func(g convGroup) bool { return len(g.parts()) == 1 })
}

func (p *planner) joinedConfig(g convGroup) joinplan.Config {
	conv := func(t *task) *dnn.ConvConfig {
		if t == nil {
			return nil
		}
		return new(p.convConfig(t.node, t.node.Op.(ir.Conv)))
	}
	c := joinplan.Config{Main: *conv(g.main), Shortcut: conv(g.shortcut), Next: conv(g.next), Tuning: p.opts.Tuning}
	if g.pool != nil {
		c.Pool = new(g.pool.node.Op.(ir.Pool).Config(g.main.node.Shapes[0]))
	}
	return c
}

// operands returns the group's operands in their places, with a zero where it has none.
func (g convGroup) operands() (all [joined.Operands]operand) {
	split := func(t *task) (inputs []operand, result operand) {
		return t.operands[:len(t.operands)-1], t.operands[len(t.operands)-1]
	}
	inputs, y := split(g.main)
	if g.main.node.Op.(ir.Conv).Residual {
		inputs, all[joined.Residual] = inputs[:len(inputs)-1], inputs[len(inputs)-1]
	}
	copy(all[joined.X:], inputs)
	all[joined.Y] = y
	if g.shortcut != nil {
		inputs, _ = split(g.shortcut)
		copy(all[joined.ShortcutX:], inputs)
		all[joined.Residual] = operand{}
	}
	if g.next != nil {
		inputs, all[joined.Z] = split(g.next)
		copy(all[joined.NextW:], inputs[1:])
	}
	if g.pool != nil {
		_, all[joined.Z] = split(g.pool)
		all[joined.Y] = operand{}
	}
	return all
}

func (p *planner) joinedTask(g convGroup) *task {
	t, places := &task{node: g.main.node, parts: g.parts()}, []int{}
	for place, o := range g.operands() {
		if o.value.Node != nil {
			t.operands, places = append(t.operands, o), append(places, place)
		}
	}
	t.key = fmt.Sprint("joined", places)
	for _, part := range t.parts {
		t.key += part.key
	}
	t.build = func(ctx context.Context) (*kernel, error) {
		made, err := joinplan.New(ctx, p.dev, p.joinedConfig(g))
		if err != nil {
			return nil, err
		}
		return &kernel{made, func(s *executor.Stream, given tensors) error {
			var all [joined.Operands]*executor.Tensor
			for i, place := range places {
				all[place] = given[i]
			}
			return made.Run(s, all[:])
		}}, nil
	}
	return t
}
