package joinplan

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// ResidualNorm poses the forward pass of a [joined.ResidualNorm].
func ResidualNorm(dev *executor.Device, c dnn.LayerNormConfig, b joined.Branches) (plan.Problem, error) {
	p, err := plan.Posed(dev, dnn.NewLayerNorm, c)
	if err != nil {
		return p, err
	}
	return withBranches(dev, p, b), nil
}

// ResidualNormGrad poses its backward pass.
func ResidualNormGrad(dev *executor.Device, c dnn.LayerNormConfig, b joined.Branches) (plan.Problem, error) {
	p, err := plan.Posed(dev, dnn.NewLayerNormGrad, c)
	if err != nil {
		return p, err
	}
	p.Operands = append(p.Operands, plan.In("Carried", c.X).If(b.Carried), plan.Out("DAdded", b.Added.Shape(c.X.Dims...)).If(b.Copied),
		plan.Out("DBias", b.Added.Shape(p.Key.(dnndriver.LayerNorm).Count)).If(b.Summed))
	return withBranches(dev, p, b), nil
}

func withBranches(dev *executor.Device, p plan.Problem, b joined.Branches) plan.Problem {
	types := map[string]executor.DType{"Residual": b.Added, "Y": b.Result, "DY": b.Result}
	for i, o := range p.Operands {
		if t, ok := types[o.Name]; ok && o.Shape.DType != 0 {
			p.Operands[i].Shape.DType = t
		}
	}
	whole := joined.ResidualNorm{LayerNorm: p.Key.(dnndriver.LayerNorm), Branches: b}
	return plan.Problem{Name: "residual norm", Key: whole, Operands: p.Operands, Candidates: portable(dev, whole, gpu.ResidualNorm)}
}

// LossAndGradient poses a [joined.LossAndGradient].
func LossAndGradient(dev *executor.Device, c dnn.CrossEntropyConfig) (plan.Problem, error) {
	p, err := plan.Posed(dev, dnn.NewCrossEntropy, c)
	if err != nil {
		return p, err
	}
	loss := p.Operands[slices.IndexFunc(p.Operands, func(o plan.Operand) bool { return o.Name == "Loss" })]
	operands := append(p.Operands, plan.In("DLoss", loss.Shape), plan.Out("DLogits", c.Logits, "Logits"))
	both := joined.LossAndGradient{CrossEntropy: p.Key.(dnndriver.CrossEntropy)}
	return plan.Problem{Name: "loss and gradient", Key: both, Operands: operands, Candidates: portable(dev, both, gpu.LossAndGradient)}, nil
}
