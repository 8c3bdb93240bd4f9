package program_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// function is a graph whose inputs come with the point at which to differentiate it.
type function struct {
	*graph.Graph
	dtype  executor.DType
	inputs []graph.Value
	point  [][]float64
}

func (f *function) at(values []float64, dims ...int) graph.Value {
	v := f.Input(fmt.Sprint("x", len(f.inputs)), f.dtype.Shape(dims...))
	f.inputs, f.point = append(f.inputs, v), append(f.point, values)
	return v
}

// within spaces the elements evenly, so that no step of a difference changes which is the largest.
func (f *function) within(low, high float64, dims ...int) graph.Value {
	order := rand.New(rand.NewPCG(1, uint64(len(f.inputs)))).Perm(f.dtype.Shape(dims...).Len())
	values := make([]float64, len(order))
	for i, rank := range order {
		values[i] = low + (high-low)*(float64(rank)+0.37)/float64(len(order))
	}
	return f.at(values, dims...)
}

func (f *function) x(dims ...int) graph.Value { return f.within(-1, 1, dims...) }

// weighted sums y with a different weight for each element.
func (f *function) weighted(y graph.Value) graph.Value {
	flat := f.Cast(f.Reshape(y, -1), executor.F64)
	return f.ReduceSum(f.Mul(flat, f.Cos(f.Iota(flat.Shape(), 0))), graph.ReduceOptions{})
}

type functions map[string]func(*function) graph.Value

// checkDifferences compares every element of every gradient, unfused and fused, with a central difference.
func checkDifferences(t *testing.T, dtype executor.DType, all functions) {
	step, tolerance := 1e-6, 1e-6
	if dtype == executor.F32 {
		step, tolerance = 1.0/256, 2e-3
	}
	for name, build := range all {
		t.Run(name, func(t *testing.T) {
			r, f := newRig(t, "host"), &function{Graph: graph.New(), dtype: dtype}
			loss := f.weighted(build(f))
			f.Output("loss", loss)
			forward := r.compile(f.Graph, unfused)
			outputAll(f.Graph, f.Gradients(loss, f.inputs...)...)
			got := r.run(r.compile(f.Graph, unfused), f.point...)
			requireClose(t, got, r.run(r.compile(f.Graph, fused), f.point...))
			for i, values := range f.point {
				require.Equal(t, f.inputs[i].Shape(), forward.Inputs()[i].Shape)
				require.Len(t, got[1+i], len(values))
				for j, x := range values {
					values[j] = x + step
					above := r.run(forward, f.point...)[0][0]
					values[j] = x - step
					want := (above - r.run(forward, f.point...)[0][0]) / (2 * step)
					values[j] = x
					require.InDelta(t, want, got[1+i][j], tolerance*(1+math.Abs(want)), "input %d, element %d", i, j)
				}
			}
		})
	}
}

func TestElementwiseGradients(t *testing.T) {
	type G = graph.Graph
	all := functions{
		"leaky relu":   func(f *function) graph.Value { return f.LeakyRelu(f.x(6), 0.2) },
		"elu":          func(f *function) graph.Value { return f.Elu(f.x(6), 0.7) },
		"hard sigmoid": func(f *function) graph.Value { return f.HardSigmoid(f.x(9), 1.5, 0.4) },
		"add n":        func(f *function) graph.Value { x := f.x(2, 3); return f.AddN(x, f.x(3), x, f.x()) },
		"pow":          func(f *function) graph.Value { return f.Pow(f.within(0.5, 2, 2, 1), f.x(3)) },
		"square":       func(f *function) graph.Value { return f.Pow(f.at([]float64{-2, 0, 3}, 3), f.Fill(f.dtype.Shape(), 2)) },
		"unused":       func(f *function) graph.Value { f.x(2); return f.x(3) },
		"select": func(f *function) graph.Value {
			a, b := f.x(2, 3), f.x(3)
			return f.Select(f.Less(a, b), f.Exp(a), b)
		},
		"second order": func(f *function) graph.Value {
			x := f.x(4)
			return f.Gradients(f.ReduceSum(f.Mul(x, f.Sin(x)), graph.ReduceOptions{}), x)[0]
		},
	}
	for name, op := range map[string]func(*G, graph.Value) graph.Value{
		"neg": (*G).Neg, "abs": (*G).Abs, "sign": (*G).Sign, "floor": (*G).Floor, "ceil": (*G).Ceil, "round": (*G).Round,
		"reciprocal": (*G).Reciprocal, "exp": (*G).Exp, "expm1": (*G).Expm1, "sin": (*G).Sin, "cos": (*G).Cos, "erf": (*G).Erf,
		"relu": (*G).Relu, "relu6": (*G).Relu6, "sigmoid": (*G).Sigmoid, "tanh": (*G).Tanh, "softplus": (*G).Softplus,
		"gelu": (*G).Gelu, "gelu tanh": (*G).GeluTanh, "silu": (*G).Silu, "hard swish": (*G).HardSwish,
	} {
		all[name] = func(f *function) graph.Value { return op(f.Graph, f.within(-5, 8, 11)) }
	}
	for name, op := range map[string]func(*G, graph.Value) graph.Value{"sqrt": (*G).Sqrt, "rsqrt": (*G).Rsqrt, "log": (*G).Log, "log1p": (*G).Log1p} {
		all[name] = func(f *function) graph.Value { return op(f.Graph, f.within(0.2, 3, 5)) }
	}
	for name, op := range map[string]func(*G, graph.Value, graph.Value) graph.Value{
		"add": (*G).Add, "sub": (*G).Sub, "mul": (*G).Mul, "div": (*G).Div, "rem": (*G).Rem, "mod": (*G).Mod,
		"max": (*G).Max, "min": (*G).Min, "prelu": (*G).PRelu,
	} {
		all[name] = func(f *function) graph.Value { return op(f.Graph, f.within(-3, 2, 2, 1, 3), f.x(4, 1)) }
	}
	checkDifferences(t, executor.F64, all)
}

