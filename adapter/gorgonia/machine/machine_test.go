package machine_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gonum"
	"github.com/streamexec/streamexec/adapter/gorgonia/machine"
	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/platform/all"
)

// rig builds the same graph, with the same values, each time.
type rig struct {
	g      *G.ExprGraph
	dtype  tensor.Dtype
	random *rand.Rand
	inputs G.Nodes
}

func newRig(dtype tensor.Dtype) *rig {
	return &rig{g: G.NewGraph(), dtype: dtype, random: rand.New(rand.NewPCG(1, 2))}
}

// input has elements from 0.25 to 1.25.
func (r *rig) input(dims ...int) *G.Node {
	number := func() any { return reflect.ValueOf(r.random.Float64() + 0.25).Convert(r.dtype.Type).Interface() }
	name := G.WithName(string(rune('a' + len(r.inputs))))
	if len(dims) == 0 {
		r.inputs = append(r.inputs, G.NewScalar(r.g, r.dtype, name, G.WithValue(number())))
	} else {
		d := tensor.New(tensor.Of(r.dtype), tensor.WithShape(dims...))
		for i := range d.Size() {
			d.Set(i, number())
		}
		r.inputs = append(r.inputs, G.NewTensor(r.g, r.dtype, len(dims), name, G.WithValue(d)))
	}
	return r.inputs[len(r.inputs)-1]
}

func (r *rig) machine(t *testing.T, opts machine.Options) *machine.Machine {
	dev, err := executor.Open("")
	require.NoError(t, err)
	m, err := machine.New(t.Context(), dev, r.g, opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, m.Close())
		assert.Zero(t, dev.MemoryStats().InUse)
		assert.NoError(t, dev.Close())
	})
	return m
}

func numbers(v G.Value) (all []float64) {
	data := reflect.ValueOf(v.Data())
	if data.Kind() != reflect.Slice {
		return []float64{data.Float()}
	}
	for _, element := range data.Seq2() {
		all = append(all, element.Float())
	}
	return all
}

var must = G.Must

var networks = func() map[string]func(*rig) *G.Node {
	all := map[string]func(*rig) *G.Node{
		"dense layers": func(r *rig) *G.Node {
			sum := must(G.BroadcastSub(must(G.Mul(r.input(4, 3), r.input(3, 5))), must(G.Exp(r.input(1, 5))), nil, []byte{0}))
			return must(G.SoftMax(must(G.Mul(must(G.Rectify(sum)), r.input(5, 2)))))
		},
		"log softmax": func(r *rig) *G.Node { return must(G.LogSoftMax(r.input(3, 4))) },
		"vectors":     func(r *rig) *G.Node { return must(G.Mul(must(G.Mul(r.input(3, 4), r.input(4))), r.input(3))) },
		// Gorgonia rewrites the logarithms of a sigmoid, and removes nodes as it does.
		"binary cross-entropy": func(r *rig) *G.Node { return must(G.BinaryXent(must(G.Sigmoid(r.input(4))), r.input(4))) },
		"outer":                func(r *rig) *G.Node { return must(G.OuterProd(r.input(3), r.input(3))) },
		"batched":              func(r *rig) *G.Node { return must(G.BatchedMatMul(r.input(2, 3, 4), r.input(2, 4, 5))) },
		"contraction":          func(r *rig) *G.Node { return must(G.Tensordot([]int{1}, []int{0}, r.input(2, 3), r.input(3, 4))) },
		"scalars":              func(r *rig) *G.Node { return must(G.Add(must(G.Mul(r.input(), r.input(2, 3))), r.input())) },
		"reductions": func(r *rig) *G.Node {
			return must(G.Add(must(G.Max(r.input(3, 4), 1)), must(G.Mean(r.input(5, 3), 0))))
		},
		"slices": func(r *rig) *G.Node { return must(G.Slice(r.input(3, 6, 2), G.S(1), G.S(2, 5))) },
		"moves":  func(r *rig) *G.Node { return must(G.Concat(1, must(G.Transpose(r.input(2, 3))), r.input(3, 4))) },
		"rows by index": func(r *rig) *G.Node {
			return must(G.ByIndices(r.input(4, 3), G.NewConstant(tensor.New(tensor.WithBacking([]int{3, 0, 3})), G.In(r.g)), 0))
		},
		"convolution": func(r *rig) *G.Node {
			return must(G.Conv2d(r.input(2, 3, 7, 6), r.input(4, 3, 3, 2), tensor.Shape{3, 2}, []int{1, 0}, []int{2, 1}, []int{1, 2}))
		},
		"pooling": func(r *rig) *G.Node {
			return must(G.MaxPool2D(r.input(2, 3, 7, 6), tensor.Shape{3, 2}, []int{1, 1}, []int{2, 2}))
		},
	}
	for name, f := range map[string]func(*G.Node) (*G.Node, error){
		"abs": G.Abs, "sin": G.Sin, "cos": G.Cos, "log": G.Log, "log2": G.Log2, "square": G.Square, "sqrt": G.Sqrt, "inverse": G.Inverse,
		"inverse sqrt": G.InverseSqrt, "cube": G.Cube, "tanh": G.Tanh, "sigmoid": G.Sigmoid, "log1p": G.Log1p, "expm1": G.Expm1, "softplus": G.Softplus,
	} {
		all[name] = func(r *rig) *G.Node { return must(f(r.input(2, 3))) }
	}
	for name, f := range map[string]func(a, b *G.Node) (*G.Node, error){"divide": G.HadamardDiv, "power": G.Pow, "least": G.MinBetween, "greatest": G.MaxBetween} {
		all[name] = func(r *rig) *G.Node { return must(f(r.input(2, 3), r.input(2, 3))) }
	}
	return all
}()

