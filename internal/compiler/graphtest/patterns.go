package graphtest

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// makers each add a pattern, and return an image.
func (r *grower) makers() map[string]func() value {
	return map[string]func() value{
		"cbna": func() value {
			return r.maybe(r.activate, r.maybe(r.residual, r.inference(r.conv(pick(r, true, false)))))
		},
		"convadd":        func() value { return r.maybe(r.activate, r.residual(r.conv(pick(r, true, false)))) },
		"cba":            func() value { return r.activate(r.conv(true)) },
		"convact":        func() value { return r.Relu(r.conv(false)) },
		"convbias":       func() value { return r.channelBias(r.conv(false)) },
		"bnadd":          func() value { return r.maybe(r.activate, r.residual(r.inference(r.image()))) },
		"bnadd-training": r.residualBlocks,
		"bna":            r.normAndGradient,
		"attention":      r.attention,
		"addnorm":        r.addNorm,
		"layernorm":      func() value { return r.layerNorm(r.image()) },
		"softmax":        func() value { return r.softmax(r.image(), pick(r, -1, 1, 0)) },
		"matmul":         r.dense,
		"gelu":           func() value { return r.gelu(r.image()) },
		"addrelu":        func() value { return r.Relu(r.addSmall(r.image())) },
		"addnrelugrad":   func() value { return r.ReluGrad(pick(r, r.sum, r.addSmall)(r.image()), r.image()) },
		"fma":            func() value { return r.addSmall(r.share(r.Mul(r.image(), r.image()))) },
		"reduction":      r.reduction,
		"quantized":      r.quantized,
		"chain":          r.chain,
	}
}

func (r *grower) channels() int {
	if r.layout == graph.NCHW {
		return r.dims[1]
	}
	return r.dims[2]
}

func (r *grower) vector() value { return r.Cast(r.input(r.channels()), executor.F32) }

func (r *grower) addSmall(v value) value { return r.either(r.Add, v, r.small(v.Shape().Dims)) }

func (r *grower) sum(v value) value {
	return r.share(r.AddN([]value{r.image(), r.image(), v}[pick(r, 0, 1, 2):]...))
}

func (r *grower) residual(v value) value {
	if r.miss() {
		return r.addSmall(v)
	}
	return r.either(r.Add, v, r.image())
}

func (r *grower) activate(v value) value { return pick(r, r.Relu, r.Relu6, r.Sigmoid, r.Tanh)(v) }

func (r *grower) lastBias(v value) value {
	bias := r.input(r.dims[2])
	if pick(r, true, false) {
		return r.either(r.Add, v, bias)
	}
	return r.share(r.BiasAdd(v, bias))
}

func (r *grower) channelBias(v value) value {
	switch {
	case r.miss():
		return pick(r, r.addSmall, r.lastBias)(v)
	case r.layout == graph.NHWC:
		return r.lastBias(v)
	case pick(r, true, false):
		return r.either(r.Add, v, r.input(r.channels(), 1))
	}
	return r.share(r.BiasAddNCHW(v, r.input(r.channels())))
}

func (r *grower) conv(biased bool) value {
	c, opts := r.channels(), graph.ConvOptions{Layout: r.layout}
	dims := []int{c, 1, c}
	if r.layout == graph.NCHW {
		dims = []int{c, c, 1}
	}
	own := biased && pick(r, true, false, false)
	if own || r.miss() {
		opts.Bias = r.input(c)
	}
	v := r.share(r.Conv(r.image(), r.weights(c, dims...), opts))
	if biased && !own {
		return r.channelBias(v)
	}
	return v
}

func (r *grower) inference(x value) value {
	opts := graph.BatchNormOptions{Layout: r.layout, Epsilon: pick(r, 0, .5)}
	return r.share(r.BatchNorm(x, r.vector(), r.vector(), r.vector(), r.Exp(r.Tanh(r.vector())), opts))
}

