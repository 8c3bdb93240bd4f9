package conformance

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/graphtest"
	"github.com/streamexec/streamexec/program"
)

func trainingCases() []Case {
	both := func(f form, name string, m mode, build func(*model)) Case {
		// The tensors are tiny, but a GPU compiles many kernels for each.
		return rigged("graph/training", f, name, m, Medium, func(r *rig, dtype executor.DType) {
			m := &model{rig: r, g: graph.New(), dtype: dtype, variables: program.Variables{}}
			build(m)
			m.run("unfused", fusion.Off)
			m.run("fused", fusion.On)
		})
	}
	return []Case{
		both(nhwcF32, "gradients", plain, classifierGradients),
		both(nchwF32, "gradients", plain, classifierGradients),
		both(nhwcF32, "adamw-step", plain, func(m *model) { trainingStep(m, true) }),
		both(nhwcBF16, "sgd-step", captured, func(m *model) { trainingStep(m, false) }),
		flat("graph/training", executor.F32, "residual-blocks", plain, Medium, residualBlocks),
	}
}

// residualBlocks compares their gradient, fused on the device, with that unfused on the host.
func residualBlocks(r *rig, dtype executor.DType) {
	g, inputs := graphtest.Pattern("bnadd-training", 7, dtype)
	report, _ := r.grown(g, inputs, dtype).run("fused", fusion.On)
	expect(report.Fusion.Fusions[bnAdd] == 6, "three blocks fused %v, and skipped %v", report.Fusion.Fusions, report.Fusion.Skipped)
}

// classifier is convolution, batch norm, an activation, global pooling and a dense layer, with a cross-entropy loss.
type classifier struct {
	*model
	conv       convolution
	activation dnn.Activation
	labels     []int
	// operands are the image, the filters, the scale, the offset and the dense layer, and gradients those of the loss.
	operands, gradients []reference.Array
	loss, mean          reference.Array
}

var classifierOperands = []string{"X", "Filters", "Scale", "Offset", "Dense"}

func newClassifier(m *model) *classifier {
	c := &classifier{
		model: m, activation: dnn.Relu, labels: ints{2, 0, 7, 2},
		conv: convolution{x: ints{4, 6, 6, 8}, w: ints{16, 3, 3, 8}, pad: ints{1}},
	}
	if m.dtype != executor.F32 {
		c.activation = dnn.Tanh // Rounding would carry some elements across Relu's corner.
	}
	c.operands = []reference.Array{
		m.normal(m.dtype, 0, 1, c.conv.x...), m.filters(m.dtype, c.conv.w...),
		m.normal(executor.F32, 1, 0.1, 16), m.normal(executor.F32, 0, 0.5, 16), m.normal(m.dtype, 0, 0.5, 16, 8),
	}
	c.derive()
	return c
}

// derive computes both passes with the references of the layers.
func (c *classifier) derive() {
	x, filters, dense := c.operands[0], c.operands[1], c.operands[4]
	function, everywhere := referenceOf[c.activation], reference.Window{Size: ints{6, 6}}
	product := func(a, b reference.Array) reference.Array {
		return reference.GEMM(reference.F32, 1, a, b, 0, reference.Array{})
	}
	convolved := reference.Conv(x, filters, c.conv.window())
	norm := reference.Norm{Scale: c.operands[2], Offset: c.operands[3], Epsilon: 1e-5}
	norm.Mean, norm.Variance = reference.Moments(convolved)
	y := function.Of(norm.Of(convolved))
	features := reference.AveragePool(y, everywhere, false).Reshape(4, 16)
	logits := product(features, dense)
	entropy := reference.CrossEntropy{
		Labels: c.labels, Weights: reference.Generate(ints{8}, func(int) float64 { return 1 }), Ignored: func(int) bool { return false }, Mean: true,
	}
	loss, logSumExp := entropy.Of(logits)

	dLogits := entropy.Grad(reference.Scalar(1), logits, logSumExp, entropy.TotalWeight())
	dy := reference.AveragePoolGrad(product(dLogits, reference.Transpose(dense)).Reshape(4, 1, 1, 16), everywhere, false, y.Dims)
	dConvolved, dScale, dOffset := norm.Grad(function.Grad(dy, y), convolved)
	c.loss, c.mean = c.endToEnd(loss), c.endToEnd(norm.Mean)
	for _, gradient := range []reference.Array{
		reference.ConvDataGrad(dConvolved, filters, c.conv.window(), x.Dims), reference.ConvFilterGrad(dConvolved, x, c.conv.window(), filters.Dims),
		dScale, dOffset, product(reference.Transpose(features), dLogits),
	} {
		c.gradients = append(c.gradients, c.endToEnd(gradient))
	}
}