// Two runs before each step show that gradients add up, and a second step that the solver's weights are used.
func TestTrainingAgreesWithTheTapeMachine(t *testing.T) {
	train := func(t *testing.T, r *rig, build func(*rig) *G.Node, newVM func(*rig) G.VM) (record []float64) {
		y := build(r)
		learned := r.inputs
		cost := must(G.Mean(must(G.HadamardProd(y, r.input(y.Shape()...)))))
		var read G.Value
		G.Read(y, &read)
		_, err := G.Grad(cost, learned...)
		require.NoError(t, err)
		r.inputs = learned
		vm, solver := newVM(r), G.NewVanillaSolver(G.WithLearnRate(0.05))
		for run := range 4 {
			require.NoError(t, vm.RunAll())
			record = append(record, numbers(read)...)
			for _, n := range learned {
				gradient, err := n.Grad()
				require.NoError(t, err)
				record = append(record, numbers(gradient)...)
			}
			if vm.Reset(); run%2 == 1 {
				require.NoError(t, solver.Step(G.NodesToValueGrads(learned)))
			}
		}
		return record
	}
	for name, build := range networks {
		for dtype, tolerance := range map[tensor.Dtype]float64{tensor.Float32: 2e-5, tensor.Float64: 1e-12} {
			t.Run(name+"/"+dtype.String(), func(t *testing.T) {
				want := train(t, newRig(dtype), build, func(r *rig) G.VM { return G.NewTapeMachine(r.g, G.BindDualValues(r.inputs...)) })
				got := train(t, newRig(dtype), build, func(r *rig) G.VM { return r.machine(t, machine.Options{DualValues: r.inputs}) })
				assert.InDeltaSlice(t, want, got, tolerance)
			})
		}
	}
}

func TestDropoutAndDraws(t *testing.T) {
	const n = 4000
	r := newRig(tensor.Float64)
	x := r.input(n)
	y := must(G.Dropout(x, 0.2))
	_, err := G.Grad(must(G.Sum(y)), x)
	require.NoError(t, err)
	// Gorgonia takes two random nodes of one shape for the same node.
	uniform, normal := must(G.Mean(G.UniformRandomNode(r.g, r.dtype, 2, 4, n))), must(G.Mean(must(G.Square(G.GaussianRandomNode(r.g, r.dtype, 1, 2, n+1)))))
	m := r.machine(t, machine.Options{Watch: G.Nodes{y}})
	for range 2 {
		require.NoError(t, m.RunAll())
		gradient, err := x.Grad()
		require.NoError(t, err)
		dropped, before, after := 0, numbers(x.Value()), numbers(y.Value())
		for i, factor := range numbers(gradient) {
			require.InDelta(t, factor*before[i], after[i], 1e-12)
			if require.Contains(t, []float64{0, 1.25}, factor); factor == 0 {
				dropped++
			}
		}
		assert.InDelta(t, 0.2*n, dropped, 200)
		assert.InDelta(t, 3, uniform.Value().Data(), 0.1)
		assert.InDelta(t, 5, normal.Value().Data(), 1)
	}
	require.NoError(t, y.Op().(G.TrainModeOp).SetTraining(false))
	require.NoError(t, m.RunAll())
	assert.Equal(t, x.Value().Data(), y.Value().Data())
}

