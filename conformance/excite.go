package conformance

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/joinplan"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// excite is squeeze-and-excite of x or, if there is a window, of its depthwise convolution.
type excite struct {
	name                   string
	dtype                  executor.DType
	x                      ints
	window, stride, hidden int
	bias, special          bool
	then                   func(*epilogue) term
}

// joinedNorm is a group norm with an epilogue.
type joinedNorm struct {
	name   string
	dtype  executor.DType
	x      ints
	groups int
	size   Size
	then   func(*epilogue) term
}

func exciteCases() (cases []Case) {
	const f16, bf16, f32 = executor.F16, executor.BF16, executor.F32
	for _, e := range []excite{
		{name: "depthwise", dtype: f16, x: ints{3, 9, 10, 24}, window: 3, stride: 1, hidden: 6, bias: true, special: true, then: bare},
		{name: "odd", dtype: f32, x: ints{2, 5, 3, 7}, hidden: 3, then: everyOperand(15)},
		{name: "large-images", dtype: f16, x: ints{2, 111, 112, 32}, window: 5, stride: 2, hidden: 8, bias: true, then: bare},
		{name: "many-channels", dtype: bf16, x: ints{33, 7, 7, 1152}, window: 5, stride: 1, hidden: 48, bias: true, special: true, then: bare},
		{name: "many-units", dtype: f16, x: ints{5, 14, 14, 888}, hidden: 222, bias: true, special: true, then: layerScale},
		{name: "many-pixels", dtype: bf16, x: ints{3, 57, 56, 144}, hidden: 36, then: silu},
	} {
		cases = append(cases, flat("fusion/excite", e.dtype, e.name, plain, Medium, e.run))
	}
	for _, n := range []joinedNorm{
		{"silu", f16, ints{2, 24, 23, 8}, 2, Small, silu},
		{"operands", bf16, ints{3, 5, 6, 40}, 4, Medium, everyOperand(30)},
		{"large-operands", f16, ints{2, 70, 67, 320}, 32, Medium, everyOperand(70 * 67)},
	} {
		cases = append(cases, flat("fusion/groupnorm", n.dtype, n.name, plain, n.size, n.run))
	}
	return append(cases, flat("fusion/excite", f16, "graph", plain, Small, exciteInAGraph))
}

// exciteInAGraph has both kinds of layer in its squeeze-and-excite, and a group norm after it.
func exciteInAGraph(r *rig, dtype executor.DType) {
	const images, channels, hidden = 2, 8, 4
	m := &blockModel{model: &model{rig: r, g: graph.New(), dtype: dtype}}
	pointwise := func(x value, units int) value {
		return m.layer(joined.W, "", convolution{w: ints{units, 1, 1, x.want.Channels()}}, x)
	}
	x, filters, weights := m.random("X", images, 3, 2, channels), m.filters(dtype, channels, 3, 3, 1), m.filters(dtype, channels, 1, 1, hidden)
	y := m.activate(dnn.Tanh, value{
		m.g.Conv(x.Value, m.constant(filters).Value, graph.ConvOptions{Padding: ints{1}, Groups: channels}),
		reference.Conv(x.want, filters, reference.Window{Size: ints{3, 3}, Before: ints{1}}),
	})
	whole := reference.Window{Size: ints{3, 2}}
	means := value{m.g.ReduceMean(y.Value, graph.ReduceOptions{Axes: ints{1, 2}, KeepDims: true}), reference.AveragePool(y.want, whole, false)}
	means.want.Slack = reference.AveragePool(slackOf(y), whole, false).Data
	units := m.activate(dnn.Relu, pointwise(means, hidden))
	rows, matrix := units.stored().Reshape(images, hidden), reference.Transpose(weights.Reshape(channels, hidden))
	factors := m.activate(dnn.Sigmoid, value{
		m.g.MatMul(m.g.Reshape(units.Value, images, hidden), m.constant(matrix).Value, graph.MatMulOptions{}),
		withSlackOf(rows, weights.Reshape(channels, hidden), reference.GEMM(formats[dtype], 1, rows, matrix, 0, reference.Array{})),
	})
	factors = value{m.g.Reshape(factors.Value, images, 1, 1, channels), factors.want.Reshape(images, 1, 1, channels)}
	normed := value{m.g.GroupNorm(x.Value, 2, graph.GroupNormOptions{}), reference.GroupNorm{
		Groups: 2, Epsilon: 1e-5, Scale: reference.Scalar(1), Offset: reference.Scalar(0),
	}.Of(x.want)}
	m.model.yield("Y", m.plus(m.times(y, factors), x))
	m.model.yield("Z", m.times(m.activate(dnn.Tanh, normed), x))
	report, _ := m.run("fused", fusion.On)
	if _, compiles := r.dev.Driver().(driver.Compiler); compiles && r.dev.Description().Accelerator {
		expect(len(report.Steps) == 2, "the program has %d steps, want one for each result: %v", len(report.Steps), report.Fusion.Skipped)
	}
}

