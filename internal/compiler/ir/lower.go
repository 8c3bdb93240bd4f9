package ir

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// Target is what lowering knows of a program and its device.
type Target struct {
	AllowTF32 bool
	// FreezeWeights lets a product keep its own copy of constant weights.
	FreezeWeights bool
}

// Call is one plan's share of a node.
type Call struct {
	// Operands are what it reads, and then what it writes.
	Operands []Operand
	// Key has the same contents for calls that can share a kernel.
	Key  any
	Plan func(context.Context, *executor.Device, tuning.Options) (*Kernel, error)
}

// Operand is a value's memory, seen with the shape that a plan expects.
type Operand struct {
	Name  string
	Value Value
	Shape executor.Shape
	// Unread says that only its shape matters.
	Unread bool
	// Within, if it is set, is another value whose memory holds it, from Offset bytes on.
	Within Value
	Offset int
}

// Memory returns the value whose memory holds the operand.
func (o Operand) Memory() Value { return cmp.Or(o.Within, o.Value.Storage()) }

// Overlaps reports whether two operands share any memory. An empty one counts as a byte.
func (o Operand) Overlaps(other Operand) bool {
	end := func(o Operand) int { return o.Offset + max(o.Value.Shape().Size(), 1) }
	return o.Memory() == other.Memory() && o.Offset < end(other) && other.Offset < end(o)
}

// Planned is what every library's plans have.
type Planned interface {
	Report() tuning.Report
	Close() error
}

// Kernel is a plan that takes a call's operands. It must not refer to the graph, which would keep the weights alive.
type Kernel struct {
	Planned
	Run func(*executor.Stream, []*executor.Tensor) error
	// InPlace, if it is set, reports whether operand out may be the very memory of operand in.
	InPlace func(out, in int) bool

	reported sync.Once
	report   tuning.Report
}

// Report is the plan's, which all callers share: each step asks for it several times.
func (k *Kernel) Report() tuning.Report {
	k.reported.Do(func() { k.report = k.Planned.Report() })
	return k.report
}

// Lower returns the calls that compute a node.
func (n *Node) Lower(t Target) ([]Call, error) {
	if op, ok := n.Op.(interface{ Lower(*Node, Target) []Call }); ok {
		return op.Lower(n, t), nil
	}
	if len(n.Args) == 0 && !Is[Generated](n) || n.Traits().View {
		return nil, nil
	}
	e, ok := PrimitiveOf(n.Op, n.ArgShapes(), n.Shapes)
	if !ok {
		return nil, errs.Unsupported("%v has no lowering", n)
	}
	operands := n.Operands()
	for i, shape := range slices.Concat(e.Shapes()) {
		operands[i].Shape = shape
	}
	return []Call{primitiveCall(e, operands)}, nil
}

// Operands lists a node's arguments and then its results.
func (n *Node) Operands() (operands []Operand) {
	args, results := n.operandNames()
	operands = make([]Operand, 0, len(n.Args)+len(n.Shapes))
	for i, arg := range n.Args {
		operands = append(operands, Operand{Name: nameAt(args, i), Value: arg, Shape: arg.Shape()})
	}
	for i, shape := range n.Shapes {
		operands = append(operands, Operand{Name: nameAt(results, i), Value: n.Result(i), Shape: shape})
	}
	return operands
}

func primitiveCall(e expr.Primitive, operands []Operand) Call {
	plan := func(ctx context.Context, dev *executor.Device, opts tuning.Options) (*Kernel, error) {
		made, err := ops.New(ctx, dev, planName(e), e, opts)
		if err != nil {
			return nil, err
		}
		run := func(s *executor.Stream, tensors []*executor.Tensor) error { return made.Run(s, tensors) }
		return &Kernel{Planned: made, Run: run, InPlace: made.InPlace}, nil
	}
	if program, ok := e.(*expr.Program); ok {
		for i := range program.Inputs {
			operands[i].Unread = program.Ignores(i)
		}
	}
	return Call{Operands: operands, Key: e, Plan: plan}
}

