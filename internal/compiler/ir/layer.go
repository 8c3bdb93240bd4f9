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

// Layer is a [joined.Layer]. Its arguments are the product's, the norm's vectors and the epilogue's operands.
// Only fusion makes it.
type Layer struct {
	// Product is a Dense, a QuantizedMatMul or a Conv, with no activation.
	Product Op
	// Norm is absent if its Epsilon is 0.
	Norm     joined.Norm
	Epilogue expr.Epilogue
	// Result may divide the rows among other axes than the product's does.
	Result executor.Shape
}

func (op Layer) operands() (args, results []string) {
	args, results = (&Node{Op: op.Product}).operandNames()
	args = append(args, names(when(op.Norm.Scale != 0, "NormScale"), when(op.Norm.Offset != 0, "NormOffset"))...)
	for i := range op.Epilogue.Operands {
		args = append(args, joinplan.OperandName(i))
	}
	return args, results
}

func (op Layer) Infer([]executor.Shape, Dims) ([]executor.Shape, error) { return one(op.Result, nil) }

// Config returns the config that a node is planned with.
func (op Layer) Config(n *Node, t Target) joinplan.LayerConfig {
	c := joinplan.LayerConfig{Epilogue: op.Epilogue, Constant: n.hasConstant("B", "W", "Bias", "Scale", "Zero", "Levels", "NormScale", "NormOffset")}
	if op.Norm.Epsilon != 0 {
		c.Norm = &op.Norm
	}
	switch product := op.Product.(type) {
	case Dense:
		c.Product = product.configFor(n, t)
	case QuantizedMatMul:
		c.Product = product.config(n.ArgShapes())
	case Conv:
		c.Product = product.ConfigFor(n, t)
	}
	return c
}

func (op Layer) Lower(n *Node, t Target) []Call {
	c := op.Config(n, t)
	all, _ := c.Operands() // Fusion has checked it.
	call, places := Call{Operands: n.Operands(), Key: []any{c.Product, op.Norm, op.Epilogue, c.Constant}}, []int{}
	for i, o := range call.Operands {
		place := slices.IndexFunc(all, func(planned plan.Operand) bool { return planned.Name == o.Name })
		call.Operands[i].Shape, places = all[place].Shape, append(places, place)
	}
	call.Plan = func(ctx context.Context, dev *executor.Device, opts tuning.Options) (*Kernel, error) {
		c.Tuning = opts
		made, err := joinplan.NewLayer(ctx, dev, c)
		if err != nil {
			return nil, err
		}
		return Placing(made, places, len(all)), nil
	}
	return []Call{call}
}

// Placing returns a kernel that puts a call's operands in their places among those of a plan, and leaves the rest absent.
func Placing(made *plan.Plan, places []int, all int) *Kernel {
	return &Kernel{Planned: made, Run: func(s *executor.Stream, given []*executor.Tensor) error {
		placed := slices.Grow(make([]*executor.Tensor, 0, 16), all)[:all]
		for i, place := range places {
			placed[place] = given[i]
		}
		return made.Run(s, placed)
	}}
}
