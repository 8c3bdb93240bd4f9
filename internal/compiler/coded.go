package compiler

import (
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

// codedTasks returns a task for each quantised convolution that the device runs together with the sum or the pooling after it.
func (p *planner) codedTasks(g *ir.Graph, own map[*ir.Node]*task) (tasks []*task) {
	provider, ok := p.dev.Driver().(joined.CodedProvider)
	if !ok {
		return nil
	}
	add := func(conv, last *ir.Node, problem plan.Problem, more ...ir.Operand) {
		if len(problem.Candidates()) > 0 {
			tasks = append(tasks, &task{Call: codedCall(conv, last, problem, more), node: last, parts: []*task{own[conv], own[last]}})
		}
	}
	for _, s := range fuse.CodedSums(g) {
		key := joined.CodedSum{
			Other: s.Other.Codes.Shape().DType, Result: s.Sum.Codes.Shape().DType,
			ZeroOther: s.Other.Zero.Node != nil, ZeroSum: s.Sum.Zero.Node != nil, Relu: s.Relu,
		}
		if key.Conv, ok = p.quantizedConv(s.Own.Codes.Node); !ok {
			continue
		}
		problem := plan.Problem{Name: "coded sum", Key: key, Candidates: func() []driver.Candidate { return provider.CodedSum(key) }}
		add(s.Own.Codes.Node, s.Sum.Codes.Node, problem,
			ir.Operand{Name: "Other", Value: s.Other.Codes}, ir.Operand{Name: "OwnScale", Value: s.Own.Scale},
			ir.Operand{Name: "OtherScale", Value: s.Other.Scale}, ir.Operand{Name: "ZeroOther", Value: s.Other.Zero},
			ir.Operand{Name: "SumScale", Value: s.Sum.Scale}, ir.Operand{Name: "ZeroSum", Value: s.Sum.Zero})
	}
	for _, pool := range fuse.CodedPools(g) {
		conv := pool.Args[0].Node
		posed, ok := p.quantizedConv(conv)
		window, _, err := joinplan.Pooling(pool.Op.(ir.MaxOfCodes).Config(conv.Shapes[0]))
		if ok && err == nil {
			key := joined.CodedPool{Conv: posed, Pool: *window}
			add(conv, pool, plan.Problem{Name: "coded pool", Key: key, Candidates: func() []driver.Candidate { return provider.CodedPool(key) }})
		}
	}
	return tasks
}

// quantizedConv returns the problem that a node poses.
func (p *planner) quantizedConv(n *ir.Node) (dnndriver.QuantizedConv, bool) {
	posed, _ := plan.Posed(p.dev, dnn.NewQuantizedConv, n.Op.(ir.QuantizedConv).Config(n.ArgShapes()))
	key, ok := posed.Key.(dnndriver.QuantizedConv)
	return key, ok
}

// codedCall gives a problem the operands of a convolution, with the result of the last node, and then some more.
// A call lists only those that there are, and its result last.
func codedCall(conv, last *ir.Node, problem plan.Problem, more []ir.Operand) ir.Call {
	const result = 2
	all := []ir.Operand{{Name: "X"}, {Name: "W"}, {Name: "Y"}, {Name: "Bias"}, {Name: "Scale"}, {Name: "ZeroW"}, {Name: "ZeroX"}, {Name: "ZeroY"}}
	for i := range all {
		all[i].Value = conv.Arg(all[i].Name)
	}
	all[result].Value = last.Result(0)
	all = append(all, more...)
	var places []int
	for place, o := range all {
		if o.Value.Node != nil {
			all[place].Shape = o.Value.Shape()
		}
		if o.Value.Node != nil && place != result {
			places = append(places, place)
		}
		problem.Operands = append(problem.Operands, plan.Operand{Name: o.Name, Shape: all[place].Shape, Output: place == result})
	}
	places = slices.Concat(places, []int{result})
	call := ir.Call{Key: []any{problem.Key, problem.Operands}}
	for _, place := range places {
		call.Operands = append(call.Operands, all[place])
	}
	call.Plan = func(ctx context.Context, dev *executor.Device, opts tuning.Options) (*ir.Kernel, error) {
		made, err := plan.New(ctx, dev, problem, opts)
		if err != nil {
			return nil, err
		}
		return ir.Placing(made, places, len(problem.Operands)), nil
	}
	return call
}