// BundleCall returns the call of a bundle, or of its one program if that writes each result through one view.
func BundleCall(b expr.Bundle, operands []Operand) Call {
	if len(b.Parts) != 1 || len(b.Parts[0].Program.Outputs) != len(b.Outputs) {
		return primitiveCall(b, operands)
	}
	return primitiveCall(&b.Parts[0].Program, Permuted(operands, b.Parts[0].Operands))
}

// planName begins a plan's errors, and its key among the tuning results.
func planName(e expr.Primitive) string {
	switch e := e.(type) {
	case expr.Scan:
		return "scan"
	case expr.TopK:
		return "top-k"
	case expr.Scatter:
		return "scatter"
	case expr.Suppress:
		return "suppress"
	case *expr.Program:
		if e.Reduced != nil {
			return "reduction"
		}
	}
	return "elementwise"
}

// library makes the one call of a node that a library computes. It sets the config's Tuning, and gives each operand to
// the field of run's arguments that has its name.
func library[Config, Args any, P Planned](n *Node, config Config,
	newPlan func(context.Context, *executor.Device, Config) (P, error), run func(P, *executor.Stream, Args) error,
) []Call {
	call, key := Call{Operands: n.Operands()}, []any{reflect.TypeOf(newPlan).String(), config}
	for _, o := range call.Operands {
		key = append(key, o.Name)
	}
	call.Key = key
	call.Plan = func(ctx context.Context, dev *executor.Device, opts tuning.Options) (*Kernel, error) {
		var fields [][]int
		for i, o := range call.Operands {
			field, ok := reflect.TypeFor[Args]().FieldByName(o.Name)
			if !ok {
				return nil, errs.Invalid("%v has no place for operand %d, %q", reflect.TypeFor[Args](), i+1, o.Name)
			}
			fields = append(fields, field.Index)
		}
		reflect.ValueOf(&config).Elem().FieldByName("Tuning").Set(reflect.ValueOf(opts))
		made, err := newPlan(ctx, dev, config)
		if err != nil {
			return nil, err
		}
		k := &Kernel{Planned: made, Run: func(s *executor.Stream, tensors []*executor.Tensor) error {
			var args Args
			for i, t := range tensors {
				reflect.ValueOf(&args).Elem().FieldByIndex(fields[i]).Set(reflect.ValueOf(t))
			}
			return run(made, s, args)
		}}
		if n.Traits().InPlace {
			k.InPlace = func(_, _ int) bool { return true }
		}
		return k, nil
	}
	return []Call{call}
}

// posed makes the one call of a node whose operands have the names of a problem's. key tells the problems apart.
func posed(n *Node, key any, pose func(*executor.Device) (plan.Problem, error)) []Call {
	call := Call{Operands: n.Operands(), Key: key}
	call.Plan = func(ctx context.Context, dev *executor.Device, opts tuning.Options) (*Kernel, error) {
		problem, err := pose(dev)
		if err != nil {
			return nil, err
		}
		made, err := plan.New(ctx, dev, problem, opts)
		if err != nil {
			return nil, err
		}
		var places []int
		for _, o := range call.Operands {
			places = append(places, slices.IndexFunc(problem.Operands, func(p plan.Operand) bool { return p.Name == o.Name }))
		}
		k := Placing(made, places, len(problem.Operands))
		k.InPlace = func(out, in int) bool { return made.InPlace(places[out], places[in]) }
		return k, nil
	}
	return []Call{call}
}

// reshaped gives some operands of a library's call the shapes that it expects.
func reshaped(calls []Call, shapes map[string]executor.Shape) []Call {
	for i, o := range calls[0].Operands {
		if shape, ok := shapes[o.Name]; ok {
			calls[0].Operands[i].Shape = shape
		}
	}
	return calls
}

// hasConstant reports whether those of the named arguments that a node has are ready before it first runs.
func (n *Node) hasConstant(names ...string) bool {
	args, _ := n.operandNames()
	for i, arg := range n.Args {
		if arg.Varies() && slices.Contains(names, nameAt(args, i)) {
			return false
		}
	}
	return n.Varies
}