func TestTensorGradients(t *testing.T) {
	indices := func(f *function, dims ...int) graph.Value {
		return graph.Constant(f.Graph, []int32{1, -1, 0, 1}, dims...)
	}
	all := functions{
		"transpose": func(f *function) graph.Value { return f.Transpose(f.x(2, 3, 4), 1, 2, 0) },
		"broadcast": func(f *function) graph.Value { return f.Broadcast(f.x(3, 1), 2, 3, 4) },
		"concat":    func(f *function) graph.Value { return f.Concat(-1, f.x(2, 3), f.x(2, 0), f.x(2, 2)) },
		"tile":      func(f *function) graph.Value { return f.Tile(f.x(2, 3), 3, 2) },
		"slice": func(f *function) graph.Value {
			return f.Slice(f.x(4, 5, 3), graph.Range{Start: 1, End: -1}, graph.Range{Axis: -2, Start: -1, End: math.MinInt, Step: -2})
		},
		"pad value": func(f *function) graph.Value {
			return f.Pad(f.x(3, 3), graph.PadOptions{Before: []int{2, -1}, After: []int{0, 1}, Value: f.x()})
		},
		"gather":          func(f *function) graph.Value { return f.Gather(f.x(2, 3, 2), indices(f, 2, 2), 1) },
		"gather elements": func(f *function) graph.Value { return f.GatherElements(f.x(2, 3), indices(f, 2, 2), 1) },
		"gather nd":       func(f *function) graph.Value { return f.GatherND(f.x(2, 3, 2), indices(f, 2, 2)) },
		"scatter": func(f *function) graph.Value {
			return f.Scatter(f.x(3, 2), indices(f, 4), f.x(4, 2), 0, graph.ScatterAdd)
		},
		"cumsum": func(f *function) graph.Value { return f.CumSum(f.x(2, 4), 1, graph.ScanOptions{Exclusive: true}) },
		"top k":  func(f *function) graph.Value { y, _ := f.TopK(f.x(2, 5), 2, 1); return y },
		"product of zeros": func(f *function) graph.Value {
			return f.ReduceProd(f.at([]float64{2, 0, 3, 0, 0, 5}, 2, 3), graph.ReduceOptions{Axes: []int{1}})
		},
		"tied maximum": func(f *function) graph.Value { return f.ReduceMax(f.at([]float64{2, 1, 2}, 3), graph.ReduceOptions{}) },
	}
	for _, by := range []graph.Interpolation{graph.Nearest, graph.Linear, graph.Previous} {
		for _, align := range []graph.Alignment{graph.AlignCenters, graph.AlignCorners, graph.AlignStarts} {
			all[fmt.Sprint("resize ", by, align)] = func(f *function) graph.Value {
				return f.Resize(f.x(3, 2, 5), graph.ResizeOptions{Axes: []int{-1, 0}, Sizes: []int{3, 7}, Alignment: align, Interpolation: by})
			}
		}
	}
	for _, mode := range []graph.PadMode{graph.PadEdge, graph.PadReflect, graph.PadWrap} {
		all[fmt.Sprint("pad ", mode)] = func(f *function) graph.Value {
			return f.Pad(f.x(3, 4), graph.PadOptions{Before: []int{2, -1}, After: []int{1, 3}, Mode: mode})
		}
	}
	type G = graph.Graph
	for name, reduce := range map[string]func(*G, graph.Value, graph.ReduceOptions) graph.Value{
		"sum": (*G).ReduceSum, "mean": (*G).ReduceMean, "product": (*G).ReduceProd, "max": (*G).ReduceMax, "min": (*G).ReduceMin,
	} {
		for _, opts := range []graph.ReduceOptions{{}, {Axes: []int{0, -1}}, {Axes: []int{1}, KeepDims: true}} {
			all[fmt.Sprint(name, opts)] = func(f *function) graph.Value { return reduce(f.Graph, f.x(2, 3, 2), opts) }
		}
	}
	checkDifferences(t, executor.F64, all)
}

