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
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// codedSumTasks returns a task for each fuse.CodedSum that the device has a kernel for.
func (p *planner) codedSumTasks(g *ir.Graph, own map[*ir.Node]*task) (tasks []*task) {
	provider, ok := p.dev.Driver().(joined.CodedSumProvider)
	if !ok {
		return nil
	}
	for _, s := range fuse.CodedSums(g) {
		conv, chain := s.Own.Codes.Node, s.Sum.Codes.Node
		posed, err := plan.Posed(p.dev, dnn.NewQuantizedConv, conv.Op.(ir.QuantizedConv).Config(conv.ArgShapes()))
		if err != nil {
			continue
		}
		key := joined.CodedSum{
			Conv: posed.Key.(dnndriver.QuantizedConv), Other: s.Other.Codes.Shape().DType, Result: s.Sum.Codes.Shape().DType,
			ZeroOther: s.Other.Zero.Node != nil, ZeroSum: s.Sum.Zero.Node != nil, Relu: s.Relu,
		}
		if len(provider.CodedSum(key)) == 0 {
			continue
		}
		problem := plan.Problem{Name: "coded sum", Key: key, Candidates: func() []driver.Candidate { return provider.CodedSum(key) }}
		t := &task{node: chain, parts: []*task{own[conv], own[chain]}}
		t.Call = codedSumCall(s, problem)
		tasks = append(tasks, t)
	}
	return tasks
}

// codedSumCall gives a problem its operands. A call lists only those that there are, and its result last.
func codedSumCall(s fuse.CodedSum, problem plan.Problem) ir.Call {
	const result = 2
	conv := s.Own.Codes.Node
	all := []ir.Operand{{Name: "X"}, {Name: "W"}, {Name: "Y"}, {Name: "Bias"}, {Name: "Scale"}, {Name: "ZeroW"}, {Name: "ZeroX"}, {Name: "ZeroY"}}
	for i := range all {
		all[i].Value = conv.Arg(all[i].Name)
	}
	all[result].Value = s.Sum.Codes
	all = append(all,
		ir.Operand{Name: "Other", Value: s.Other.Codes}, ir.Operand{Name: "OwnScale", Value: s.Own.Scale},
		ir.Operand{Name: "OtherScale", Value: s.Other.Scale}, ir.Operand{Name: "ZeroOther", Value: s.Other.Zero},
		ir.Operand{Name: "SumScale", Value: s.Sum.Scale}, ir.Operand{Name: "ZeroSum", Value: s.Sum.Zero})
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
