package conformance

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// joint is a convolution with constant weights and neighbours, which some devices run as one kernel.
type joint struct {
	name           string
	dtype          executor.DType
	main           convolution
	shortcut, next *convolution // next has no x
	pool           *reference.Window
	size           Size
}

func blockCases() (cases []Case) {
	const f16, bf16 = executor.F16, executor.BF16
	layer := func(x ints, filters, stride int, a dnn.Activation) *convolution {
		return &convolution{x: x, w: ints{filters, 1, 1, x[len(x)-1]}, stride: ints{stride}, bias: true, activation: a}
	}
	widen := func(filters int, x ...int) convolution {
		c := *layer(x, filters, 1, dnn.Relu)
		c.residual = true
		return c
	}
	stem := func(filters, window int, a dnn.Activation, x ...int) convolution {
		return convolution{x: x, w: ints{filters, window, window, 3}, stride: ints{2}, pad: ints{window / 2}, bias: true, activation: a}
	}
	spoiled := stem(24, 3, dnn.Identity, 3, 21, 22, 3)
	spoiled.special = true
	for _, b := range []joint{
		{name: "shortcut", dtype: f16, main: widen(72, 2, 5, 7, 16), shortcut: layer(ints{2, 5, 7, 80}, 72, 1, dnn.Identity), size: Small},
		{name: "strided-shortcut", dtype: bf16, main: widen(256, 3, 7, 8, 136), shortcut: layer(ints{3, 13, 16, 256}, 256, 2, dnn.Identity)},
		{name: "pool", dtype: f16, main: stem(64, 7, dnn.Relu, 2, 60, 132, 3), pool: &halving},
		{name: "pool-nan", dtype: bf16, main: spoiled, pool: &overhanging, size: Small},
		{name: "pool-overhanging", dtype: f16, main: stem(24, 3, dnn.Relu, 3, 4, 3, 3), pool: &overhanging, size: Small},
		{name: "pool-pairs", dtype: f16, main: stem(16, 3, dnn.Identity, 2, 22, 138, 3), pool: &reference.Window{Size: ints{2}, Stride: ints{2}, Ceil: true}},
		{name: "pool-many-bands", dtype: f16, main: stem(32, 3, dnn.Identity, 70, 118, 40, 3), pool: &halving, size: Huge},
		{name: "next-ragged", dtype: bf16, main: widen(136, 31, 47, 45, 24), next: layer(ints{136}, 40, 1, dnn.Sigmoid), size: Huge},
		{name: "next-wide", dtype: f16, main: widen(512, 23, 27, 28, 128), next: layer(ints{512}, 256, 1, dnn.Relu), size: Huge},
		{name: "shortcut-next", dtype: f16, main: widen(256, 9, 55, 56, 64), shortcut: layer(ints{9, 55, 56, 64}, 256, 1, dnn.Identity),
			next: layer(ints{256}, 64, 1, dnn.Relu), size: Huge},
	} {
		cases = append(cases, rigged("fusion/"+cba, form{dnn.NHWC, b.dtype}, "block-"+b.name, plain, cmp.Or(b.size, Medium), b.run))
	}
	for _, u := range []upsampled{
		{"small", f16, ints{1, 4, 5, 16}, 16},
		{"rows", bf16, ints{3, 5, 32, 72}, 128},
		{"long-rows", f16, ints{1, 4, 912, 16}, 64},
	} {
		cases = append(cases, flat("fusion/upsampled", u.dtype, u.name, plain, Medium, u.run))
	}
	return cases
}

// blockModel builds a block both as a graph and as the operands of one plan.
type blockModel struct {
	*model
	placed [joined.Operands]*executor.Tensor
}

func (m *blockModel) feed(place int, name string, a reference.Array) value {
	v := m.given(name, a)
	m.placed[place] = m.inputs[len(m.inputs)-1]
	return v
}

func (m *blockModel) yield(place int, name string, v value) {
	m.model.yield(name, v)
	m.placed[place] = m.outputs[len(m.outputs)-1]
}

// layer returns a convolution with its bias, whose place follows that of the filters.
func (m *blockModel) layer(place int, name string, c convolution, x value) value {
	w, bias := m.filters(m.dtype, c.w...), m.normal(m.dtype, 0, 1, c.w[0])
	m.placed[place], m.placed[place+1] = m.input(name+"W", m.dtype, w), m.input(name+"Bias", m.dtype, bias)
	sums := m.g.Conv(x.Value, m.constant(w).Value, graph.ConvOptions{Stride: c.stride, Padding: c.pad})
	want := reference.Conv(x.want, w, c.window())
	if x.want.Slack != nil {
		sizes := reference.Array{Dims: w.Dims, Data: slices.Clone(w.Data)}
		for i, weight := range sizes.Data {
			sizes.Data[i] = math.Abs(weight)
		}
		for i, passed := range reference.Conv(slackOf(x), sizes, c.window()).Data {
			want.Slack[i] += passed
		}
	}
	return m.biasAdd(value{sums, want}, m.constant(bias))
}

func slackOf(v value) reference.Array {
	return reference.Array{Dims: v.want.Dims, Data: v.stored().Slack}
}