func TestMatMulGradients(t *testing.T) {
	all := functions{}
	for _, opts := range []graph.MatMulOptions{{}, {TransposeA: true}, {TransposeB: true}, {TransposeA: true, TransposeB: true}} {
		operand := func(f *function, dims []int, transposed bool) graph.Value {
			if n := len(dims); transposed && n > 1 {
				dims = append(dims[:n-2:n-2], dims[n-1], dims[n-2])
			}
			return f.x(dims...)
		}
		for _, dims := range [][2][]int{
			{{2, 3}, {3, 4}}, {{2, 2, 3}, {3, 4}}, {{2, 3}, {2, 3, 4}}, {{2, 1, 2, 3}, {2, 3, 4}}, {{3}, {2, 3, 4}}, {{2, 2, 3}, {3}}, {{3}, {3}},
		} {
			all[fmt.Sprint(dims, opts)] = func(f *function) graph.Value {
				return f.MatMul(operand(f, dims[0], opts.TransposeA), operand(f, dims[1], opts.TransposeB), opts)
			}
		}
	}
	checkDifferences(t, executor.F32, all)
}

func TestLayerGradients(t *testing.T) {
	two, one := []int{2}, []int{1}
	all := functions{
		"cast":      func(f *function) graph.Value { return f.Exp(f.Cast(f.x(3), executor.F64)) },
		"bias":      func(f *function) graph.Value { return f.BiasAddNCHW(f.BiasAdd(f.x(2, 3, 4), f.x(4)), f.x(3)) },
		"softmax":   func(f *function) graph.Value { return f.LogSoftmax(f.Softmax(f.x(2, 3, 4), 1), -1) },
		"plain rms": func(f *function) graph.Value { return f.RMSNorm(f.x(2, 5), graph.LayerNormOptions{Scale: f.x(5)}) },
		"offset":    func(f *function) graph.Value { return f.LayerNorm(f.x(2, 5), graph.LayerNormOptions{Offset: f.x(5)}) },
		"layer norm": func(f *function) graph.Value {
			return f.LayerNorm(f.Add(f.x(2, 2, 3), f.x(2, 2, 3)), graph.LayerNormOptions{Axes: 2, Scale: f.x(2, 3), Offset: f.x(2, 3)})
		},
		"attention": func(f *function) graph.Value {
			return f.Attention(f.x(1, 2, 3, 4), f.x(1, 2, 3, 4), f.x(1, 2, 3, 2), graph.AttentionOptions{Causal: true})
		},
		"attention cut from one tensor": func(f *function) graph.Value {
			all := f.x(2, 3, 4, 2)
			part := func(start, end int) graph.Value {
				return f.Transpose(f.Slice(all, graph.Range{Axis: 2, Start: start, End: end}), 0, 2, 1, 3)
			}
			q := part(0, 2)
			return f.Mul(q, f.Attention(q, part(2, 3), part(3, 4), graph.AttentionOptions{Causal: true, Mask: f.x(3, 3)}))
		},
		"attention cut in another order": func(f *function) graph.Value {
			all := f.x(1, 3, 3, 2)
			part := func(i int) graph.Value { return f.Slice(all, graph.Range{Axis: 2, Start: i, End: i + 1}) }
			return f.Attention(part(0), part(2), part(1), graph.AttentionOptions{SequenceFirst: true})
		},
		"attention bias": func(f *function) graph.Value {
			opts := graph.AttentionOptions{SequenceFirst: true, Causal: true, Diagonal: -1, Mask: f.x(4, 3, 2)}
			return f.Attention(f.x(2, 3, 4, 2), f.x(2, 2, 2, 2), f.x(2, 2, 2, 3), opts)
		},
		"attention bias that hides a row": func(f *function) graph.Value {
			mask := f.Add(f.x(3), graph.Constant(f.Graph, []float32{0, float32(math.Inf(-1))}, 2, 1))
			return f.Attention(f.x(1, 2, 2, 4), f.x(1, 2, 3, 4), f.x(1, 2, 3, 2), graph.AttentionOptions{Scale: 1.5, Mask: mask})
		},
		"masked attention": func(f *function) graph.Value {
			mask := graph.Constant(f.Graph, []float32{0.5, float32(math.Inf(-1)), 0})
			return f.Attention(f.x(1, 2, 2, 4), f.x(1, 3, 1, 4), f.x(1, 3, 1, 4), graph.AttentionOptions{SequenceFirst: true, Mask: mask})
		},
	}
	for _, reduction := range []dnn.Reduction{dnn.MeanLoss, dnn.SumLoss, dnn.EachLoss} {
		all[fmt.Sprint("cross-entropy ", reduction)] = func(f *function) graph.Value {
			opts := graph.CrossEntropyOptions{Reduction: reduction, Ignore: true, IgnoredLabel: 7}
			if reduction != dnn.SumLoss {
				opts.Weights = graph.Constant(f.Graph, []float32{1, 2, 0.5})
			}
			return f.CrossEntropy(f.x(4, 3), graph.Constant(f.Graph, []int32{2, 7, 0, 1}), opts)
		}
	}
	for _, layout := range []graph.Layout{graph.NHWC, graph.NCHW} {
		image := func(f *function) graph.Value { return f.x(2, 4, 4) }
		conv, norm := graph.ConvOptions{Layout: layout, Stride: two, Padding: one, Groups: 2}, graph.BatchNormOptions{Layout: layout}
		pool := graph.PoolOptions{Layout: layout, Window: []int{3}, Stride: two, Padding: one}
		for name, build := range (functions{
			"conv": func(f *function) graph.Value {
				biased := conv
				biased.Bias = f.x(6)
				return f.Conv(image(f), f.x(6, 2, 2), biased)
			},
			"conv transpose": func(f *function) graph.Value {
				return f.ConvTranspose(image(f), f.x(4, 3, 3), graph.ConvTransposeOptions{ConvOptions: conv, OutputPadding: one})
			},
			"max pool":     func(f *function) graph.Value { return f.MaxPool(image(f), pool) },
			"average pool": func(f *function) graph.Value { return f.AveragePool(image(f), pool) },
			"global pools": func(f *function) graph.Value {
				return f.Mul(f.GlobalMaxPool(image(f), layout), f.GlobalAveragePool(image(f), layout))
			},
			"batch norm": func(f *function) graph.Value {
				return f.BatchNorm(image(f), f.x(4), f.x(4), f.x(4), f.within(0.5, 2, 4), norm)
			},
			"batch statistics": func(f *function) graph.Value {
				y, mean, variance := f.BatchNormTraining(image(f), f.x(4), f.x(4), norm)
				return f.Concat(0, f.Reshape(f.Tanh(y), -1), mean, variance)
			},
			"group norm": func(f *function) graph.Value {
				return f.GroupNorm(image(f), 2, graph.GroupNormOptions{Layout: layout, Scale: f.x(4), Offset: f.x(4)})
			},
			"instance norm": func(f *function) graph.Value { return f.InstanceNorm(image(f), graph.GroupNormOptions{Layout: layout}) },
			"lrn": func(f *function) graph.Value {
				return f.LRN(image(f), graph.LRNOptions{Layout: layout, Size: 3, Alpha: 0.5, Beta: 0.75, Bias: 1})
			},
		}) {
			all[fmt.Sprint(name, " ", layout)] = build
		}
	}
	checkDifferences(t, executor.F32, all)
}

