package ir

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// Posed is an operation that only fusion makes, for a problem that no library has.
type Posed interface {
	Op
	// Problem has operands with the node's names. Only its candidates need the device.
	Problem(*Node, Target, *executor.Device) (plan.Problem, error)
}

func lowerPosed(n *Node, t Target) []Call {
	p, _ := n.Op.(Posed).Problem(n, t, nil) // Fusion has checked it.
	call, places := Call{Operands: n.Operands(), Key: []any{n.Op, n.ArgShapes()}}, []int{}
	for i, o := range call.Operands {
		place := slices.IndexFunc(p.Operands, func(planned plan.Operand) bool { return planned.Name == o.Name })
		call.Operands[i].Shape, places = p.Operands[place].Shape, append(places, place)
	}
	call.Plan = func(ctx context.Context, dev *executor.Device, opts tuning.Options) (*Kernel, error) {
		p, _ := n.Op.(Posed).Problem(n, t, dev)
		made, err := plan.New(ctx, dev, p, opts)
		if err != nil {
			return nil, err
		}
		k := Placing(made, places, len(p.Operands))
		k.InPlace = func(out, in int) bool { return made.InPlace(places[out], places[in]) }
		return k, nil
	}
	return []Call{call}
}

func operandsOf(e expr.Epilogue) (names []string) {
	for i := range e.Operands {
		names = append(names, joinplan.OperandName(i))
	}
	return names
}

// Excite is a [joined.Excite]. Its arguments are the images or their source's, the layers', and the epilogue's operands.
type Excite struct {
	joined.Excite
	// From has no Product unless a convolution makes the images.
	From   Layer
	Result executor.Shape
}

func (op Excite) operands() (args, results []string) {
	if args = names("X"); op.From.Product != nil {
		args, _ = op.From.operands()
	}
	layers := names("ReduceW", when(op.Reduce.Bias, "ReduceBias"), "ExpandW", when(op.Expand.Bias, "ExpandBias"))
	return slices.Concat(args, layers, operandsOf(op.Epilogue)), names("Y")
}

func (op Excite) Infer([]executor.Shape, Dims) ([]executor.Shape, error) { return one(op.Result, nil) }

// Problem implements [Posed].
func (op Excite) Problem(n *Node, t Target, dev *executor.Device) (plan.Problem, error) {
	return joinplan.ExciteConfig{Excite: op.Excite, From: op.From.Config(n, t)}.Problem(dev)
}

func (Excite) Lower(n *Node, t Target) []Call { return lowerPosed(n, t) }

// JoinedGroupNorm is a [joined.GroupNorm]. Its arguments are the norm's and then the epilogue's operands.
type JoinedGroupNorm struct {
	joinplan.GroupNormConfig
	Result executor.Shape
}

func (op JoinedGroupNorm) operands() (args, results []string) {
	return append(names("X", when(op.Scale, "Scale"), when(op.Offset, "Offset")), operandsOf(op.Epilogue)...), names("Y")
}

func (op JoinedGroupNorm) Infer([]executor.Shape, Dims) ([]executor.Shape, error) {
	return one(op.Result, nil)
}

// Problem implements [Posed].
func (op JoinedGroupNorm) Problem(_ *Node, _ Target, dev *executor.Device) (plan.Problem, error) {
	return op.GroupNormConfig.Problem(dev)
}

func (JoinedGroupNorm) Lower(n *Node, t Target) []Call { return lowerPosed(n, t) }
