package machine

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gorgonia/internal/spell"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

type values = []graph.Value

// translator builds a graph of ours, node by node. Each value has the shape that gorgonia has inferred.
type translator struct {
	*graph.Graph
	random graph.RandomOptions
	// factors has, for each dropout's result, what its argument was multiplied by.
	factors map[*G.Node]graph.Value
}

// operation takes a node and its children's values. Its result need only have the right number of elements.
type operation func(t translator, n *G.Node, x values) graph.Value

var operations = map[string]operation{
	"input": translator.input, "constantTensor": translator.input, "constantScalar": translator.constant,
	"Iop": first, "reshapeOp": first, "dtConvOp": first,
	"elemUnaryOp": translator.unary, "elemBinOp": translator.binary, "minBetween": pairwise((*graph.Graph).Min), "maxBetween": pairwise((*graph.Graph).Max),
	"linAlgBinOp": translator.product, "tensordotOp": translator.contract,
	"sumOp": reduction((*graph.Graph).ReduceSum), "maxOp": reduction((*graph.Graph).ReduceMax), "sizeOp": translator.size,
	"repeatOp": translator.repeat, "transposeOp": translator.transpose, "concatOp": translator.concat,
	"sliceOp": translator.slice, "sliceIncrOp": translator.sliceGrad, "byIndicesOp": translator.pick, "byIndicesOpDiffOp": translator.pickGrad,
	"softmaxOp": translator.softmax, "softmaxDiffOp": translator.softmaxGrad,
	"dropoutOp": translator.dropout, "dropoutDiffOp": translator.dropoutGrad, "randomOp": translator.draw,
	"im2colOp": translator.patches, "col2imOp": translator.patchesGrad, "maxPoolOp": translator.maxPool, "maxPoolDiffOp": translator.maxPoolGrad,
	"globalAveragePoolOp": translator.globalAverage,
}

var dtypes = map[tensor.Dtype]executor.DType{
	tensor.Float64: executor.F64, tensor.Float32: executor.F32, tensor.Int: executor.I64, tensor.Int64: executor.I64,
	tensor.Int32: executor.I32, tensor.Byte: executor.U8, tensor.Bool: executor.Bool,
}

func checkOperations(nodes G.Nodes) error {
	missing := map[string]bool{}
	for _, n := range nodes {
		if operations[kindOf(n)] == nil {
			missing[kindOf(n)] = true
		} else if dtypes[n.Dtype()] == 0 {
			missing[fmt.Sprint(kindOf(n), " of ", n.Dtype())] = true
		}
	}
	if len(missing) > 0 {
		return errs.Unsupported("unsupported operations: %s", strings.Join(slices.Sorted(maps.Keys(missing)), ", "))
	}
	return nil
}

func shapeOf(n *G.Node) executor.Shape { return dtypes[n.Dtype()].Shape(n.Shape()...) }

// translate takes nodes that each come after their children.
func translate(nodes, results G.Nodes) (*graph.Graph, error) {
	t, made := translator{graph.New(), graph.RandomOptions{Seed: rand.Uint64()}, map[*G.Node]graph.Value{}}, map[*G.Node]graph.Value{}
	for _, n := range nodes {
		var x values
		for _, child := range children(n) {
			x = append(x, made[child])
		}
		y, want := operations[kindOf(n)](t, n, x), shapeOf(n)
		if y.Shape().DType != want.DType {
			y = t.Cast(y, want.DType)
		}
		if made[n] = t.reshape(y, want.Dims...); t.Err() != nil {
			return nil, fmt.Errorf("node %s: %w", n.Name(), t.Err())
		}
	}
	for i, n := range results {
		t.Output(strconv.Itoa(i), made[n])
	}
	return t.Graph, t.Err()
}

// reshape adds nothing where nothing changes, since a needless node would stand in the way of a fusion.
func (t translator) reshape(x graph.Value, dims ...int) graph.Value {
	if slices.Equal(x.Shape().Dims, dims) {
		return x
	}
	return t.Reshape(x, dims...)
}

func (t translator) fail(err error) graph.Value {
	(*ir.Graph)(t.Graph).Fail(nil, err)
	return graph.Value{}
}

func (t translator) number(like graph.Value, x float64) graph.Value {
	return t.Fill(like.Shape().DType.Shape(), x)
}

func first(_ translator, _ *G.Node, x values) graph.Value { return x[0] }

func (t translator) input(n *G.Node, _ values) graph.Value {
	return t.Input(strconv.FormatInt(n.ID(), 10), shapeOf(n))
}