func (r *grower) normAndGradient() value {
	x, scale, offset, opts := r.image(), r.vector(), r.vector(), graph.BatchNormOptions{Layout: r.layout, Epsilon: .5}
	y, mean, variance := r.BatchNormTraining(x, scale, offset, opts)
	if pick(r, false, true) {
		mean, variance = r.vector(), r.Sigmoid(r.vector())
		y = r.BatchNorm(x, scale, offset, mean, variance, opts)
	}
	r.output(r.Tanh(mean))
	if y = r.activate(r.share(y)); pick(r, false, true) {
		return y
	}
	// The gradient need not be that of the forward pass.
	dy := pick(r, r.ReluGrad, r.Relu6Grad, r.SigmoidGrad, r.TanhGrad)(r.image(), pick(r, r.share(y), y, r.image()))
	dx, dscale, doffset := r.BatchNormGrad(r.share(dy), pick(r, x, x, r.image()), pick(r, scale, scale, offset), mean, variance,
		graph.BatchNormGradOptions{Layout: r.layout, Epsilon: pick(r, .5, .5, 2)})
	r.output(r.Concat(0, dscale, doffset))
	return dx
}

// training may read the batch's mean at once, as an update of the running one does.
func (r *grower) training(x value) value {
	y, mean, _ := r.BatchNormTraining(x, r.vector(), r.vector(), graph.BatchNormOptions{Layout: r.layout, Epsilon: .5})
	if pick(r, true, false) {
		r.output(r.Tanh(mean))
	}
	return r.share(y)
}

// residualBlocks returns the gradient at the input of a few.
func (r *grower) residualBlocks() value {
	x := r.Neg(r.image())
	v := x
	for range 3 {
		branch := r.training(r.Sin(v))
		v = r.either(r.Add, branch, r.maybe(pick(r, r.training, r.training, r.Cos), v))
		v = r.share(r.maybe(pick(r, r.Relu, r.activate), v))
	}
	return r.Gradients(r.ReduceSum(r.Mul(v, r.image()), graph.ReduceOptions{}), x)[0]
}

func (r *grower) dense() value {
	n := r.dims[2]
	v := r.share(r.MatMul(r.image(), r.weights(n, n, n), graph.MatMulOptions{TransposeB: pick(r, true, false)}))
	return pick(r, r.activate, r.Gelu, r.GeluTanh, r.Silu, r.gelu, r.gelu, r.residual)(r.maybe(r.residual, r.maybe(r.lastBias, v)))
}

func (r *grower) times(v value, x float64) value {
	if pick(r, true, false) {
		return r.share(r.Div(v, r.number(1/x)))
	}
	return r.either(r.Mul, v, r.number(x))
}

func (r *grower) gelu(x value) value {
	curve := r.Erf(r.times(x, 1/math.Sqrt2))
	if pick(r, true, false) {
		cube := pick(r, r.Pow(x, r.Fill(r.dtype.Shape(), 3)), r.Mul(r.Mul(x, x), x))
		curve = r.Tanh(r.times(r.either(r.Add, x, r.times(cube, 0.044715)), math.Sqrt(2/math.Pi)))
	}
	gate := r.either(r.Add, curve, r.number(1))
	if pick(r, true, false) {
		return r.times(r.either(r.Mul, x, gate), 0.5)
	}
	return r.either(r.Mul, r.times(x, 0.5), gate)
}

// along reduces over some axes, or by a near miss over the first.
func (r *grower) along(axes ...int) graph.ReduceOptions {
	if r.miss() {
		axes = []int{0}
	}
	return graph.ReduceOptions{Axes: axes, KeepDims: true}
}

func (r *grower) softmax(x value, axis int) value {
	e := r.share(r.Exp(r.Sub(x, r.ReduceMax(x, r.along(axis)))))
	return r.Div(e, r.ReduceSum(e, r.along(axis)))
}

func (r *grower) layerNorm(x value) value {
	axes := pick(r, []int{-1}, []int{2}, []int{2, 1})
	if pick(r, true, true, false) {
		x = r.share(r.Sub(x, r.ReduceMean(x, r.along(axes...))))
	}
	square := pick(r, r.Mul(x, x), r.Pow(x, r.Fill(r.dtype.Shape(), 2)))
	variance := r.either(r.Add, r.share(r.ReduceMean(square, r.along(axes...))), r.number(0.25))
	y := pick(r, r.Div(x, r.Sqrt(variance)), r.Mul(r.Rsqrt(variance), x))
	for _, op := range []func(a, b value) value{r.Mul, r.Add} {
		y = r.maybe(func(y value) value { return r.either(op, y, r.input(r.dims[3-len(axes):]...)) }, y)
	}
	return y
}

