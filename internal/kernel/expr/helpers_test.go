package expr

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/half"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var (
	nan = math.NaN()
	inf = math.Inf(1)
)

func typesIn(set typeSet) (types []executor.DType) {
	for t := executor.Bool; t <= executor.C128; t++ {
		if set.has(t) {
			types = append(types, t)
		}
	}
	return types
}

// encode stores values as elements of a type. Integers wrap.
func encode(t executor.DType, values ...float64) (data []byte) {
	for _, v := range values {
		words := []uint64{uint64(int64(v)), 0}
		switch t {
		case executor.Bool:
			words[0] = bit(v != 0)
		case executor.F16:
			words[0] = uint64(half.ToF16(float32(v)))
		case executor.BF16:
			words[0] = uint64(half.ToBF16(float32(v)))
		case executor.F32, executor.C64:
			words[0] = uint64(math.Float32bits(float32(v))) * (1<<32 + 1)
		case executor.F64, executor.C128:
			words[0], words[1] = math.Float64bits(v), math.Float64bits(-v)
		}
		data = append(data, hostmem.Bytes(words)[:t.Size()]...)
	}
	return data
}

func decode(t executor.DType, data []byte) (values []float64) {
	for element := range slices.Chunk(data, t.Size()) {
		var word [1]uint64
		copy(hostmem.Bytes(word[:]), element)
		v, shift := float64(word[0]), 64-8*t.Size()
		switch {
		case t.IsSigned():
			v = float64(int64(word[0]) << shift >> shift)
		case t == executor.F16:
			v = float64(half.FromF16(uint16(word[0])))
		case t == executor.BF16:
			v = float64(half.FromBF16(uint16(word[0])))
		case t == executor.F32:
			v = float64(math.Float32frombits(uint32(word[0])))
		case t == executor.F64:
			v = math.Float64frombits(word[0])
		}
		values = append(values, v)
	}
	return values
}

// requireClose compares floats to a tolerance that is relative above 1, taking all NaNs as one, and the rest by bytes.
func requireClose(t require.TestingT, dtype executor.DType, want, got []byte, tolerance float64, what any) {
	if !dtype.IsFloat() {
		require.True(t, slices.Equal(want, got), "%v: %v differs", what, dtype)
		return
	}
	g := decode(dtype, got)
	for i, w := range decode(dtype, want) {
		if w != g[i] && (!math.IsNaN(w) || !math.IsNaN(g[i])) && (isInf(w) || !(math.Abs(w-g[i]) <= tolerance*max(1, math.Abs(w)))) {
			require.Failf(t, "values differ", "%v: %v element %d: want %v, got %v", what, dtype, i, w, g[i])
		}
	}
}

// evaluate returns the operands as the evaluator leaves copies of them.
func evaluate(t require.TestingT, p Primitive, operands [][]byte) [][]byte {
	e, err := NewEvaluator(p)
	require.NoError(t, err)
	operands = cloneAll(operands)
	require.NoError(t, e.Run(operands...))
	return operands
}

func cloneAll(operands [][]byte) (clones [][]byte) {
	for _, o := range operands {
		clones = append(clones, slices.Clone(o))
	}
	return clones
}

// randomOperands fills the outputs too, so that a write outside a view shows.
func randomOperands(p Primitive) (operands [][]byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, shape := range slices.Concat(p.Shapes()) {
		values := make([]float64, shape.Len())
		for i := range values {
			values[i] = float64(random.IntN(801)-400) / 4
			if shape.DType == executor.Bool {
				values[i] = float64(random.IntN(2))
			}
		}
		operands = append(operands, encode(shape.DType, values...))
	}
	return operands
}

// drawView lays the index space out in an operand, perhaps permuted, padded, reversed, stepped or broadcast.
func drawView(t *rapid.T, dims []int, dtype executor.DType, input bool) View {
	order := make([]int, len(dims))
	for d := range order {
		order[d] = len(dims) - 1 - d
	}
	style := rapid.SampledFrom([]string{"plain", "permuted", "broadcast", "wild"}).Draw(t, "style")
	if style == "permuted" || style == "wild" {
		order = rapid.Permutation(order).Draw(t, "order")
	}
	v, size := View{Strides: make([]int, len(dims))}, 1
	for _, d := range order {
		if input && (style == "broadcast" || style == "wild") && rapid.Bool().Draw(t, "repeats") {
			continue
		}
		step, before, after := 1, 0, 0
		if style == "wild" {
			step = rapid.SampledFrom([]int{1, 1, -1, 2}).Draw(t, "step")
			before, after = rapid.SampledFrom([]int{0, 1, 8}).Draw(t, "before"), rapid.SampledFrom([]int{0, 3, 8}).Draw(t, "after")
		}
		v.Strides[d], v.Offset = step*size, v.Offset+size*(before+pick(step < 0, dims[d]-1, 0))
		size *= before + dims[d]*magnitude(step) + after
	}
	v.Shape = dtype.Shape(size)
	return v
}

