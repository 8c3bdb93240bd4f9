package miopen

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// function is an activation in MIOpen's terms.
type function struct {
	mode        activationMode
	alpha, beta float64
}

var functions = map[dnndriver.Activation]function{
	// MIOpen's own Relu either multiplies by a mask, which makes NaN of -Inf, or drops NaN.
	// Elu does neither, and an alpha of -0 takes negative numbers to +0.
	dnndriver.Relu:    {mode: modeElu, alpha: math.Copysign(0, -1)},
	dnndriver.Relu6:   {mode: modeClippedRelu, alpha: 6},
	dnndriver.Sigmoid: {mode: modeLogistic},
	dnndriver.Tanh:    {mode: modeTanh, alpha: 1, beta: 1},
}

// Activate returns MIOpen's candidate for an activation or its gradient.
func (l *Library) Activate(p dnndriver.Activate) []driver.Candidate {
	smooth := p.Activation == dnndriver.Sigmoid || p.Activation == dnndriver.Tanh
	reason := cmp.Or(checkLengths(p.Count), checkNotBF16(p.DType),
		declineIf(smooth && p.DType == executor.F16, "MIOpen computes an f16 activation in f16"),
		declineIf(!smooth && p.Backward, "MIOpen's gradient lets NaN through where the activation is flat"),
		declineIf(p.Activation == dnndriver.Relu6, "MIOpen's clipped Relu turns NaN into a number"))
	if reason == nil {
		reason = checkWholeGroups(p.Count)
	}
	return l.offer(reason, func(b *builder) {
		fn, desc := functions[p.Activation], own(b, createActivation, destroyActivation)
		b.do(func() error { return setActivation(desc, fn.mode, fn.alpha, fn.beta, 0) })
		x := b.tensor(p.DType, dnndriver.NCHW, 1, 1, 1, p.Count)
		b.call(func(h handle, call *driver.Call) error {
			o := call.Operands
			if p.Backward {
				// These gradients do not depend on X, so Y stands in for it.
				return activationBackward(h, desc, one, x, o[1], x, o[0], x, o[1], zero, x, o[2])
			}
			return activationForward(h, desc, one, x, o[0], zero, x, o[1])
		})
	})
}
