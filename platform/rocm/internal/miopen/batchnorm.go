package miopen

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/tune/ops"
)

// The operands of inference and of the forward pass.
const (
	normX = iota
	normScale
	normOffset
	normMean
	normVariance
	normY
	_ // the residual
	normRunningMean
	normRunningVariance
)

// BatchNorm returns MIOpen's candidate for a pass.
func (l *Library) BatchNorm(p dnndriver.BatchNorm) []driver.Candidate {
	if err := checkNorm(p); err != nil {
		return gpuhost.Declined(name, err)
	}
	var c driver.Candidate
	switch {
	case p.Mode == dnndriver.BatchNormForward:
		c = l.candidate(name, func(b *builder) { b.train(p) })
	case p.Mode == dnndriver.BatchNormBackward:
		c = l.candidate(name, func(b *builder) { b.normGrad(p) })
	case p.Activation == dnndriver.Identity:
		c = l.candidate(name, func(b *builder) { b.infer(p) })
	default:
		if err := checkWholeGroups(p.Channels.Inner); err != nil {
			return gpuhost.Declined(name, err)
		}
		c = l.fusedNorm(p)
	}
	// These are not worth timing. With the channels last, adjacent threads of MIOpen's would read far apart,
	// and the forward pass goes over the tensor at least twice more than the portable kernel.
	c.Fallback = p.Channels.Inner == 1 || p.Mode == dnndriver.BatchNormForward
	return []driver.Candidate{c}
}

func checkNorm(p dnndriver.BatchNorm) error {
	return cmp.Or(checkLengths(count(p.Channels)), checkNotBF16(p.DType),
		declineIf(p.Residual, "MIOpen's batch normalisation adds no residual"),
		declineIf(p.Mode == dnndriver.BatchNormForward && p.DType != executor.F32,
			"MIOpen's variance cancels unless the input is shifted, which only f32 has the precision for"),
		declineIf(p.Mode == dnndriver.BatchNormBackward && p.Activation != dnndriver.Identity,
			"MIOpen's gradient of an activation lets NaN through where it is flat"))
}

func (b *builder) normTensors(p dnndriver.BatchNorm) (x, vector tensor) {
	return b.around(p.DType, p.Channels), b.vector(executor.F32, p.Channels.Count)
}

func (b *builder) infer(p dnndriver.BatchNorm) {
	x, vector := b.normTensors(p)
	b.call(func(h handle, call *driver.Call) error {
		o := call.Operands
		return normInference(h, perChannel, one, zero, x, o[normX], x, o[normY],
			vector, o[normScale], o[normOffset], o[normMean], o[normVariance], p.Epsilon)
	})
}

// train has MIOpen normalise X less the first value of each channel. Its variance is the mean square less the squared
// mean, which has no digits left if the mean is large.
//
// The batch's statistics are read as running ones that keep nothing of their past. What MIOpen saves is the inverse
// deviation, in which epsilon would swamp a small variance.
func (b *builder) train(p dnndriver.BatchNorm) {
	c := p.Channels
	x, vector := b.normTensors(p)
	shape := p.DType.Shape(c.Outer, c.Count, c.Inner)
	shifted, mean, unbiased := b.scratch(shape.Size()), b.scratch(4*c.Count), b.scratch(4*c.Count)

	k := newKernel(shape.Dims...)
	value := k.load(operand(normX), k.Broadcast(shape))
	k.store(shifted, k.Apply(expr.Sub, value, k.load(operand(normX), expr.View{Shape: shape, Strides: []int{0, c.Inner, 0}})))
	b.launch(k)
	for _, running := range []place{mean, unbiased} {
		b.fill(running, c.Count, func(*driver.Call) float32 { return 0 }) // It is multiplied by 0, and could be NaN.
	}
	b.call(func(h handle, call *driver.Call) error {
		o := call.Operands
		return normForward(h, perChannel, one, zero, x, shifted(call), x, o[normY],
			vector, o[normScale], o[normOffset], 1, mean(call), unbiased(call), p.Epsilon, 0, 0)
	})
	b.storeStatistics(p, mean, unbiased)

	if p.Activation != dnndriver.Identity {
		k := newKernel(shape.Dims...)
		k.store(operand(normY), ops.Activate(k.Program, p.Activation, k.load(operand(normY), k.Broadcast(shape))))
		b.launch(k)
	}
}

// storeStatistics undoes the shift of the mean and Bessel's correction of the variance, and updates the running pair.
func (b *builder) storeStatistics(p dnndriver.BatchNorm, shiftedMean, unbiased place) {
	c := p.Channels
	k := newKernel(c.Count)
	vector, n := k.Broadcast(executor.F32.Shape(c.Count)), float64(c.Outer*c.Inner)
	pivot := k.load(operand(normX), expr.View{Shape: executor.F32.Shape(count(c)), Strides: []int{c.Inner}})
	mean := k.Apply(expr.Add, k.load(shiftedMean, vector), pivot)
	variance := k.Apply(expr.Mul, k.load(unbiased, vector), k.Const(executor.F32, (n-1)/n))
	k.store(operand(normMean), mean)
	k.store(operand(normVariance), variance)
	if p.Running {
		at := b.scratch(4)
		b.fill(at, 1, func(call *driver.Call) float32 { return float32(call.Scalars[0]) })
		momentum := k.load(at, k.Broadcast(executor.F32.Shape(1)))
		share := k.Apply(expr.Sub, k.Const(executor.F32, 1), momentum)
		blend := func(running place, batch expr.Ref) {
			k.store(running, k.Apply(expr.Add, k.Apply(expr.Mul, momentum, k.load(running, vector)), k.Apply(expr.Mul, share, batch)))
		}
		blend(operand(normRunningMean), mean)
		blend(operand(normRunningVariance), variance)
	}
	b.launch(k)
}

func (b *builder) normGrad(p dnndriver.BatchNorm) {
	const dy, input, scale, mean, variance, dx, dScale, dOffset = 0, 1, 2, 4, 5, 7, 8, 9
	x, vector := b.normTensors(p)
	inverse, k := b.scratch(4*p.Channels.Count), newKernel(p.Channels.Count)
	v := k.load(operand(variance), k.Broadcast(executor.F32.Shape(k.Dims...)))
	k.store(inverse, k.Apply(expr.Rsqrt, k.Apply(expr.Add, v, k.Const(executor.F32, p.Epsilon))))
	b.launch(k)
	b.call(func(h handle, call *driver.Call) error {
		o := call.Operands
		return normBackward(h, perChannel, one, zero, one, zero, x, o[input], x, o[dy], x, o[dx],
			vector, o[scale], o[dScale], o[dOffset], p.Epsilon, o[mean], inverse(call))
	})
}