// programs makes random programs from the operations whose results are the same to the bit everywhere.
var programs = rapid.Custom(func(t *rapid.T) *Program {
	p := New()
	for range rapid.SampledFrom([]int{2, 3, 1, 4, 0}).Draw(t, "rank") {
		size := rapid.SampledFrom([]int{64, 17, 3, 40, 1, 8, 130, 2, 2500}).Draw(t, "size")
		p.Dims = append(p.Dims, pick(p.Points()*size > 20000, 2, size))
	}
	dtypes := rapid.SampledFrom(typesIn(reals))
	for range rapid.IntRange(1, 4).Draw(t, "inputs") {
		p.Load(drawView(t, p.Dims, dtypes.Draw(t, "type"), true))
	}
	p.Const(dtypes.Draw(t, "type"), rapid.SampledFrom([]float64{3, -1.5, 1e30, nan}).Draw(t, "value"))
	value := func() Ref { return Ref(len(p.Nodes) - 1 - rapid.IntRange(0, len(p.Nodes)-1).Draw(t, "value")) }
	for range rapid.IntRange(0, 8).Draw(t, "operations") {
		op := rapid.SampledFrom([]Op{Add, Sub, Max, Select, Less, Neg, Relu, Xor}).Draw(t, "op")
		dtype := rapid.SampledFrom(typesIn(table()[op].accepts&reals)).Draw(t, "type")
		args := make([]Ref, op.Arity())
		for i := range args {
			want := pick(op == Select && i == 0, executor.Bool, dtype)
			if args[i] = value(); p.Type(args[i]) != want {
				args[i] = p.Cast(want, args[i])
			}
		}
		p.Apply(op, args...)
	}
	// The first output depends on every input, so that no view goes untested.
	dtype := rapid.SampledFrom(typesIn(numbers)).Draw(t, "type")
	sum := p.Cast(dtype, value())
	for i := range p.Inputs {
		sum = p.Apply(Sub, p.Cast(dtype, Ref(i)), sum)
	}
	p.StoreAt(drawView(t, p.Dims, dtype, false), sum)
	for range rapid.IntRange(0, 2).Draw(t, "more outputs") {
		x := value()
		p.StoreAt(drawView(t, p.Dims, p.Type(x), false), x)
	}
	return p
})

// copies makes random programs that only move elements, of any type.
var copies = rapid.Custom(func(t *rapid.T) *Program {
	p := New(rapid.SliceOfN(rapid.SampledFrom([]int{32, 19, 2, 48}), 1, 3).Draw(t, "dims")...)
	dtype := rapid.SampledFrom(typesIn(anything)).Draw(t, "type")
	p.StoreAt(drawView(t, p.Dims, dtype, false), p.Load(drawView(t, p.Dims, dtype, true)))
	return p
})

// permutation transposes a contiguous operand: axis d of the result is its axis order[d].
func permutation(dtype executor.DType, dims []int, order ...int) *Program {
	p, v := New(), View{Shape: dtype.Shape(dims...)}
	for _, d := range order {
		p.Dims, v.Strides = append(p.Dims, dims[d]), append(v.Strides, v.Shape.Strides()[d])
	}
	p.Store(p.Load(v))
	return p
}

// addRelu is Relu of the sum of operands that broadcast to the first.
func addRelu(dtype executor.DType, shapes ...[]int) *Program {
	p := New(shapes[0]...)
	sum := p.Load(p.Broadcast(dtype.Shape(shapes[0]...)))
	for _, dims := range shapes[1:] {
		sum = p.Apply(Add, sum, p.Load(p.Broadcast(dtype.Shape(dims...))))
	}
	p.Store(p.Apply(Relu, sum))
	return p
}

func bytesOf[T any](values ...T) []byte { return hostmem.Bytes(values) }
