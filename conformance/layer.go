package conformance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// layer is a product with a norm before it and an epilogue after it. n counts the columns before any gate.
type layer struct {
	name    string
	dtype   executor.DType
	m, n, k int
	// codes, if it is set, gives the format of the weights. conv takes the place of m, n and k.
	codes          *quantizedProduct
	conv           *convolution
	norm           *joined.Norm
	bias, residual bool
	then           func(*epilogue) term
	// special fills a row of A, or an image, with NaN, and puts NaN and the infinities in the bias.
	special bool
	tf32    bool
	mode    mode
}

func layerCases() (cases []Case) {
	const f16, bf16, f32, i8, u8 = executor.F16, executor.BF16, executor.F32, executor.I8, executor.U8
	rms := func(t executor.DType) *joined.Norm { return &joined.Norm{Epsilon: 1e-6, Scale: t} }
	centred := func(t executor.DType) *joined.Norm {
		return &joined.Norm{Centred: true, Epsilon: 1e-5, Scale: t, Offset: t}
	}
	conv := func(x, w ints, stride int) *convolution {
		return &convolution{x: x, w: w, stride: ints{stride}, pad: ints{w[1] / 2}}
	}
	int8s, fp8s := &quantizedProduct{codes: i8, scale: f32}, &quantizedProduct{codes: executor.F8E4M3, scale: f32}
	uint4s := &quantizedProduct{codes: u8, bits: 4, group: 64, scale: bf16, zero: u8}
	for _, l := range []layer{
		{name: "row-norm-gate", dtype: bf16, m: 1, n: 96, k: 512, norm: rms(bf16), then: swiGLU},
		{name: "row-norm", dtype: f16, m: 1, n: 37, k: 1032, norm: centred(f16), bias: true, then: bare},
		{name: "rows-operands", dtype: f16, m: 6, n: 24, k: 72, bias: true, residual: true, then: everyOperand(3)},
		{name: "rows-nan", dtype: f16, m: 5, n: 80, k: 128, norm: rms(f32), bias: true, then: geGLU, special: true, mode: captured},
		{name: "rows-odd", dtype: bf16, m: 5, n: 14, k: 23, norm: &joined.Norm{Epsilon: 0.5}, bias: true, then: swiGLU, mode: misaligned},
		{name: "rows-norm-silu", dtype: f32, m: 3, n: 10, k: 64, norm: centred(f32), then: silu},
		{name: "32-rows-norm-gate", dtype: bf16, m: 32, n: 544, k: 1024, norm: rms(bf16), then: swiGLU},
		{name: "19-rows-layer-scale", dtype: f16, m: 19, n: 264, k: 2112, norm: centred(f32), bias: true, then: layerScale},
		{name: "rows-wide-gate", dtype: f16, m: 2, n: 7002, k: 1024, norm: rms(f16), bias: true, then: swiGLU},
		{name: "9-rows-long", dtype: bf16, m: 9, n: 20, k: 12296, residual: true, then: bare},
		{name: "tiles-gate", dtype: bf16, m: 70, n: 144, k: 40, bias: true, then: geGLU, special: true},
		{name: "tiles-odd", dtype: f16, m: 45, n: 27, k: 33, bias: true, residual: true, then: everyOperand(9)},
		{name: "tiles-gelu", dtype: f16, m: 66, n: 72, k: 32, bias: true, then: gelu, special: true},
		{name: "many-tiles-gate", dtype: f16, m: 300, n: 1296, k: 200, then: swiGLU},
		{name: "many-tiles-operands", dtype: bf16, m: 2500, n: 328, k: 72, bias: true, residual: true, then: everyOperand(50)},
		{name: "many-waves", dtype: f16, m: 52000, n: 8, k: 16, bias: true, residual: true, then: bare},
		{name: "deep-tiles", dtype: f16, m: 130, n: 136, k: 2048, bias: true, then: layerScale, mode: tuned},
		{name: "row-norm-gate", dtype: f32, m: 1, n: 22, k: 1028, norm: rms(f32), bias: true, then: swiGLU},
		{name: "rows-long", dtype: f32, m: 6, n: 5, k: 8300, bias: true, residual: true, then: everyOperand(3), special: true},
		{name: "tf32-gate", dtype: f32, m: 70, n: 136, k: 44, bias: true, then: geGLU, special: true, tf32: true},
		{name: "tf32-layer-scale", dtype: f32, m: 300, n: 204, k: 200, bias: true, then: layerScale, tf32: true},
		{name: "tf32-operands", dtype: f32, m: 2500, n: 328, k: 72, bias: true, residual: true, then: everyOperand(50), tf32: true},

		{name: "uint4-row-norm-gate", dtype: bf16, m: 1, n: 64, k: 512, codes: uint4s, norm: rms(bf16), then: swiGLU},
		{name: "int8-rows-layer-scale", dtype: f16, m: 5, n: 24, k: 256, codes: int8s, bias: true, then: layerScale},
		{name: "fp8-32-rows-norm-gate", dtype: bf16, m: 32, n: 288, k: 512, codes: fp8s, norm: rms(bf16), then: swiGLU},
		{name: "uint4-row-long", dtype: f16, m: 1, n: 530, k: 15360, codes: uint4s, then: layerScale},
		{name: "uint4-20-rows-gate", dtype: bf16, m: 20, n: 5000, k: 768, codes: uint4s, then: swiGLU},
		{name: "uint4-tiles-gate", dtype: f16, m: 200, n: 272, k: 128, codes: uint4s, bias: true, then: geGLU},

		{name: "conv-silu", dtype: f16, conv: conv(ints{3, 6, 5, 16}, ints{24, 3, 3, 16}, 1), bias: true, then: silu, special: true},
		{name: "conv-first", dtype: f16, conv: conv(ints{2, 18, 22, 3}, ints{32, 3, 3, 3}, 2), bias: true, then: hardSwish},
		{name: "conv-first-operands", dtype: bf16, conv: conv(ints{3, 40, 72, 3}, ints{48, 5, 5, 3}, 2), bias: true, then: everyOperand(720)},
		{name: "conv-deep", dtype: f16, conv: conv(ints{2, 7, 7, 256}, ints{72, 3, 3, 256}, 1), bias: true, residual: true, then: everyOperand(49)},
		{name: "conv-patches", dtype: bf16, conv: conv(ints{5, 30, 27, 64}, ints{72, 3, 3, 64}, 1), bias: true, then: everyOperand(810)},
		{name: "conv-pointwise", dtype: f16, conv: conv(ints{9, 45, 47, 24}, ints{144, 1, 1, 24}, 1), bias: true, residual: true, then: layerScale},
		{name: "conv-depthwise", dtype: f16, conv: conv(ints{3, 9, 10, 16}, ints{16, 5, 5, 1}, 2), bias: true, then: silu, special: true},
		{name: "conv-depthwise-operands", dtype: bf16, conv: conv(ints{2, 14, 14, 72}, ints{72, 7, 7, 1}, 1), residual: true, then: everyOperand(196)},
		{name: "conv-groups", dtype: f32, conv: conv(ints{2, 6, 5, 24}, ints{24, 3, 3, 12}, 1), bias: true, then: everyOperand(30)},
		{name: "conv-1d", dtype: f16, conv: conv(ints{2, 50, 32}, ints{40, 5, 32}, 2), bias: true, then: hardSwish},
	} {
		work := l.m * l.n * l.k
		if c := l.conv; c != nil {
			work = reference.Count(c.x[:len(c.x)-1]) * reference.Count(c.w)
		}
		cases = append(cases, flat("fusion/layer", l.dtype, l.name, l.mode, sizeOf(work, smallProducts/8), l.run))
	}
	for _, rows := range []int{2, 40} {
		run := func(r *rig, dtype executor.DType) { feedForward(r, dtype, rows) }
		cases = append(cases, flat("fusion/layer", bf16, fmt.Sprint("graph-of-", rows, "-rows"), plain, Small, run))
	}
	return cases
}