func TestASliceThatMoves(t *testing.T) {
	r := newRig(tensor.Float32)
	x := r.input(3, 2)
	row := must(G.Slice(x, G.S(0)))
	m := r.machine(t, machine.Options{})
	for _, i := range []int{0, 2, 0} {
		require.NoError(t, G.UnsafeLet(row, G.S(i)))
		require.NoError(t, m.RunAll())
		assert.Equal(t, numbers(x.Value())[2*i:][:2], numbers(row.Value()))
	}
	require.NoError(t, G.UnsafeLet(row, G.S(7)))
	assert.ErrorIs(t, m.RunAll(), executor.ErrInvalid)
}

func TestMistakes(t *testing.T) {
	r := newRig(tensor.Float32)
	x := G.NewVector(r.g, r.dtype, G.WithShape(2), G.WithName("unset"))
	y := must(G.Neg(x))
	m := r.machine(t, machine.Options{})
	assert.ErrorContains(t, m.RunAll(), "input unset: it has no value")
	require.NoError(t, G.Let(x, tensor.New(tensor.WithBacking([]float32{1, 2}))))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, m.Run(ended), context.Canceled)
	assert.Nil(t, y.Value())

	must(G.Sparsemax(y))
	_, err := machine.New(t.Context(), nil, r.g, machine.Options{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "sparsemaxOp")
	for _, g := range []*G.ExprGraph{nil, G.NewGraph()} {
		_, err = machine.New(t.Context(), nil, g, machine.Options{})
		assert.ErrorIs(t, err, executor.ErrInvalid)
	}
}

func TestOperationsWithoutGradients(t *testing.T) {
	build := func(r *rig) G.Nodes {
		a, b, image := r.input(2, 3), r.input(2, 3), r.input(2, 3, 1, 8)
		results := G.Nodes{
			must(G.Sign(must(G.Sub(a, b)))), must(G.Ceil(a)), must(G.Floor(b)), must(G.GlobalAveragePool2D(image)),
			must(G.Conv1d(image, r.input(4, 3, 1, 3), 3, 1, 2, 1)), must(G.MaxPool1D(image, 2, 0, 2)),
		}
		for _, compare := range []func(a, b *G.Node, same bool) (*G.Node, error){G.Lt, G.Lte, G.Gt, G.Gte, G.Eq, G.Ne} {
			results = append(results, must(compare(a, b, true)))
		}
		return results
	}
	theirs, ours := newRig(tensor.Float64), newRig(tensor.Float64)
	want, got := build(theirs), build(ours)
	narrowed := must(G.ConvType(ours.inputs[0], G.Float64, G.Float32)) // The tape machine fails on this.
	require.NoError(t, G.NewTapeMachine(theirs.g, G.TraceExec()).RunAll())
	require.NoError(t, ours.machine(t, machine.Options{}).RunAll())
	for i := range want {
		assert.InDeltaSlice(t, numbers(want[i].Value()), numbers(got[i].Value()), 1e-12, want[i].Name())
	}
	assert.Equal(t, G.Float32, narrowed.Value().Dtype())
	assert.InDeltaSlice(t, numbers(ours.inputs[0].Value()), numbers(narrowed.Value()), 1e-7)
}

func TestTheTapeMachineCanUseTheGonumAdapter(t *testing.T) {
	dev, err := executor.Open("")
	require.NoError(t, err)
	impl, err := gonum.New(t.Context(), dev, gonum.Options{Threshold: &gonum.Threshold{Float32: 1, Float64: 1}})
	require.NoError(t, err)
	defer G.Use(G.WhichBLAS())
	G.Use(impl)
	r := newRig(tensor.Float32)
	must(G.Mul(r.input(8, 8), r.input(8, 8)))
	require.NoError(t, G.NewTapeMachine(r.g).RunAll())
	assert.EqualValues(t, 1, impl.Stats().Offloaded)
	assert.NoError(t, errors.Join(impl.Close(), dev.Close()))
}
