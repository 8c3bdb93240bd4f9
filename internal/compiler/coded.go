package compiler

import (
	"cmp"
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/compiler/fuse"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// codedTasks returns a task for each quantised convolution that the device runs together with what follows it.
func (p *planner) codedTasks(g *ir.Graph, own map[*ir.Node]*task) (tasks []*task) {
	provider, ok := p.dev.Driver().(joined.CodedProvider)
	if !ok {
		return nil
	}
	taken := map[*ir.Node]bool{}
	add := func(j codedJoin, posed bool) bool {
		if !posed || len(j.problem.Candidates()) == 0 {
			return false
		}
		for _, n := range j.nodes {
			taken[n] = true
		}
		tasks = append(tasks, j.task(own))
		return true
	}
	for _, pool := range fuse.CodedPools(g) {
		add(p.codedPool(provider, pool))
	}
	// Later sums come first, since a convolution gains more from its own than from an earlier one.
	for _, s := range slices.Backward(fuse.CodedSums(g)) {
		for _, next := range append(s.Successors, nil) {
			if !taken[next] && add(p.codedSum(provider, s, next)) {
				break
			}
		}
	}
	return tasks
}

// codedJoin is a problem of package joined, with the nodes that it computes.
type codedJoin struct {
	// nodes are a convolution, the node whose place the kernel takes, and perhaps a successor.
	nodes   []*ir.Node
	problem plan.Problem
	// more are the operands that follow the convolution's.
	more []ir.Operand
}

func (p *planner) codedPool(provider joined.CodedProvider, pool *ir.Node) (codedJoin, bool) {
	conv := pool.Args[0].Node
	posed, ok := p.quantizedConv(conv)
	window, _, err := joinplan.Pooling(pool.Op.(ir.MaxOfCodes).Config(conv.Shapes[0]))
	if !ok || err != nil {
		return codedJoin{}, false
	}
	key := joined.CodedPool{Conv: posed, Pool: *window}
	problem := plan.Problem{Name: "coded pool", Key: key, Candidates: func() []driver.Candidate { return provider.CodedPool(key) }}
	return codedJoin{nodes: []*ir.Node{conv, pool}, problem: problem}, true
}

// codedSum takes a successor, or nil.
func (p *planner) codedSum(provider joined.CodedProvider, s fuse.CodedSum, next *ir.Node) (codedJoin, bool) {
	j := codedJoin{nodes: []*ir.Node{s.Own.Codes.Node, s.Sum.Codes.Node}, more: []ir.Operand{
		{Name: "Other", Value: s.Other.Codes}, {Name: "OwnScale", Value: s.Own.Scale},
		{Name: "OtherScale", Value: s.Other.Scale}, {Name: "ZeroOther", Value: s.Other.Zero},
		{Name: "SumScale", Value: s.Sum.Scale}, {Name: "ZeroSum", Value: s.Sum.Zero},
	}}
	conv, ok := p.quantizedConv(s.Own.Codes.Node)
	if slices.ContainsFunc(j.more[1:], func(o ir.Operand) bool { return o.Value.Node != nil && o.Value.Varies() }) {
		conv.ConstantW = false
	}
	key := joined.CodedSum{
		Conv: conv, Other: s.Other.Codes.Shape().DType, Result: s.Sum.Codes.Shape().DType,
		ZeroOther: s.Other.Zero.Node != nil, ZeroSum: s.Sum.Zero.Node != nil, Relu: s.Relu,
	}
	if next != nil {
		second, posed := p.quantizedConv(next)
		key.Next, j.nodes, ok = &second, append(j.nodes, next), ok && posed
		for _, name := range []string{"W", "Bias", "Scale", "ZeroY"} {
			j.more = append(j.more, ir.Operand{Name: "Next" + name, Value: next.Arg(name)})
		}
		j.more = append(j.more, ir.Operand{Name: "Z", Value: next.Result(0)})
	}
	j.problem = plan.Problem{Name: "coded sum", Key: key, Candidates: func() []driver.Candidate { return provider.CodedSum(key) }}
	return j, ok
}

// quantizedConv returns the problem that a node poses.
func (p *planner) quantizedConv(n *ir.Node) (dnndriver.QuantizedConv, bool) {
	posed, _ := plan.Posed(p.dev, dnn.NewQuantizedConv, n.Op.(ir.QuantizedConv).Config(n))
	key, ok := posed.Key.(dnndriver.QuantizedConv)
	return key, ok
}

// task gives the problem its operands. A task lists only those that there are, and its results last.
func (j codedJoin) task(own map[*ir.Node]*task) *task {
	t, problem := &task{node: j.nodes[1]}, j.problem
	for _, n := range j.nodes {
		t.parts = append(t.parts, own[n])
	}
	all := []ir.Operand{{Name: "X"}, {Name: "W"}, {Name: "Y", Value: t.node.Result(0)}, {Name: "Bias"}, {Name: "Scale"}, {Name: "ZeroW"}, {Name: "ZeroX"}, {Name: "ZeroY"}}
	for i, o := range all {
		all[i].Value = cmp.Or(o.Value, j.nodes[0].Arg(o.Name))
	}
	all = append(all, j.more...)
	var places, written []int
	for place, o := range all {
		output := slices.Contains(j.nodes, o.Value.Node)
		if o.Value.Node != nil {
			all[place].Shape = o.Value.Shape()
		}
		if output {
			written = append(written, place)
		} else if o.Value.Node != nil {
			places = append(places, place)
		}
		problem.Operands = append(problem.Operands, plan.Operand{Name: o.Name, Shape: all[place].Shape, Output: output})
	}
	places, t.Key = append(places, written...), []any{problem.Key, problem.Operands}
	for _, place := range places {
		t.Operands = append(t.Operands, all[place])
	}
	t.Plan = func(ctx context.Context, dev *executor.Device, opts tuning.Options) (*ir.Kernel, error) {
		made, err := plan.New(ctx, dev, problem, opts)
		if err != nil {
			return nil, err
		}
		return ir.Placing(made, places, len(problem.Operands)), nil
	}
	return t
}