func TestStopGradient(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	x := g.Input("x", f32(2))
	// CumMax has no rule, and needs none behind the stop.
	loss := g.ReduceSum(g.Mul(x, g.StopGradient(g.CumMax(x, 0, graph.ScanOptions{}))), graph.ReduceOptions{})
	outputAll(g, g.Gradients(loss, x)...)
	assert.Equal(t, [][]float64{{3, 3}}, r.run(r.compile(g, fused), []float64{3, 2}))
}

func TestGradientsFollowNamedDimensions(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	// At the declared size of 1, nothing is broadcast and the mean divides by 2.
	x, w := g.Input("x", f32(g.Dim("batch", 1), 2)), g.Input("w", f32(1, 2))
	gradient := g.Gradients(g.ReduceMean(g.Mul(x, w), graph.ReduceOptions{}), w)[0]
	g.Output("twice", g.Add(gradient, gradient))
	opts := program.Options{Dims: map[string]int{"batch": 4}}
	assert.Equal(t, [][]float64{{3, 4}}, r.run(r.compile(g, opts), count(8)))

	rewritten, _, err := fusion.Apply(g, unfused.Fusion)
	require.NoError(t, err)
	_, err = program.Compile(t.Context(), r.dev, rewritten, opts)
	require.ErrorIs(t, err, executor.ErrInvalid)
	assert.ErrorContains(t, err, `the gradients were taken with "batch" at 1`)
}