// feedForward is the half of a decoder's block that has a norm, two products that merge into a gate, and a layer scale.
func feedForward(r *rig, dtype executor.DType, rows int) {
	const width = 64
	m := &model{rig: r, g: graph.New(), dtype: dtype}
	x, gain := m.random("X", rows, width), m.constant(m.normal(dtype, 1, 0.25, width))
	norm := reference.GroupNorm{Groups: 1, Epsilon: 1e-5, RMS: true, Scale: gain.want, Offset: reference.Scalar(0)}
	wide := m.g.Cast(x.Value, executor.F32)
	mean := m.g.ReduceMean(m.g.Mul(wide, wide), graph.ReduceOptions{Axes: ints{1}, KeepDims: true})
	unit := m.g.Mul(wide, m.g.Rsqrt(m.g.Add(mean, m.g.Fill(executor.F32.Shape(), norm.Epsilon))))
	normed := value{m.g.Mul(m.g.Cast(unit, dtype), gain.Value), roundedTwice(dtype, norm.Of(x.want))}
	project := func() value {
		w := m.filters(dtype, width, width)
		y := m.g.MatMul(normed.Value, m.constant(w).Value, graph.MatMulOptions{TransposeB: true})
		return value{y, withSlackOf(normed.want, w, reference.GEMM(formats[dtype], 1, normed.want, reference.Transpose(w), 0, reference.Array{}))}
	}
	times := func(a, b value) value { return value{m.g.Mul(a.Value, b.Value), reference.Mul(a.stored(), b.stored())} }
	gate := project()
	gated := times(times(gate, m.activate(dnn.Sigmoid, gate)), project())
	m.yield("Y", m.plus(times(gated, m.random("Scale", width)), x))
	m.run("fused", fusion.On)
}

