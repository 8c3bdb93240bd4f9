// Package graphtest grows seeded random graphs out of fusion patterns and near misses, for comparing fused programs
// with unfused ones.
package graphtest

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
)

type value = graph.Value

// Switches returns each pattern's field of the options, by the pattern's name.
func Switches(o *fusion.Options) map[string]*fusion.Switch {
	return map[string]*fusion.Switch{
		"cbna": &o.CBNA, "convadd": &o.ConvAdd, "cba": &o.CBA, "convbias": &o.ConvBias, "convact": &o.ConvAct,
		"bnadd": &o.BNAdd, "bna": &o.BNA,
		"attention": &o.Attention, "addnorm": &o.AddNorm, "layernorm": &o.LayerNorm, "softmax": &o.Softmax,
		"matmul": &o.MatMul, "gelu": &o.Gelu, "addrelu": &o.AddRelu, "addnrelugrad": &o.AddNReluGrad,
		"fma": &o.FMA, "reduction": &o.Reduction, "chain": &o.Chain, "quantized": &o.Quantized,
	}
}

// grower's images all have one shape, so any can feed any node.
type grower struct {
	*graph.Graph
	random *rand.Rand
	// tidy rules out near misses, shared values and NaN.
	tidy    bool
	dtype   executor.DType
	layout  graph.Layout
	dims    []int
	images  []value
	inputs  [][]float64
	outputs int
}

func newGrower(seed uint64, dtype executor.DType) *grower {
	r := &grower{Graph: graph.New(), random: rand.New(rand.NewPCG(seed, 1)), dtype: dtype}
	r.layout = pick(r, graph.NHWC, graph.NCHW)
	return r
}

// Random returns an F32 graph of up to the given number of patterns, and the elements of each of its inputs.
// It has broadcasts, shared values and several outputs, and may have empty axes and NaN.
func Random(seed uint64, patterns int) (*graph.Graph, [][]float64) {
	r := newGrower(seed, executor.F32)
	r.dims = []int{pick(r, 2, 3, 2, 3, 1, 0), pick(r, 3, 1, 4), pick(r, 3, 4, 1, 7)}
	r.images = []value{r.input(r.dims...), r.input(r.dims...)}
	makers := r.makers()
	for i := range patterns {
		v := makers[pick(r, slices.Sorted(maps.Keys(makers))...)]()
		if r.images = append(r.images, v); i == patterns-1 || pick(r, true, false) {
			r.output(v)
		}
	}
	r.output(r.image())
	return r.Graph, r.inputs
}

// Pattern is [Random] for a graph of any floating-point type, with one spelling of a pattern that [Switches] names,
// or of "bnadd-training".
func Pattern(name string, seed uint64, dtype executor.DType) (*graph.Graph, [][]float64) {
	r := newGrower(seed, dtype)
	r.tidy, r.dims = true, []int{2, 24, 16}
	r.output(r.makers()[name]())
	return r.Graph, r.inputs
}

func pick[T any](r *grower, options ...T) T { return options[r.random.IntN(len(options))] }

// miss reports whether to spoil a pattern here.
func (r *grower) miss() bool { return !r.tidy && r.random.IntN(8) == 0 }

func (r *grower) output(v value) {
	r.outputs++
	r.Output(strconv.Itoa(r.outputs), v)
}

// finite adds an input whose elements every type holds exactly.
func (r *grower) finite(shape executor.Shape, deviation float64) value {
	data := make([]float64, shape.Len())
	for i := range data {
		fraction, exponent := math.Frexp(r.random.NormFloat64() * deviation)
		data[i] = math.Ldexp(math.Round(fraction*128), max(exponent, -12)-7)
	}
	r.inputs = append(r.inputs, data)
	return r.Input(strconv.Itoa(len(r.inputs)), shape)
}

func (r *grower) input(dims ...int) value {
	v := r.finite(r.dtype.Shape(dims...), 1)
	if data := r.inputs[len(r.inputs)-1]; len(data) > 0 && r.miss() && pick(r, true, false, false) {
		data[len(data)/2] = math.NaN()
	}
	return v
}

// weights keep a sum of n products near the size of its terms.
func (r *grower) weights(n int, dims ...int) value {
	return r.finite(r.dtype.Shape(dims...), 1/math.Sqrt(float64(n)))
}

func (r *grower) number(x float64) value {
	if r.miss() {
		x *= 1.5
	}
	if r.dtype == executor.F32 && pick(r, true, false) {
		return r.Reshape(graph.Constant(r.Graph, []float32{float32(x)}))
	}
	return r.Fill(r.dtype.Shape(), x)
}

func (r *grower) image() value {
	if r.tidy {
		return r.input(r.dims...)
	}
	return pick(r, r.images...)
}

// share may let later nodes read a value, or make it an output, even if it is inside a pattern.
func (r *grower) share(v value) value {
	switch {
	case !r.miss():
	case slices.Equal(v.Shape().Dims, r.dims) && pick(r, true, true, false):
		r.images = append(r.images, v)
	default:
		r.output(v)
	}
	return v
}

// small adds an input that broadcasts to dims.
func (r *grower) small(dims []int) value {
	dims = slices.Clone(dims)
	for i := range dims {
		dims[i] = pick(r, 1, dims[i])
	}
	return r.input(dims[r.random.IntN(len(dims)+1):]...)
}

// either applies an operation to its operands in either order.
func (r *grower) either(op func(a, b value) value, a, b value) value {
	if pick(r, true, false) {
		a, b = b, a
	}
	return r.share(op(a, b))
}

// maybe applies a step, or leaves it out.
func (r *grower) maybe(step func(value) value, v value) value {
	if pick(r, true, true, false) {
		return step(v)
	}
	return v
}