func (m *blockModel) finish(c convolution, y value) value {
	if c.activation == dnn.Identity {
		return y
	}
	return m.activate(c.activation, y)
}

func (b joint) run(r *rig, dtype executor.DType) {
	m := &blockModel{model: &model{rig: r, g: graph.New(), dtype: dtype}}
	config := func(c convolution) *dnn.ConvConfig {
		config := c.config(r, dtype)
		config.ConstantW = true
		return &config
	}
	whole, x := joinplan.Config{Main: *config(b.main)}, m.normal(dtype, 0, 1, b.main.x...)
	if b.main.special {
		spoilImage(x)
	}
	y := m.layer(joined.W, "", b.main, m.feed(joined.X, "X", x))
	if s := b.shortcut; s != nil {
		whole.Shortcut = config(*s)
		y = m.plus(y, m.layer(joined.ShortcutW, "Shortcut", *s, m.feed(joined.ShortcutX, "ShortcutX", m.normal(dtype, 0, 1, s.x...))))
	} else if b.main.residual {
		y = m.plus(y, m.feed(joined.Residual, "Residual", m.normal(dtype, 0, 1, y.want.Dims...)))
	}
	y = m.finish(b.main, y)

	if w := b.pool; w != nil {
		whole.Pool = &dnn.PoolConfig{X: y.Shape(), Window: w.Size, Stride: w.Stride, Padding: w.Before, Ceil: w.Ceil}
		want := reference.MaxPool(y.want, *w)
		want.Slack = reference.MaxPool(slackOf(y), *w).Data
		m.yield(joined.Z, "Z", value{m.g.MaxPool(y.Value, graph.PoolOptions{Window: w.Size, Stride: w.Stride, Padding: w.Before, Ceil: w.Ceil}), want})
	} else {
		m.yield(joined.Y, "Y", y)
	}
	if b.next != nil {
		next := *b.next
		next.x = y.want.Dims
		whole.Next = config(next)
		m.yield(joined.Z, "Z", m.finish(next, m.layer(joined.NextW, "Next", next, y)))
	}

	report, _ := m.run("fused", fusion.On)
	if joinplan.Offered(r.dev, whole) {
		expect(len(report.Steps) == 1, "the device has one kernel for the block, but the program has %d steps", len(report.Steps))
		everyCandidate(r, joinplan.New, &whole, &whole.Tuning, runPlan, m.placed[:])
	}
}

// upsampled is a 3×3 convolution of images whose pixels have been doubled.
type upsampled struct {
	name    string
	dtype   executor.DType
	x       ints
	filters int
}

func (u upsampled) run(r *rig, dtype executor.DType) {
	m := &blockModel{model: &model{rig: r, g: graph.New(), dtype: dtype}}
	x, channels := m.feed(joined.X, "X", m.normal(dtype, 0, 1, u.x...)), u.x[3]
	w, bias := m.normal(dtype, 0, 4, u.filters, 3, 3, channels), m.normal(dtype, 0, 1, u.filters)
	phases := reference.New(4*u.filters, 2, 2, channels)
	for i, weight := range w.Data {
		// Sums of such weights need no rounding.
		w.Data[i] = math.Round(weight) / 32
		at := reference.Index(w.Dims, i)
		for phase := range 4 {
			row, column := (at[1]+1-phase/2)/2, (at[2]+1-phase%2)/2
			phases.Data[(((phase*u.filters+at[0])*2+row)*2+column)*channels+at[3]] += w.Data[i]
		}
	}
	dims := ints{u.x[0], 2 * u.x[1], 2 * u.x[2], channels}
	large := reference.Generate(dims, func(i int) float64 {
		at := reference.Index(dims, i)
		return x.want.Data[((at[0]*u.x[1]+at[1]/2)*u.x[2]+at[2]/2)*channels+at[3]]
	})
	sums := reference.Conv(large, w, reference.Window{Size: ints{3, 3}, Before: ints{1}})
	resized := m.g.Resize(x.Value, graph.ResizeOptions{Axes: ints{1, 2}, Sizes: dims[1:3]})
	y := m.g.Conv(resized, m.constant(w).Value, graph.ConvOptions{Padding: ints{1}, Bias: m.constant(bias).Value})
	m.yield(joined.Z, "Z", value{y, reference.Add(formats[dtype].MayRound(sums), bias)})
	report, _ := m.run("fused", fusion.On)

	m.placed[joined.W] = m.input("W", dtype, phases)
	m.placed[joined.Bias] = m.input("Bias", dtype, reference.Generate(ints{4 * u.filters}, func(i int) float64 { return bias.Data[i%u.filters] }))
	whole := joinplan.Config{Interleaved: true, Main: dnn.ConvConfig{X: x.Shape(), W: m.placed[joined.W].Shape(), Padding: ints{1}, Bias: true, ConstantW: true}}
	if joinplan.Offered(r.dev, whole) {
		expect(len(report.Steps) == 1, "the device has one kernel for the phases, but the program has %d steps", len(report.Steps))
		everyCandidate(r, joinplan.New, &whole, &whole.Tuning, runPlan, m.placed[:])
	}
}