// endToEnd sets a tolerance that is a share of the largest element, since some references take their operands as exact.
func (c *classifier) endToEnd(a reference.Array) reference.Array {
	share := 0x1p-12
	if c.dtype != executor.F32 {
		share = 0x1p-4
	}
	a.Slack = slices.Repeat([]float64{share * math.Max(slices.Max(a.Data), -slices.Min(a.Data))}, len(a.Data))
	return a
}

func (c *classifier) typeOf(operand int) executor.DType {
	if len(c.operands[operand].Dims) == 1 {
		return executor.F32
	}
	return c.dtype
}

// build adds both passes to the graph, and makes the loss an output.
func (c *classifier) build(operands []graph.Value) (gradients []graph.Value, mean graph.Value) {
	g := c.g
	y := g.Conv(operands[0], operands[1], graph.ConvOptions{Layout: c.layout, Padding: c.conv.pad})
	y, mean, _ = g.BatchNormTraining(y, operands[2], operands[3], graph.BatchNormOptions{Layout: c.layout})
	y = map[dnn.Activation]func(graph.Value) graph.Value{dnn.Relu: g.Relu, dnn.Tanh: g.Tanh}[c.activation](y)
	logits := g.MatMul(g.Reshape(g.GlobalAveragePool(y, c.layout), 4, 16), operands[4], graph.MatMulOptions{})
	labels := g.ConstantBytes(executor.I32.Shape(4), integerBytes(executor.I32, c.labels...))
	loss := g.CrossEntropy(logits, labels, graph.CrossEntropyOptions{})
	gradients = g.Gradients(loss, operands...)
	check(g.Err())
	c.yield("Loss", value{loss, c.loss})
	return gradients, mean
}

func classifierGradients(m *model) {
	c := newClassifier(m)
	var operands []graph.Value
	for i, name := range classifierOperands {
		operands = append(operands, m.typed(name, c.typeOf(i), c.operands[i]).Value)
	}
	gradients, _ := c.build(operands)
	for i, name := range classifierOperands {
		m.yield("D"+name, value{gradients[i], c.gradients[i]})
	}
}

// variable declares one whose tensor is checked after each run.
func (m *model) variable(name string, dtype executor.DType, before, after reference.Array) graph.Value {
	m.variables[name] = m.updated(name, dtype, before, after)
	return m.g.Variable(name, m.variables[name].Shape())
}

// trainingStep updates all the weights. In a half type, the network computes with the half copies of F32 weights.
func trainingStep(m *model, adam bool) {
	const momentum, taken = 0.5, 700
	c := newClassifier(m)
	operands := []graph.Value{m.given("X", c.operands[0]).Value}
	var parameters []graph.Parameter
	for i := 1; i < len(c.operands); i++ {
		name, w := classifierOperands[i], c.operands[i]
		before := reference.Trained{Value: w, Moment: m.normal(executor.F32, 0, 0.1, w.Dims...), SecondMoment: m.normal(executor.F32, 1, 0.1, w.Dims...)}
		after := before.SGD(c.gradients[i], learningRate, weightDecay, momentum, false)
		if adam {
			after = before.AdamW(c.gradients[i], taken+1, learningRate, weightDecay, 0.9, 0.999, 1e-8)
			m.variables[name+"/second_moment"] = m.updated(name+"/second_moment", executor.F32, before.SecondMoment, after.SecondMoment)
		}
		m.variables[name+"/moment"] = m.updated(name+"/moment", executor.F32, before.Moment, after.Moment)
		p := graph.Parameter{Variable: m.variable(name, executor.F32, w, after.Value)}
		if operands = append(operands, p.Variable); c.typeOf(i) != executor.F32 {
			p.Half = m.variable(name+"/half", m.dtype, w, after.Value)
			operands[i] = p.Half
		}
		parameters = append(parameters, p)
	}
	gradients, mean := c.build(operands)
	for i := range parameters {
		parameters[i].Gradient = gradients[1+i]
	}
	m.g.Assign(m.variable("Mean", executor.F32, reference.New(16), c.mean), mean)
	rate := m.typed("Rate", executor.F32, reference.Scalar(learningRate)).Value
	if !adam {
		m.g.SGD(rate, parameters, graph.SGDOptions{Momentum: momentum, WeightDecay: weightDecay})
		return
	}
	m.variables["Filters/steps"] = m.verbatim("Steps", executor.I64.Shape(), integerBytes(executor.I64, taken), integerBytes(executor.I64, taken+1))
	m.g.AdamW(rate, parameters, graph.AdamWOptions{WeightDecay: weightDecay})
}