func (l layer) run(r *rig, dtype executor.DType) {
	config, product := joinplan.LayerConfig{Norm: l.norm, Constant: true}, l.multiply
	if l.conv != nil {
		product = l.convolve
	}
	operands, result, sums := product(r, &config)
	e := &epilogue{rig: r, dtype: dtype, dims: sums.Dims, sums: formats[dtype].MayRound(sums)}
	y := l.then(e).want
	config.Epilogue = e.built()
	operands[result] = r.output("Y", dtype, y.Reshape(e.dims...))
	everyCandidate(r, joinplan.NewLayer, &config, &config.Tuning, runPlan, append(operands, e.tensors...))
}

// multiply returns the operands that come before the epilogue's, the place of the result, and the sums.
func (l layer) multiply(r *rig, config *joinplan.LayerConfig) ([]*executor.Tensor, int, reference.Array) {
	const result = 2
	a := exactIn(l.tf32, r.normal(l.dtype, 0.25, 1, l.m, l.k))
	if l.special {
		spoilImage(a)
	}
	given := r.input("A", l.dtype, a)
	a, scale, offset := l.normalize(r, a)
	if l.codes == nil {
		b := exactIn(l.tf32, r.filters(l.dtype, l.n, l.k))
		config.Product = blas.GEMMConfig{
			A: given.Shape(), B: l.dtype.Shape(l.n, l.k), TransposeB: true, Unscaled: true, Bias: l.bias, Residual: l.residual, ConstantB: true,
			AllowTF32: l.tf32,
		}
		sums := reference.GEMM(formats[l.dtype], 1, a, reference.Transpose(b), 0, reference.Array{})
		sums, bias, residual := l.add(r, withSlackOf(a, b, sums))
		return []*executor.Tensor{given, r.input("B", l.dtype, b), nil, bias, residual, scale, offset}, result, sums
	}
	p, args := *l.codes, blas.QuantizedGEMMArgs{}
	p.a, p.m, p.n, p.k = l.dtype, l.m, l.n, l.k
	b := p.weights(r, &args, ints{l.n})
	sums, bias, _ := l.add(r, withSlackOf(a, b, p.sums(a, b, ints{l.m, l.n})))
	config.Product = blas.QuantizedGEMMConfig{
		A: given.Shape(), B: args.B.Shape(), Scale: shapeOf(args.Scale), Zero: shapeOf(args.Zero), Bias: shapeOf(bias).DType, Bits: p.bits, Group: p.group,
	}
	return []*executor.Tensor{given, args.B, nil, bias, args.Scale, args.Zero, nil, nil, nil, scale, offset}, result, sums
}

