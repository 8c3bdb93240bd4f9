package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

// classifier scores 3 classes from 4 features, through a normalised hidden layer.
var classifier = c.Model(17, c.Input("x", c.F32, "batch", 4), weights("w1=4,8 g=8 b=8 mean=8 w2=8,3"),
	c.Floats("variance", []int{8}, 1, 1, 1, 1, 1, 1, 1, 1), c.Floats("half", nil, 0.5), c.Ints("dims", -1, 8),
	std("MatMul", "x,w1,p"), std("BatchNormalization", "p,g,b,mean,variance,n"), std("Tanh", "n,t"), std("Reshape", "t,dims,hidden"),
	std("Mul", "hidden,half,h"), std("MatMul", "h,w2,logits"), std("Shape", "logits,size"), std("Reshape", "logits,size,r"),
	std("Softmax", "r,scores"), c.Output("scores", c.F32, "batch", 3))

func newStream(t *testing.T, dev *executor.Device) *executor.Stream {
	s, err := dev.NewStream()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// compiled returns a function that runs a graph on the inputs, and returns its outputs in order.
func compiled(t *testing.T, s *executor.Stream, g *graph.Graph, opts program.Options, inputs ...onnx.Tensor) func() []onnx.Tensor {
	prog, err := program.Compile(t.Context(), s.Device(), g, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, prog.Close()) })
	var in []*executor.Tensor
	for _, x := range inputs {
		tensor, err := executor.NewTensor(s, x.Shape)
		require.NoError(t, err)
		require.NoError(t, s.Write(tensor.Buffer(), x.Data))
		in = append(in, tensor)
	}
	out, err := prog.NewOutputs(s)
	require.NoError(t, err)
	return func() (results []onnx.Tensor) {
		require.NoError(t, prog.Run(t.Context(), s, in, out))
		for _, tensor := range out {
			result := onnx.Tensor{Shape: tensor.Shape(), Data: make([]byte, tensor.Shape().Size())}
			require.NoError(t, s.Read(t.Context(), result.Data, tensor.Buffer()))
			results = append(results, result)
		}
		return results
	}
}

func TestValuesByName(t *testing.T) {
	g, err := mustLoad(t, block).Graph(onnx.Bindings{DefaultDim: 1, Outputs: []string{"y"}})
	require.NoError(t, err)
	g.Output("best", g.ArgMax(g.Value("head/features:0"), 1, graph.ArgOptions{}))
	g.Output("folded", g.Value("flat"))
	g.Output("node", g.Value("relu"))
	got := compiled(t, newStream(t, open(t)), g, program.Options{}, tensor([]float32{1, 2, -9, 4}, 1, 1, 2, 2))()
	assert.Equal(t, []onnx.Tensor{
		tensor([]float32{1, 3, -19, 7, -1, -2, 9, -4}, 1, 2, 2, 2), tensor([]int64{6}, 1), tensor([]int64{1, -1}, 2),
		tensor([]float32{1, 3, 0, 7, 0, 0, 9, 0}, 1, 2, 2, 2),
	}, got)
	g.Value("absent")
	assert.ErrorContains(t, g.Err(), `no value named "absent"`)
}

func TestFineTuning(t *testing.T) {
	model, s := mustLoad(t, classifier), newStream(t, open(t))
	var names []string
	for _, weight := range model.Weights() {
		names = append(names, weight.Name)
	}
	require.Equal(t, []string{"w1", "g", "b", "w2"}, names)
	x, labels := noise(9, 6, 4), []int64{0, 1, 2, 2, 1, 0}
	bindings := onnx.Bindings{DefaultDim: 6, Variables: names}
	variables, err := model.Variables(t.Context(), s, names...)
	require.NoError(t, err)
	opts := program.Options{Variables: variables, Fusion: fusion.Options{Enable: fusion.On}}

	g, err := model.Graph(bindings)
	require.NoError(t, err)
	g.Output("classes", g.ArgMax(g.Value("scores"), 1, graph.ArgOptions{}))
	classify := compiled(t, s, g, opts, x)
	original, err := model.Run(t.Context(), s.Device(), tensors{"x": x}, program.Options{})
	require.NoError(t, err)
	assert.InDeltaSlice(t, elements[float32](t, original["scores"]), elements[float32](t, classify()[0]), 1e-5)
	require.NotEqual(t, labels, elements[int64](t, classify()[1]))

	bindings.Outputs = []string{}
	g, err = model.Graph(bindings)
	require.NoError(t, err)
	loss := g.CrossEntropy(g.Value("logits"), graph.Constant(g, labels), graph.CrossEntropyOptions{})
	g.Output("loss", loss)
	var values []graph.Value
	for _, name := range names {
		values = append(values, g.Value(name))
	}
	var parameters []graph.Parameter
	for i, gradient := range g.Gradients(loss, values...) {
		parameters = append(parameters, graph.Parameter{Variable: values[i], Gradient: gradient})
	}
	g.AdamW(g.Fill(executor.F32.Shape(), 0.05), parameters, graph.AdamWOptions{})
	require.NoError(t, variables.Allocate(s, g))
	step := compiled(t, s, g, opts, x)
	for range 100 {
		step()
	}
	assert.Less(t, elements[float32](t, step()[0])[0], float32(0.05))
	assert.Equal(t, labels, elements[int64](t, classify()[1]))
}

func TestVariablesAndOutputsRefuse(t *testing.T) {
	for want, b := range map[string]onnx.Bindings{
		`variable "x": the model has no initializer`: {Variables: []string{"x"}},
		`variable "dims": its elements decide`:       {Variables: []string{"dims"}},
		`variable "g": it is given twice`:            {Variables: []string{"g", "g"}},
		`nothing produces "logit"`:                   {Outputs: []string{"logit"}},
	} {
		b.DefaultDim = 1
		_, err := mustLoad(t, classifier).Graph(b)
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}
