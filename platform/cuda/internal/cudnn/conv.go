package cudnn

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

func quotas(p dnndriver.Conv) []quota {
	if p.Bias && !p.Residual {
		// An engine that is compiled for the padded form would really read Y, and 0 * NaN is NaN.
		return []quota{{padded, 10, 0}, {direct, 2, 4}}
	}
	return []quota{{direct, 10, 4}}
}

// Conv returns the likeliest engines for a convolution, or else one candidate that says why there is none.
func (l *Library) Conv(p dnndriver.Conv) []driver.Candidate {
	if err := check(p); err != nil {
		return declined(err)
	}
	var recipes []recipe
	for _, q := range quotas(p) {
		recipes = append(recipes, recipe{
			quota:      q,
			spell:      func(n *network) { newGraph(n, p, q.form) },
			faithful:   func(e engine) bool { return e.faithful(p) },
			mayDropNaN: p.Activation != dnndriver.Identity,
		})
	}
	return l.offer(p, recipes...)
}

func check(p dnndriver.Conv) error {
	w := p.Window
	input, output := p.Batch*p.InChannels*w.In.Count(), p.Batch*p.OutChannels*w.Out.Count()
	switch {
	case input == 0:
		return errs.Unsupported("cuDNN takes no empty input")
	case max(input, output, p.OutChannels*p.InChannels/p.Groups*w.Size.Count()) > math.MaxInt32:
		return errs.Unsupported("not all of cuDNN's engines index past 2^31 elements")
	}
	return nil
}
