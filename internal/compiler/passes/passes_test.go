package passes_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/onnx"
)

// grower builds a random NCHW graph. Its images all have one shape, so any can feed any node. Axes are often of equal
// size, so that a wrong one changes results and not just shapes.
type grower struct {
	*net
	t      *rapid.T
	dims   []int
	images []value
}

func pick[T any](t *rapid.T, options ...T) T {
	return options[rapid.IntRange(0, len(options)-1).Draw(t, "pick")]
}

func (r *grower) image() value {
	return pick(r.t, r.images[len(r.images)-1], r.images[len(r.images)-1], pick(r.t, r.images...))
}

func (r *grower) axis() int { return rapid.IntRange(-len(r.dims), len(r.dims)-1).Draw(r.t, "axis") }

func (r *grower) operand(dims ...int) value { return pick(r.t, r.weights, r.weights, r.input)(dims...) }

func (r *grower) vector() value { return r.operand(r.dims[1]) }

// partial broadcasts to an image.
func (r *grower) partial() value {
	dims := slices.Clone(r.dims)
	for i := range dims {
		dims[i] = pick(r.t, 1, dims[i])
	}
	return r.operand(dims[rapid.IntRange(0, len(dims)).Draw(r.t, "dropped"):]...)
}

// scaled may add what can be folded, or nearly.
func (r *grower) scaled(v value) value {
	channel := func() value {
		return r.weights(append([]int{r.dims[1]}, slices.Repeat([]int{1}, len(r.dims)-2)...)...)
	}
	divide := func(a, b value) value { return r.Div(a, r.Exp(b)) }
	for range pick(r.t, 2, 1, 0, 4) {
		op := pick(r.t, r.Mul, r.Add, r.Sub, divide)
		if pick(r.t, false, false, false, true) {
			r.yield(v)
		}
		v = op(v, pick(r.t, channel, channel, r.partial)())
	}
	return v
}

func (r *grower) conv() value {
	size := pick(r.t, 1, 3)
	w := r.operand(append([]int{r.dims[1], r.dims[1]}, slices.Repeat([]int{size}, len(r.dims)-2)...)...)
	opts := graph.ConvOptions{Layout: graph.NCHW, Padding: []int{size / 2}, Bias: pick(r.t, value{}, r.vector())}
	if pick(r.t, false, false, true) {
		return r.scaled(r.ConvTranspose(r.image(), w, graph.ConvTransposeOptions{ConvOptions: opts}))
	}
	return r.scaled(r.Conv(r.image(), w, opts))
}

func (r *grower) norm() value {
	x, scale, opts := r.image(), r.vector(), graph.BatchNormOptions{Layout: graph.NCHW, Epsilon: .5}
	switch pick(r.t, "inference", "training", "group", "lrn", "bias") {
	case "inference":
		return r.scaled(r.BatchNorm(x, scale, r.vector(), r.vector(), r.Sigmoid(r.vector()), opts))
	case "training":
		y, mean, variance := r.BatchNormTraining(x, scale, r.vector(), opts)
		dx, dscale, _ := r.BatchNormGrad(y, x, scale, mean, variance, graph.BatchNormGradOptions{Layout: graph.NCHW, Epsilon: .5})
		r.yield(mean, dscale)
		return dx
	case "group":
		return r.InstanceNorm(x, graph.GroupNormOptions{Layout: graph.NCHW, Epsilon: .5, Scale: scale})
	case "lrn":
		return r.LRN(x, graph.LRNOptions{Layout: graph.NCHW, Size: 3, Alpha: .5, Beta: .75, Bias: 2})
	}
	return pick(r.t, r.BiasAddNCHW(x, scale), r.BiasAdd(x, r.operand(r.dims[len(r.dims)-1])))
}

func (r *grower) pool() value {
	x, opts := r.image(), graph.PoolOptions{Layout: graph.NCHW, Window: []int{3}, Padding: []int{1}}
	return pick(r.t, r.MaxPool(x, opts), r.AveragePool(x, opts), r.Mul(x, r.Sigmoid(r.GlobalAveragePool(x, graph.NCHW))))
}

func (r *grower) elementwise() value {
	x := r.image()
	return pick(r.t, r.Add(r.Tanh(x), r.Tanh(x)), r.Sub(r.partial(), x), r.Max(x, r.image()), r.Relu(x), r.Softmax(x, r.axis()),
		r.Add(x, r.Broadcast(r.partial(), r.dims...)))
}

func (r *grower) reduce() value {
	x, axes := r.image(), rapid.Permutation([]int{0, 1, 2, 3}[:len(r.dims)]).Draw(r.t, "axes")
	axes = axes[:rapid.IntRange(0, len(axes)).Draw(r.t, "count")]
	r.yield(r.ReduceMax(x, graph.ReduceOptions{Axes: axes}))
	return r.Sub(x, r.ReduceMean(x, graph.ReduceOptions{Axes: axes, KeepDims: true}))
}