func (t translator) constant(n *G.Node, _ values) graph.Value {
	if v := reflect.ValueOf(n.Value().Data()); v.CanFloat() {
		return t.Fill(shapeOf(n), v.Float())
	}
	return t.ConstantBytes(shapeOf(n), tensor.New(tensor.FromScalar(n.Value().Data())).Raw)
}

var functions = map[string]func(*graph.Graph, graph.Value) graph.Value{
	"abs": (*graph.Graph).Abs, "sign": (*graph.Graph).Sign, "ceil": (*graph.Graph).Ceil, "floor": (*graph.Graph).Floor,
	"sin": (*graph.Graph).Sin, "cos": (*graph.Graph).Cos, "exp": (*graph.Graph).Exp, "ln": (*graph.Graph).Log, "neg": (*graph.Graph).Neg,
	"sqrt": (*graph.Graph).Sqrt, "inv": (*graph.Graph).Reciprocal, "invSqrt": (*graph.Graph).Rsqrt, "cube": spell.Cube,
	"tanh": (*graph.Graph).Tanh, "sigmoid": (*graph.Graph).Sigmoid, "log1p": (*graph.Graph).Log1p, "expm1": (*graph.Graph).Expm1,
	"softplus": (*graph.Graph).Softplus,
	"square":   func(g *graph.Graph, x graph.Value) graph.Value { return g.Mul(x, x) },
	"log2": func(g *graph.Graph, x graph.Value) graph.Value {
		return g.Div(g.Log(x), g.Fill(x.Shape().DType.Shape(), math.Ln2))
	},
}

func (t translator) unary(n *G.Node, x values) graph.Value {
	if f := functions[n.Op().String()]; f != nil {
		return f(t.Graph, x[0])
	}
	return t.fail(errs.Unsupported("the function %s is not supported", n.Op()))
}

type operator = func(*graph.Graph, graph.Value, graph.Value) graph.Value

var operators = map[string]operator{
	"+": (*graph.Graph).Add, "-": (*graph.Graph).Sub, "⊙": (*graph.Graph).Mul, "÷": (*graph.Graph).Div, "^": (*graph.Graph).Pow,
	"<": (*graph.Graph).Less, ">": (*graph.Graph).Greater, "<=": (*graph.Graph).LessEqual, ">=": (*graph.Graph).GreaterEqual,
	"==": (*graph.Graph).Equal, "!=": (*graph.Graph).NotEqual,
}

func (t translator) binary(n *G.Node, x values) graph.Value {
	sign, _, _ := strings.Cut(n.Op().String(), " ")
	if f := operators[sign]; f != nil {
		return pairwise(f)(t, n, x)
	}
	return t.fail(errs.Unsupported("the operator %s is not supported", sign))
}

// pairwise broadcasts only a single element, and takes a vector, a row and a column for one shape, as gorgonia does.
func pairwise(f operator) operation {
	return func(t translator, n *G.Node, x values) graph.Value {
		for i, v := range x {
			if v.Shape().Len() == 1 {
				x[i] = t.reshape(v)
			} else {
				x[i] = t.reshape(v, n.Shape()...)
			}
		}
		return f(t.Graph, x[0], x[1])
	}
}

func (t translator) product(n *G.Node, x values) graph.Value {
	const matrixVector, inner, outer = 1, 2, 3
	opts := graph.MatMulOptions{TransposeA: field(n, "transA").Bool(), TransposeB: field(n, "transB").Bool()}
	switch field(n, "āBinaryOperator").Uint() {
	case matrixVector:
		return t.MatMul(x[0], t.Reshape(x[1], -1), opts)
	case inner:
		return t.MatMul(t.Reshape(x[0], -1), t.Reshape(x[1], -1), opts)
	case outer:
		return spell.Outer(t.Graph, x[0], x[1])
	}
	return t.MatMul(x[0], x[1], opts)
}

func (t translator) contract(n *G.Node, x values) graph.Value {
	return spell.Contract(t.Graph, x[0], x[1], intsField(n, "aAxes"), intsField(n, "bAxes"))
}

func reduction(f func(*graph.Graph, graph.Value, graph.ReduceOptions) graph.Value) operation {
	return func(t translator, n *G.Node, x values) graph.Value {
		return f(t.Graph, x[0], graph.ReduceOptions{Axes: intsField(n, "along")})
	}
}

func (t translator) globalAverage(_ *G.Node, x values) graph.Value {
	return t.ReduceMean(x[0], graph.ReduceOptions{Axes: []int{2, 3}})
}