func (r *grower) addNorm() value {
	sum := r.residual(r.image())
	opts := graph.LayerNormOptions{Epsilon: 0.25, Scale: pick(r, value{}, r.input(r.dims[2])), Offset: pick(r, value{}, r.input(r.dims[2]))}
	y := pick(r, r.LayerNorm(sum, opts), r.RMSNorm(sum, opts), r.layerNorm(sum))
	return r.maybe(func(y value) value { return r.Max(y, sum) }, y)
}

// attention has finite operands, since vendors do not say what NaN does to it.
func (r *grower) attention() value {
	batch, length, heads := r.dims[0], r.dims[1], 2-r.dims[2]%2
	size, keys := r.dims[2]/heads, pick(r, length, 8)
	operand := func(length int) value {
		if r.miss() {
			return r.finite(r.dtype.Shape(batch, heads, length, size), 1)
		}
		return r.share(r.Transpose(r.finite(r.dtype.Shape(batch, length, heads, size), 1), 0, 2, 1, 3))
	}
	q, k, v, mask := operand(length), operand(keys), operand(keys), r.finite(r.dtype.Shape(batch, 1, pick(r, 1, length), keys), 1)
	y := r.Attention(q, k, v, graph.AttentionOptions{Mask: mask, Causal: pick(r, true, false)})
	if pick(r, true, true, true, false) {
		scale := func(v value) value { return r.times(v, 0.5) }
		q, k = r.maybe(scale, q), r.maybe(scale, k)
		merged := r.Transpose(r.Reshape(k, batch*heads, keys, size), 0, 2, 1)
		if r.miss() {
			merged = r.Transpose(r.Reshape(k, batch*heads, size, keys), 0, 2, 1)
		}
		turned := pick(r, r.Transpose(k, 0, 1, 3, 2), r.Reshape(merged, batch, heads, size, keys))
		scores := pick(r, r.MatMul(q, k, graph.MatMulOptions{TransposeB: true}), r.MatMul(q, r.maybe(scale, turned), graph.MatMulOptions{}))
		scores = r.maybe(func(s value) value { return r.either(r.Add, s, mask) }, r.maybe(scale, r.share(scores)))
		w := pick(r, r.Softmax(scores, -1), r.softmax(scores, 3))
		y = r.MatMul(pick(r, w, r.Select(r.IsNaN(w), r.number(0), w)), v, graph.MatMulOptions{})
	}
	return r.Reshape(r.Transpose(r.share(y), 0, 2, 1, 3), r.dims...)
}

// step applies a random elementwise operation, of which none is badly conditioned.
func (r *grower) step(v value) value {
	dims := v.Shape().Dims
	other := pick(r, v, r.small(dims), r.Neg(r.small(dims)), r.Sin(r.small(dims)), r.Broadcast(r.small(dims), dims...), r.Relu(r.addSmall(r.input(dims...))))
	if len(dims) == len(r.dims) && v.Shape().Equal(r.dtype.Shape(r.dims...)) {
		other = pick(r, other, r.image())
	}
	return r.share(pick(r, r.Max(v, other), r.Sub(other, v), r.Mul(r.Tanh(other), v), r.Select(r.IsNaN(v), other, r.Abs(v)),
		r.LeakyRelu(v, 0.25), r.Cast(r.Softplus(r.Cast(v, executor.F64)), r.dtype)))
}

func (r *grower) chain() value {
	v := r.Abs(r.image())
	for range 2 + r.random.IntN(5) {
		if v = r.step(v); pick(r, true, false, false) {
			r.output(pick(r, v, r.Neg(v)))
		}
	}
	return v
}

func (r *grower) reduction() value {
	x := r.step(r.image())
	opts := graph.ReduceOptions{Axes: pick(r, []int{-1}, []int{0}, []int{1}, []int{0, 2}, nil), KeepDims: pick(r, true, false)}
	if r.dims[0] == 0 {
		opts.Axes = []int{-1} // The other axes would give infinities.
	}
	reduce := func(v value) value {
		return r.share(pick(r, r.ReduceSum, r.ReduceMean, r.ReduceMax, r.ReduceMin)(v, opts))
	}
	early := r.addSmall(r.input(reduce(x).Shape().Dims...))
	v := r.maybe(r.step, reduce(x))
	if v = r.maybe(func(v value) value { return r.Max(v, r.Relu(early)) }, v); !opts.KeepDims {
		r.output(v)
		return x
	}
	v = r.share(r.Sub(x, r.Tanh(v)))
	return r.maybe(func(v value) value { return r.Mul(v, r.Sigmoid(reduce(v))) }, v)
}
