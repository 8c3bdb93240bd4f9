package miopen

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// widestGradWindow keeps the tile that MIOpen's gradient holds in shared memory well within it. MIOpen would refuse
// a larger one only when it ran.
const widestGradWindow = 32

var poolModes = map[dnndriver.PoolMode]poolMode{dnndriver.AveragePool: poolAverage, dnndriver.PaddedAveragePool: poolPaddedAverage}

func checkPool(p dnndriver.Pool) error {
	w, planes := p.Window, p.Batch*p.Channels
	return cmp.Or(checkLengths(planes*w.In.Count(), planes*w.Out.Count()), checkNotBF16(p.DType),
		declineIf(p.Mode == dnndriver.MaxPool, "MIOpen's maximum ignores NaN, and is never -Inf"),
		declineIf(p.Layout != dnndriver.NCHW, "MIOpen pools only NCHW without transposing it"),
		declineIf(w.Dilation.Count() > 1, "MIOpen's pooling has no dilation"),
		checkPadding(w), checkPoolEdges(w))
}

// checkPoolEdges declines the windows whose taps MIOpen would count wrongly.
func checkPoolEdges(w dnndriver.Window) error {
	for i, size := range w.Size {
		if w.PadBefore[i] >= size || (w.Out[i]-1)*w.Stride[i]+size > w.PadBefore[i]+w.In[i]+w.PadAfter[i] {
			return errs.Unsupported("MIOpen takes no window that lies wholly in the padding, or reaches past it")
		}
	}
	return nil
}

func (b *builder) pooling(p dnndriver.Pool) (desc pooling, x, y tensor) {
	w, first := p.Window, firstAxis(p.Window)
	desc = own(b, createPool, destroyPool)
	b.do(func() error {
		return setPool(desc, poolModes[p.Mode], int32(len(w.In)-first), ints(w.Size[first:]), ints(w.PadBefore[first:]), ints(w.Stride[first:]))
	})
	return desc, b.tensor(p.DType, p.Layout, p.Batch, p.Channels, w.In[first:]...), b.tensor(p.DType, p.Layout, p.Batch, p.Channels, w.Out[first:]...)
}

// Pool returns MIOpen's candidate for pooling.
func (l *Library) Pool(p dnndriver.Pool) []driver.Candidate {
	return l.offer(checkPool(p), func(b *builder) {
		desc, x, y := b.pooling(p)
		b.call(func(h handle, call *driver.Call) error {
			return poolForward(h, desc, one, x, call.Operands[0], zero, y, call.Operands[1], false, 0, 0)
		})
	})
}

// PoolGrad returns MIOpen's candidate for the gradient of pooling.
func (l *Library) PoolGrad(p dnndriver.PoolGrad) []driver.Candidate {
	wide := declineIf(slices.Max(p.Pool.Window.Size[:]) > widestGradWindow, "the window may not fit MIOpen's shared memory")
	return l.offer(cmp.Or(checkPool(p.Pool), wide), func(b *builder) {
		desc, x, y := b.pooling(p.Pool)
		b.call(func(h handle, call *driver.Call) error {
			// An average's gradient reads neither Y nor X, so their gradients stand in for them.
			dy, dx := call.Operands[0], call.Operands[2]
			return poolBackward(h, desc, one, y, dy, y, dy, x, dx, zero, x, dx, 0)
		})
	})
}