func (t translator) size(n *G.Node, x values) graph.Value {
	size := 1
	if dims, axis := x[0].Shape().Dims, intField(n, "axis"); axis < len(dims) {
		size = dims[axis]
	}
	return t.Fill(shapeOf(n), float64(size))
}

// repeat takes its count from the result's shape.
func (t translator) repeat(n *G.Node, x values) graph.Value {
	shape := x[0].Shape()
	inner := executor.Shape{Dims: shape.Dims[min(intField(n, "along")+1, shape.Rank()):]}.Len()
	outer := shape.Len() / inner
	return t.Broadcast(t.Reshape(x[0], outer, 1, inner), outer, shapeOf(n).Len()/shape.Len(), inner)
}

func (t translator) transpose(n *G.Node, x values) graph.Value {
	return t.Transpose(x[0], intsField(n, "pattern")...)
}

func (t translator) concat(n *G.Node, x values) graph.Value {
	return t.Concat(intField(n, "axis"), x...)
}

// sliced returns what a node slices from x, given how many elements that has.
func (t translator) sliced(n *G.Node, x graph.Value, elements int) (r graph.Range, count int) {
	r.Axis = intField(n, "along")
	size := x.Shape().Dims[r.Axis]
	start, _, step, err := tensor.SliceDetails(sliceOf(n), size)
	if err != nil {
		t.fail(errs.Invalid("%w", err))
	}
	count, r.Start, r.Step = elements/(x.Shape().Len()/size), start, max(step, 1)
	r.End = start + (count-1)*r.Step + 1
	return r, count
}

func (t translator) slice(n *G.Node, x values) graph.Value {
	r, _ := t.sliced(n, x[0], shapeOf(n).Len())
	return t.Slice(x[0], r)
}

func (t translator) sliceGrad(n *G.Node, x values) graph.Value {
	r, count := t.sliced(n, x[0], x[1].Shape().Len())
	dims := slices.Clone(x[0].Shape().Dims)
	places := t.Slice(t.Iota(executor.I64.Shape(dims[r.Axis]), 0), graph.Range{Start: r.Start, End: r.End, Step: r.Step})
	dims[r.Axis] = count
	return spell.SelectGrad(t.Graph, x[0], t.reshape(x[1], dims...), places, r.Axis)
}

func (t translator) pick(n *G.Node, x values) graph.Value {
	return spell.Select(t.Graph, x[0], x[1], intField(n, "axis"))
}

func (t translator) pickGrad(n *G.Node, x values) graph.Value {
	return spell.SelectGrad(t.Graph, x[0], x[1], x[2], intField(n, "axis"))
}

// softmaxAxis is by default the last, but that of a column is the first.
func softmaxAxis(n *G.Node) int {
	if axis := intField(n, "axis"); axis != -1 || !n.Shape().IsColVec() {
		return axis
	}
	return 0
}

func (t translator) softmax(n *G.Node, x values) graph.Value {
	return spell.Softmax(t.Graph, x[0], softmaxAxis(n), field(n, "isLog").Bool())
}

func (t translator) softmaxGrad(n *G.Node, x values) graph.Value {
	return spell.SoftmaxGrad(t.Graph, x[1], t.reshape(x[2], n.Shape()...), softmaxAxis(n), field(n, "isLog").Bool())
}

func (t translator) dropout(n *G.Node, x values) graph.Value {
	if t.factors[n] = t.number(x[0], 1); field(n, "isTraining").Bool() {
		t.factors[n] = t.Dropout(t.Fill(x[0].Shape(), 1), field(n, "probability").Float(), t.random)
	}
	return t.Mul(x[0], t.factors[n])
}

// dropoutGrad is the true derivative. Gorgonia's own divides by the share that is dropped, and not by the share that is kept.
func (t translator) dropoutGrad(n *G.Node, x values) graph.Value {
	return t.Mul(t.reshape(x[2], n.Shape()...), t.factors[children(n)[1]])
}

func (t translator) draw(n *G.Node, _ values) graph.Value {
	const uniform, gaussian = 0, 1
	var y graph.Value
	a, b := field(n, "a").Float(), field(n, "b").Float()
	switch field(n, "which").Uint() {
	case uniform:
		y, b = t.RandomUniform(shapeOf(n), t.random), b-a
	case gaussian:
		y = t.RandomNormal(shapeOf(n), t.random)
	default:
		return t.fail(errs.Unsupported("binomial random numbers are not supported"))
	}
	return t.Add(t.Mul(y, t.number(y, b)), t.number(y, a))
}