func (l layer) convolve(r *rig, config *joinplan.LayerConfig) ([]*executor.Tensor, int, reference.Array) {
	const result = 4
	c := *l.conv
	c.bias, c.residual = l.bias, l.residual
	x, w := r.normal(l.dtype, 0, 1, c.x...), r.filters(l.dtype, c.w...)
	if l.special {
		spoilImage(x)
	}
	product := c.config(r, l.dtype)
	product.ConstantW = true
	config.Product = product
	sums, bias, residual := l.add(r, reference.Conv(x, w, c.window()))
	return []*executor.Tensor{r.input("X", l.dtype, x), r.input("W", l.dtype, w), bias, residual, nil, nil, nil}, result, sums
}

func (l layer) normalize(r *rig, a reference.Array) (_ reference.Array, scale, offset *executor.Tensor) {
	if l.norm == nil {
		return a, nil, nil
	}
	norm := reference.GroupNorm{Groups: 1, Epsilon: l.norm.Epsilon, RMS: !l.norm.Centred, Scale: reference.Scalar(1), Offset: reference.Scalar(0)}
	if t := l.norm.Scale; t != 0 {
		norm.Scale = r.normal(t, 1, 0.25, l.k)
		scale = r.input("NormScale", t, norm.Scale)
	}
	if t := l.norm.Offset; t != 0 {
		norm.Offset = r.normal(t, 0, 0.25, l.k)
		offset = r.input("NormOffset", t, norm.Offset)
	}
	return roundedTwice(l.dtype, norm.Of(a)), scale, offset
}

// roundedTwice allows for rounding normalised rows before their scale and after it.
func roundedTwice(dtype executor.DType, a reference.Array) reference.Array {
	for i, v := range a.Data {
		a.Slack[i] += formats[dtype].Spacing(v)
	}
	return a
}

// withSlackOf passes the tolerance of a on to its product with the transpose of b. The roundings are independent, so
// their sum stays within a few times the root of their squares.
func withSlackOf(a, b, sums reference.Array) reference.Array {
	n, k := b.Dims[0], b.Dims[1]
	if !slices.ContainsFunc(a.Slack, func(slack float64) bool { return slack > 0 }) {
		return sums
	}
	for i := range sums.Data {
		var squares float64
		for j, slack := range a.Slack[i/n*k:][:k] {
			moved := slack * b.Data[i%n*k+j]
			squares += moved * moved
		}
		sums.Slack[i] += 4 * math.Sqrt(squares)
	}
	return sums
}

// add allows for storing the sums before either addend, and between the two in either order.
func (l layer) add(r *rig, sums reference.Array) (_ reference.Array, bias, residual *executor.Tensor) {
	var addends []reference.Array
	if l.bias {
		addends = append(addends, r.normal(l.dtype, 0, 1, sums.Channels()))
		if l.special {
			plantSpecials(addends[0])
		}
		bias = r.input("Bias", l.dtype, addends[0])
	}
	if l.residual {
		addends = append(addends, r.normal(l.dtype, 0, 1, sums.Dims...))
		residual = r.input("Residual", l.dtype, addends[len(addends)-1])
	}
	store := formats[l.dtype].MayRound
	inOrder := func(order []reference.Array) reference.Array {
		total := sums
		for _, addend := range order {
			total = reference.Add(store(total), addend)
		}
		return total
	}
	total := inOrder(addends)
	slices.Reverse(addends)
	for i, slack := range inOrder(addends).Slack {
		total.Slack[i] = max(total.Slack[i], slack)
	}
	return total, bias, residual
}

// epilogue is one being built beside its reference. dims are those of the result.
type epilogue struct {
	*rig
	dtype    executor.DType
	dims     ints
	sums     reference.Array
	gated    bool
	program  expr.Program
	operands []expr.EpilogueOperand
	tensors  []*executor.Tensor
}

// term is a node of an epilogue, with its values as a matrix.
type term struct {
	ref  expr.Ref
	want reference.Array
}

func (e *epilogue) matrix() (rows, columns int) {
	return reference.Count(e.dims[:len(e.dims)-1]), e.dims[len(e.dims)-1]
}

// load adds an input, whose element for each row and column is at a place in an array.
func (e *epilogue) load(input int, dtype executor.DType, from reference.Array, place func(row, column int) int) term {
	rows, columns := e.matrix()
	want := reference.New(rows, columns)
	for i := range want.Data {
		at := place(i/columns, i%columns)
		want.Data[i], want.Slack[i] = from.Data[at], from.Slack[at]
	}
	e.program.Nodes = append(e.program.Nodes, expr.Node{Op: expr.Load, Type: dtype, Input: input})
	return term{expr.Ref(len(e.program.Nodes) - 1), want}
}