func (c excite) run(r *rig, dtype executor.DType) {
	const result = 4
	var config joinplan.ExciteConfig
	operands, x := c.images(r, &config.From)
	images, channels := x.Dims[0], x.Channels()
	config.Excite = joined.Excite{DType: dtype, Images: images, Pixels: x.Dims[1] * x.Dims[2], Channels: channels, Hidden: c.hidden}

	v := reference.AveragePool(x, reference.Window{Size: x.Dims[1:3]}, false)
	dense := func(units int, then func(*epilogue) term) joined.Dense {
		w := r.filters(dtype, units, v.Channels())
		sums, bias, _ := layer{dtype: dtype, bias: c.bias}.add(r, reference.Conv(v, w.Reshape(units, 1, 1, v.Channels()), reference.Window{Size: ints{1, 1}}))
		e := &epilogue{rig: r, dtype: dtype, dims: sums.Dims, sums: sums}
		v, operands = then(e).want.Reshape(sums.Dims...), append(operands, r.input("Weights", dtype, w), bias)
		return joined.Dense{Bias: c.bias, Epilogue: e.built()}
	}
	config.Reduce = dense(c.hidden, silu)
	config.Expand = dense(channels, func(e *epilogue) term { return e.curve(expr.Sigmoid, reference.Sigmoid.Of, bare(e)) })

	e := &epilogue{rig: r, dtype: dtype, dims: x.Dims, sums: reference.Mul(formats[dtype].MayRound(x), v)}
	y := c.then(e).want.Reshape(images, config.Pixels, channels)
	if config.Epilogue = e.built(); c.window > 0 {
		y = y.Reshape(x.Dims...)
	}
	operands[result] = r.output("Y", dtype, y)
	whereCompiled(r, joinplan.NewExcite, &config, &config.Tuning, append(operands, e.tensors...))
}

// images returns a convolution's operands, and what is excited.
func (c excite) images(r *rig, source *joinplan.LayerConfig) ([]*executor.Tensor, reference.Array) {
	if c.window == 0 {
		x := r.normal(c.dtype, 0.5, 1, c.x...)
		if c.special {
			spoilImage(x)
		}
		return []*executor.Tensor{r.input("X", c.dtype, x.Reshape(c.x[0], c.x[1]*c.x[2], c.x[3])), nil, nil, nil, nil}, x
	}
	conv := convolution{x: c.x, w: ints{c.x[3], c.window, c.window, 1}, stride: ints{c.stride}, pad: ints{c.window / 2}}
	operands, result, sums := layer{dtype: c.dtype, conv: &conv, bias: !c.special, special: c.special}.convolve(r, source)
	e := &epilogue{rig: r, dtype: c.dtype, dims: sums.Dims, sums: sums}
	x := silu(e).want.Reshape(sums.Dims...)
	source.Epilogue, source.Constant = e.built(), true
	return operands[:result+1], x
}

func (n joinedNorm) run(r *rig, dtype executor.DType) {
	x, channels := r.normal(dtype, 2, 1, n.x...), n.x[len(n.x)-1]
	norm := reference.GroupNorm{Groups: n.groups, Epsilon: 1e-5, Scale: r.normal(dtype, 1, 0.5, channels), Offset: r.normal(dtype, 0, 1, channels)}
	e := &epilogue{rig: r, dtype: dtype, dims: n.x, sums: norm.Of(x)}
	y := r.output("Y", dtype, n.then(e).want.Reshape(n.x...))
	config := joinplan.GroupNormConfig{Epilogue: e.built(), GroupNormConfig: dnn.GroupNormConfig{X: y.Shape(), Groups: n.groups, Scale: true, Offset: true}}
	operands := []*executor.Tensor{r.input("X", dtype, x), r.input("Scale", dtype, norm.Scale), r.input("Offset", dtype, norm.Offset), y, nil, nil, nil, nil}
	whereCompiled(r, joinplan.NewGroupNorm, &config, &config.Tuning, append(operands, e.tensors...))
}

// whereCompiled is everyCandidate for a problem that has only portable kernels. A device without a compiler must refuse it.
func whereCompiled[Config any](r *rig, newPlan func(context.Context, *executor.Device, Config) (*plan.Plan, error),
	config *Config, opts *tuning.Options, operands []*executor.Tensor,
) {
	if _, compiles := r.dev.Driver().(driver.Compiler); !compiles {
		expectError("planning without a compiler", errorOf(newPlan(r.ctx, r.dev, *config)), errors.ErrUnsupported)
		return
	}
	everyCandidate(r, newPlan, config, opts, runPlan, operands)
}

func (e *epilogue) built() expr.Epilogue {
	return expr.Epilogue{Nodes: e.program.Nodes, Operands: e.operands, Gated: e.gated}
}

func runPlan(p *plan.Plan, s *executor.Stream, operands []*executor.Tensor) error {
	return p.Run(s, operands)
}