func (r *grower) move() value {
	x, axis, rank := r.image(), r.axis(), len(r.dims)
	size, none, one := r.dims[(axis+rank)%rank], make([]int, rank), make([]int, rank)
	one[(axis+rank)%rank] = 1
	switch pick(r.t, "concat", "pad", "resize", "transpose") {
	case "concat":
		x = r.Concat(axis, x, r.image())
	case "pad":
		x = r.Pad(x, graph.PadOptions{Before: none, After: one})
	case "resize":
		x = r.Resize(x, graph.ResizeOptions{Axes: []int{axis}, Sizes: []int{2 * size}})
	default:
		for range 2 {
			x = r.Transpose(x, rapid.Permutation([]int{0, 1, 2, 3}[:rank]).Draw(r.t, "perm")...)
		}
		return r.Reshape(r.Reshape(x, -1), r.dims...)
	}
	return r.Slice(x, graph.Range{Axis: axis, Start: 1, End: size + 1})
}

func grow(t *rapid.T) *ir.Graph {
	r := &grower{net: newNet(), t: t, dims: []int{pick(t, 3, 2, 1, 0), pick(t, 3, 4, 1), pick(t, 3, 1, 5), pick(t, 3, 2)}[:pick(t, 4, 3)]}
	r.images = []value{r.input(r.dims...), r.input(r.dims...)}
	r.images = append(r.images, r.conv())
	for range rapid.IntRange(2, 6).Draw(t, "layers") {
		r.images = append(r.images, pick(t, r.move, r.norm, r.reduce, r.elementwise, r.pool, r.conv)())
	}
	g := r.yield(r.images[len(r.images)-1], r.image())
	require.NoError(t, g.Err())
	return g
}

func TestEachPassKeepsTheResults(t *testing.T) {
	changed := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		g := grow(t)
		simple, err := passes.Simplify(t.Context(), g)
		require.NoError(t, err)
		want, last := evaluate(t, g), simple
		requireSame(t, g, simple, want, 0)
		check := func(name string, next *ir.Graph, share float64) {
			if next.String() != last.String() {
				changed[name]++
				requireSame(t, g, next, want, share)
			}
			last = next
		}
		check("scales", run(t, g, passes.Options{}), 1e-4)
		check("layout", run(t, g, passes.Options{Layout: passes.ChannelsLast}), 1e-4)
		check("precision", run(t, g, passes.Options{Layout: passes.ChannelsLast, Precision: executor.F16}), 3e-2)
	})
	for _, name := range []string{"scales", "layout", "precision"} {
		assert.Greater(t, changed[name], 10, "graphs that %s changed", name)
	}
}

func TestLightModels(t *testing.T) {
	for _, name := range []string{"squeezenet", "resnet50", "densenet121"} {
		model, err := onnx.Load(testenv.Data(t, "onnx/light/light_"+name+".onnx"))
		require.NoError(t, err)
		built, err := model.Graph(onnx.Bindings{})
		require.NoError(t, err)
		g := run(t, (*ir.Graph)(built), passes.Options{Layout: passes.ChannelsLastIfFaster, Precision: executor.F16})
		counts := kinds(g)
		assert.Equal(t, 1, counts["Transpose"], "%s transposes only its input", name)
		assert.Equal(t, 2, counts["Cast"], "%s casts only at its ends", name)
		assert.Zero(t, counts["Mul"], name)
		for _, n := range g.Nodes() {
			if conv, ok := n.Op.(ir.Conv); ok {
				assert.Equal(t, graph.NHWC, conv.Layout, n)
				assert.Equal(t, executor.F16, n.Shapes[0].DType, n)
			}
		}
	}
}

func TestWorkGrowsLinearly(t *testing.T) {
	allocations := func(layers int) float64 {
		n := newNet()
		x, w := n.input(2, 3, 4, 4), n.weights(3, 3, 1, 1)
		for range layers {
			x = n.Add(x, n.Relu(n.Mul(n.Conv(x, w, nchw), n.weights(3, 1, 1))))
		}
		g := n.yield(x)
		return testing.AllocsPerRun(1, func() {
			run(t, g, passes.Options{Layout: passes.ChannelsLastIfFaster, Precision: executor.BF16})
		})
	}
	assert.InEpsilon(t, 10*allocations(50), allocations(500), 0.1)
}

func TestRefusals(t *testing.T) {
	n := newNet()
	g := n.yield(n.Relu(n.Add(n.input(2), n.input(2))))
	_, err := passes.Run(t.Context(), g, passes.Options{Precision: executor.I8})
	require.ErrorIs(t, err, executor.ErrInvalid)
	require.ErrorContains(t, err, "precision is i8")

	fused, _, err := fusion.Apply(n.Graph, fusion.Options{Enable: fusion.On, AddRelu: fusion.On})
	require.NoError(t, err)
	assert.Same(t, (*ir.Graph)(fused), run(t, (*ir.Graph)(fused), passes.Options{Layout: passes.ChannelsLast}))
	_, err = passes.Run(t.Context(), (*ir.Graph)(fused), passes.Options{Precision: executor.F16})
	require.ErrorIs(t, err, executor.ErrInvalid)
}