func (e *epilogue) sumsFrom(input, first int) term {
	return e.load(input, e.dtype, e.sums, func(row, column int) int { return row*e.sums.Channels() + first + column })
}

func (e *epilogue) halves() (first, second term) {
	columns := e.sums.Channels() / 2
	e.gated, e.dims = true, append(slices.Clone(e.dims[:len(e.dims)-1]), columns)
	return e.sumsFrom(expr.Sums, 0), e.sumsFrom(expr.Partners, columns)
}

func (e *epilogue) operand(dtype executor.DType, columns, repeat, period int) term {
	rows, _ := e.matrix()
	o := expr.EpilogueOperand{Type: dtype, Columns: columns, Repeat: repeat, Period: period}
	values := e.normal(dtype, 0, 1, o.Shape(rows).Dims...)
	e.operands, e.tensors = append(e.operands, o), append(e.tensors, e.input("Operand", dtype, values))
	t := e.load(expr.FirstOperand+len(e.operands)-1, dtype, values, func(row, column int) int {
		return row/repeat%cmp.Or(period, rows)*columns + column%columns
	})
	if dtype != e.dtype {
		return term{e.program.Cast(e.dtype, t.ref), formats[e.dtype].Stored(t.want)}
	}
	return t
}

func (e *epilogue) plus(a, b term) term {
	return term{e.program.Apply(expr.Add, a.ref, b.ref), reference.Add(a.want, b.want)}
}

func (e *epilogue) times(a, b term) term {
	return term{e.program.Apply(expr.Mul, a.ref, b.ref), reference.Mul(a.want, b.want)}
}

func (e *epilogue) number(x float64) term {
	return term{e.program.Const(e.dtype, x), reference.Scalar(x)}
}

// curve lets one that is approximated in halves be half as far off as rounding its argument to F16 could take it.
func (e *epilogue) curve(op expr.Op, of func(reference.Array) reference.Array, x term) term {
	if e.dtype.Size() == 2 && (op == expr.Gelu || op == expr.GeluTanh || op == expr.Silu) {
		x.want.Slack = slices.Clone(x.want.Slack)
		for i, v := range x.want.Data {
			x.want.Slack[i] = max(x.want.Slack[i], reference.F16.Spacing(v)/4)
		}
	}
	return term{e.program.Apply(op, x.ref), of(x.want)}
}

func bare(e *epilogue) term { return e.sumsFrom(expr.Sums, 0) }

func silu(e *epilogue) term { return e.curve(expr.Silu, reference.Silu.Of, bare(e)) }

func gelu(e *epilogue) term { return e.curve(expr.Gelu, reference.Gelu.Of, bare(e)) }

func hardSwish(e *epilogue) term {
	x := bare(e)
	return e.times(e.times(x, e.curve(expr.Relu6, reference.Relu6.Of, e.plus(x, e.number(3)))), e.number(1.0/6))
}

func swiGLU(e *epilogue) term {
	gate, up := e.halves()
	return e.times(e.curve(expr.Silu, reference.Silu.Of, gate), up)
}

func geGLU(e *epilogue) term {
	up, gate := e.halves()
	return e.times(e.curve(expr.GeluTanh, reference.GeluTanh.Of, gate), up)
}

func layerScale(e *epilogue) term {
	_, columns := e.matrix()
	return e.plus(e.times(bare(e), e.operand(e.dtype, columns, 1, 1)), e.operand(e.dtype, columns, 1, 0))
}

// everyOperand has one for each image, each place in an image and each row, and one for all.
func everyOperand(rowsOfImage int) func(*epilogue) term {
	return func(e *epilogue) term {
		_, columns := e.matrix()
		y := e.times(bare(e), e.curve(expr.Sigmoid, reference.Sigmoid.Of, e.operand(e.dtype, columns, rowsOfImage, 0)))
		y = e.plus(y, e.operand(executor.F32, columns, 1, rowsOfImage))
		return e.plus(e.times(y, e.operand(e.dtype, 1, 1, 0)), e.operand(e.dtype, 1, 1, 1))
	}
}