func TestHalfMeanOfMoreThanItsTypeCanCount(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	x := g.Input("x", executor.F16.Shape(1<<17))
	outputAll(g, g.Gradients(g.ReduceMean(x, graph.ReduceOptions{}), x)...)
	assert.Equal(t, 1.0/(1<<17), r.run(r.compile(g, unfused))[0][0])
}

func TestBackwardFusionsArise(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	var weights []graph.Value
	weight := func(dims ...int) graph.Value {
		weights = append(weights, g.Input(fmt.Sprint("w", len(weights)), f32(dims...)))
		return weights[len(weights)-1]
	}
	layer := func(x graph.Value) graph.Value {
		y, _, _ := g.BatchNormTraining(g.Conv(x, weight(4, 3, 3, 4), graph.ConvOptions{Padding: []int{1}}), weight(4), weight(4), graph.BatchNormOptions{})
		return y
	}
	x := g.Relu(g.Mul(g.Input("x", f32(2, 4, 4, 4)), weight(4)))
	y := g.Relu(g.Add(layer(g.Relu(layer(x))), x))
	outputAll(g, g.Gradients(g.ReduceMean(y, graph.ReduceOptions{}), weights...)...)

	opts := fused
	opts.Fusion.Reduction = fusion.Off // It would take the last ReluGrad into the sum that follows.
	p := r.compile(g, opts)
	requireClose(t, r.run(r.compile(g, unfused)), r.run(p))
	fusions := p.Report().Fusion.Fusions
	assert.Equal(t, 2, fusions["bna"], "forward and backward, in %v", p.Report().Fusion)
	assert.Equal(t, 1, fusions["addnrelugrad"], "in %v", p.Report().Fusion)
}

func TestGradientErrors(t *testing.T) {
	sum := func(g *graph.Graph, x graph.Value) graph.Value { return g.ReduceSum(x, graph.ReduceOptions{}) }
	for _, c := range []struct {
		kind  error
		text  string
		build func(g *graph.Graph, x graph.Value)
	}{
		{errors.ErrUnsupported, `CumMax "peak": it has no gradient`, func(g *graph.Graph, x graph.Value) {
			g.Gradients(sum(g, g.CumMax(x, 0, graph.ScanOptions{}).Named("peak")), x)
		}},
		{executor.ErrInvalid, "the loss is f32[2], but must be one", func(g *graph.Graph, x graph.Value) { g.Gradients(x, x) }},
		{executor.ErrInvalid, "the loss is the zero Value", func(g *graph.Graph, x graph.Value) { g.Gradients(graph.Value{}, x) }},
		{executor.ErrInvalid, "value 1 belongs to another graph", func(g *graph.Graph, x graph.Value) {
			g.Gradients(sum(g, x), graph.New().Input("y", f32()))
		}},
		{executor.ErrInvalid, "only floating-point values", func(g *graph.Graph, x graph.Value) {
			g.Gradients(sum(g, x), g.Cast(x, executor.I32))
		}},
		{executor.ErrInvalid, "do not fit", func(g *graph.Graph, x graph.Value) { g.Gradients(g.Reshape(x, 1), x) }},
	} {
		g := graph.New()
		c.build(g, g.Input("x", f32(2)))
		require.ErrorIs(t, g.Err(), c.kind, c.text)
		assert.ErrorContains(t, g.Err(), c.text)
	}
}
