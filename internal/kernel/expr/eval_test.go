package expr

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// eachElement visits a view by its definition.
func eachElement(dims []int, v View, data []byte, visit func(element []byte)) {
	if len(dims) == 0 {
		visit(data[v.Offset*v.Shape.DType.Size():][:v.Shape.DType.Size()])
		return
	}
	for i := range dims[0] {
		eachElement(dims[1:], View{Shape: v.Shape, Offset: v.Offset + i*v.Strides[0], Strides: v.Strides[1:]}, data, visit)
	}
}

func TestViewsAreAsIfPackedFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := rapid.OneOf(programs, copies).Draw(t, "program")
		operands := randomOperands(p)
		flat, packed := &Program{Dims: []int{p.Points()}, Nodes: p.Nodes}, make([][]byte, len(operands))
		for i, v := range p.Operands() {
			eachElement(p.Dims, v, operands[i], func(e []byte) { packed[i] = append(packed[i], e...) })
			if i < len(p.Inputs) {
				flat.Inputs = append(flat.Inputs, flat.Broadcast(v.Shape.DType.Shape(p.Points())))
			} else {
				flat.Store(p.Outputs[i-len(p.Inputs)].Value)
			}
		}
		want, packed := cloneAll(operands), evaluate(t, flat, packed)
		for i, got := range evaluate(t, p, operands) {
			v := p.Operands()[i]
			eachElement(p.Dims, v, want[i], func(e []byte) { packed[i] = packed[i][copy(e, packed[i]):] })
			requireClose(t, v.Shape.DType, want[i], got, 0, i)
		}
	})
}

func TestRunsAgainWithNewBroadcastValues(t *testing.T) {
	e, err := NewEvaluator(addRelu(executor.F16, []int{2, 3}, []int{3}))
	require.NoError(t, err)
	x := encode(executor.F16, 1, 2, 3, 4, 5, 6)
	require.NoError(t, e.Run(x, encode(executor.F16, 10, 20, -5), x))
	require.NoError(t, e.Run(x, encode(executor.F16, 1, 0, 0), x))
	assert.Equal(t, []float64{12, 22, 0, 15, 25, 1}, decode(executor.F16, x))
}

func TestLargeResultsBypassTheCacheIntact(t *testing.T) {
	const rows = vector.Large/12 + 1
	e, err := NewEvaluator(addRelu(executor.F32, []int{rows, 3}, []int{3}))
	require.NoError(t, err)
	x := bytes.Repeat(bytesOf[float32](1, 2, 3), rows)
	require.NoError(t, e.Run(x, bytesOf[float32](10, 20, -5), x))
	assert.True(t, bytes.Equal(bytes.Repeat(bytesOf[float32](11, 22, 0), rows), x))
}

func TestOutputsMaySwapInputsInPlace(t *testing.T) {
	p := New(2)
	a, b := p.Load(p.Broadcast(executor.F32.Shape(2))), p.Load(p.Broadcast(executor.F32.Shape(2)))
	p.Store(b)
	p.Store(a)
	e, err := NewEvaluator(p)
	require.NoError(t, err)
	x, y := bytesOf[float32](1, 2), bytesOf[float32](3, 4)
	require.NoError(t, e.Run(x, y, x, y))
	assert.Equal(t, [][]byte{bytesOf[float32](3, 4), bytesOf[float32](1, 2)}, [][]byte{x, y})
}

func TestComplexSelect(t *testing.T) {
	p := New(2)
	mask, x := p.Load(p.Broadcast(executor.Bool.Shape(2))), p.Load(p.Broadcast(executor.C64.Shape(2)))
	p.Store(p.Apply(Select, mask, x, p.Const(executor.C64, 5)))
	got := evaluate(t, p, [][]byte{{1, 0}, bytesOf[complex64](1+2i, 3+4i), make([]byte, 16)})
	assert.Equal(t, bytesOf[complex64](1+2i, 5), got[2])
}

func TestMostOperands(t *testing.T) {
	p := addRelu(executor.I32, slices.Repeat([][]int{{3}}, MaxOperands-1)...)
	got := evaluate(t, p, slices.Repeat([][]byte{bytesOf[int32](1, -1, 2)}, MaxOperands))
	assert.Equal(t, bytesOf[int32](MaxOperands-1, 0, 2*(MaxOperands-1)), got[MaxOperands-1])
}

func TestRunChecksItsOperands(t *testing.T) {
	e, err := NewEvaluator(addRelu(executor.F32, []int{0, 3}, []int{3}))
	require.NoError(t, err)
	require.NoError(t, e.Run(nil, make([]byte, 12), nil))
	require.ErrorContains(t, e.Run(nil, nil), "3 operands, but 2")
	require.ErrorContains(t, e.Run(nil, make([]byte, 8), nil), "operand 1 has 8 bytes, but f32[3] needs 12")
}

func BenchmarkEvaluator(b *testing.B) {
	dims := []int{16, 56, 56, 64}
	for name, p := range map[string]*Program{
		"add/f32":       addRelu(executor.F32, dims, dims),
		"add/f16":       addRelu(executor.F16, dims, dims),
		"bias-last/f32": addRelu(executor.F32, dims, []int{64}),
		"bias-mid/f32":  addRelu(executor.F32, dims, []int{56, 1, 1}),
		"transpose/f32": permutation(executor.F32, dims, 0, 3, 1, 2),
	} {
		b.Run(name, func(b *testing.B) {
			e, err := NewEvaluator(p)
			require.NoError(b, err)
			operands := randomOperands(p)
			b.SetBytes(int64(len(slices.Concat(operands...))))
			for b.Loop() {
				require.NoError(b, e.Run(operands...))
			}
		})
	}
}
