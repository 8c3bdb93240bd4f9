package ir

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// ResidualNorm is a [LayerNorm] with the casts of its residual and of its result. Only fusion makes it.
type ResidualNorm struct {
	Norm     LayerNorm
	Branches joined.Branches
}

func (op ResidualNorm) operands() (args, results []string) { return op.Norm.operands() }

func (op ResidualNorm) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	results, err := op.Norm.Infer(op.uncast(args), dims)
	if err == nil {
		results[0].DType = op.Branches.Result
	}
	return results, err
}

// uncast returns the shapes that the plain normalisation would read.
func (op ResidualNorm) uncast(args []executor.Shape) []executor.Shape {
	if !op.Norm.Residual {
		return args
	}
	return append([]executor.Shape{args[0], args[0]}, args[2:]...)
}

func (op ResidualNorm) Lower(n *Node, _ Target) []Call {
	c := op.Norm.Config(op.uncast(n.ArgShapes()))
	return posed(n, []any{op, c}, func(dev *executor.Device) (plan.Problem, error) { return joinplan.ResidualNorm(dev, c, op.Branches) })
}

// ResidualNormGrad is a [LayerNormGrad] with what its neighbours do to the same rows. Only fusion makes it.
type ResidualNormGrad struct {
	Grad     LayerNormGrad
	Branches joined.Branches
}

func (op ResidualNormGrad) operands() (args, results []string) {
	c, b := op.Grad.Forward, op.Branches
	args, _ = op.Grad.operands()
	return append(args, "Carried"), names("DX", when(c.Scale, "DScale"), when(c.Offset, "DOffset"), when(b.Copied, "DAdded"), "DBias")
}

func (op ResidualNormGrad) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	x, b := args[1], op.Branches
	results, err := op.Grad.Infer([]executor.Shape{x, x}, dims)
	if b.Copied {
		results = append(results, b.Added.Shape(x.Dims...))
	}
	if b.Summed {
		results = append(results, b.Added.Shape(x.Dims[x.Rank()-1]))
	}
	return results, err
}

func (op ResidualNormGrad) Lower(n *Node, _ Target) []Call {
	op.Grad.Forward.X = n.Shapes[0]
	return posed(n, op, func(dev *executor.Device) (plan.Problem, error) {
		return joinplan.ResidualNormGrad(dev, op.Grad.Forward, op.Branches)
	})
}
