package cudnn

import (
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// pass is one of cuDNN's three convolution operations, which name the same attributes differently.
type pass struct {
	kind                       descriptorType
	alpha, beta, conv, x, w, y attribute
}

var (
	forwardPass = pass{kindConvOp, attrConvOpAlpha, attrConvOpBeta, attrConvOpConv, attrConvOpX, attrConvOpW, attrConvOpY}
	dataPass    = pass{kindDataGradOp, attrDataGradAlpha, attrDataGradBeta, attrDataGradConv, attrDataGradDX, attrDataGradW, attrDataGradDY}
	filterPass  = pass{
		kindFilterGradOp, attrFilterGradAlpha, attrFilterGradBeta, attrFilterGradConv, attrFilterGradX, attrFilterGradDW, attrFilterGradDY,
	}
)

// ConvGrad returns the likeliest engines for a convolution's gradient, or else one candidate that says why there is none.
func (l *Library) ConvGrad(p dnndriver.ConvGrad) []driver.Candidate {
	const dy, other, result = 0, 1, 2 // the operands
	if err := check(p.Conv); err != nil {
		return declined(err)
	}
	op, x, w := dataPass, result, other
	if p.Mode == dnndriver.ConvFilterGrad {
		op, x, w = filterPass, other, result
		if p.Conv.DType != executor.F32 && p.Conv.Groups > 1 && p.Conv.Groups == p.Conv.InChannels {
			return declined(errs.Unsupported("cuDNN adds up a depthwise filter gradient in the half type"))
		}
	}
	// Engines without tensor cores take uneven padding for a filter gradient, and then get it wrong.
	tensorCoresOnly := p.Mode == dnndriver.ConvFilterGrad && p.Conv.Window.PadBefore != p.Conv.Window.PadAfter
	return l.offer(p, recipe{
		// The heuristics rank the ways to split a gradient's sums less surely than they rank forward engines.
		quota: quota{direct, 12, 2},
		spell: func(n *network) {
			g := &graph{network: n, problem: p.Conv}
			g.convolve(op, x, w, g.output(dy))
		},
		faithful: func(e engine) bool {
			return e.faithful(p.Conv) && (!tensorCoresOnly || slices.Contains(e.numerics, noteTensorCore))
		},
	})
}
