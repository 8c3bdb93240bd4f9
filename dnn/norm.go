package dnn

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// NormGradArgs holds the operands of the backward pass of layer, RMS, group or instance normalisation.
type NormGradArgs struct {
	// DY is the gradient at Y. Mean and InvStdDev are what the forward pass wrote under Statistics.
	DY, X, Scale, Mean, InvStdDev *executor.Tensor
	// DScale and DOffset are given if the config has Scale and Offset.
	DX, DScale, DOffset *executor.Tensor
}

// NormGrad is the planned backward pass of layer, RMS, group or instance normalisation.
type NormGrad struct{ planned }

// Backward enqueues the backward pass.
func (p *NormGrad) Backward(s *executor.Stream, a NormGradArgs) error {
	return plan.OrZero(p).run(s, a.DY, a.X, a.Scale, a.Mean, a.InvStdDev, a.DX, a.DScale, a.DOffset)
}

// Close releases the plan, once the work that uses it has finished.
func (p *NormGrad) Close() error { return plan.OrZero(p).plan.Close() }

// checkNorm fills in the defaults.
func checkNorm(n dnndriver.Norm) (dnndriver.Norm, error) {
	n.Parameters, n.Epsilon = cmp.Or(n.Parameters, n.DType), cmp.Or(n.Epsilon, 1e-5)
	n.Statistics = n.Statistics || n.Backward
	if n.Parameters != n.DType && n.Parameters != executor.F32 {
		return n, errs.Unsupported("parameters are %v: want f32 or the input's type, %v", n.Parameters, n.DType)
	}
	return n, checkMagnitude("epsilon", n.Epsilon)
}

// NormShapes are the shapes of a normalisation's smaller operands.
type NormShapes struct {
	// Parameters is the shape of Scale, Offset and their gradients, and Statistics that of Mean and InvStdDev.
	Parameters, Statistics executor.Shape
}

// operands lists a normalisation's operands. centred says whether it has a mean.
func (s NormShapes) operands(n dnndriver.Norm, x executor.Shape, centred bool) []plan.Operand {
	in, out := plan.In, plan.Out
	if n.Backward {
		return []plan.Operand{
			in("DY", x), in("X", x), in("Scale", s.Parameters).If(n.Scale),
			in("Mean", s.Statistics).If(centred), in("InvStdDev", s.Statistics),
			out("DX", x), out("DScale", s.Parameters).If(n.Scale), out("DOffset", s.Parameters).If(n.Offset),
		}
	}
	return []plan.Operand{
		in("X", x), in("Scale", s.Parameters).If(n.Scale), in("Offset", s.Parameters).If(n.Offset), out("Y", x, "X", "Residual"),
		out("Mean", s.Statistics).If(n.Statistics && centred), out("InvStdDev", s.Statistics).If(n.Statistics),
	}
}
