package gorgonia

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
)

func (t trial) slices(dims []int) (all []tensor.Slice) {
	for _, size := range dims {
		start := rapid.IntRange(0, size-1).Draw(t.T, "start")
		part := tensor.S(start, rapid.IntRange(start+1, size).Draw(t.T, "end"), rapid.IntRange(1, 2).Draw(t.T, "step"))
		all = append(all, rapid.SampledFrom([]tensor.Slice{part, nil}).Draw(t.T, "slice"))
	}
	return all
}

func TestViews(t *testing.T) {
	e := open(t)
	check(t, e, "share their elements", true, func(t trial) {
		d, slices, number := t.dense(true, t.dims...), t.slices(t.dims), t.number(true)
		x := upload(t, e, d)
		want, err := d.Slice(slices...)
		require.NoError(t, err)
		got, err := x.Slice(slices...)
		require.NoError(t, err)
		same := func(what string) {
			require.Equal(t, want.Shape(), got.Shape(), what)
			require.True(t, upload(t, e, want.(*tensor.Dense)).Eq(got), "%s: the view is %v, want %v", what, got, want)
			require.Equal(t, d.Data(), x.Data(), what)
		}
		same("at first")
		for _, whole := range []tensor.Tensor{d, x} {
			_, err := tensor.Neg(whole, tensor.UseUnsafe())
			require.NoError(t, err)
		}
		same("after a write to the parent")
		for _, view := range []tensor.View{want, got} {
			require.NoError(t, view.SetAt(number, make([]int, view.Dims())...))
		}
		same("after a write to the view")
	})

	x := upload(t, e, tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float32{1, 2, 3, 4, 5, 6})))
	rows, err := tensor.Narrow(x, 0, 1, 2)
	require.NoError(t, err)
	column, err := rows.Slice(nil, tensor.S(1))
	require.NoError(t, err)
	copied := column.Materialize()
	_, err = tensor.Add(column, column, tensor.WithIncr(column))
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 3, 12, 5, 18}, x.Data())
	rows.Zero()
	assert.Equal(t, []float32{0, 0}, column.Data())
	assert.Equal(t, []float32{4, 6}, copied.Data())

	assert.ErrorContains(t, rows.T(), "Materialize")
	_, err = x.Slice(tensor.S(3))
	assert.ErrorIs(t, err, executor.ErrInvalid)
	require.NoError(t, x.T())
	_, err = tensor.Neg(column)
	assert.ErrorContains(t, err, "transposed since")
	require.NoError(t, x.Free())
	_, err = tensor.Neg(column)
	assert.ErrorIs(t, err, executor.ErrClosed)
}

func TestJoins(t *testing.T) {
	type operands = []tensor.Tensor
	e := open(t)
	// either calls tensor's function on a *tensor.Dense, and our method on ours.
	either := func(std func(x operands) (tensor.Tensor, error), ours func(a *Tensor, b tensor.Tensor) (*Tensor, error)) func(operands) (tensor.Tensor, error) {
		return func(x operands) (tensor.Tensor, error) {
			if a, ok := x[0].(*Tensor); ok {
				return ours(a, x[1])
			}
			return std(x)
		}
	}
	check(t, e, "concat, stack and repeat", true, func(t trial) {
		axis, a, b := rapid.IntRange(0, len(t.dims)-1).Draw(t.T, "axis"), t.dense(true, t.dims...), t.dense(true, t.dims...)
		t.agree(either(func(x operands) (tensor.Tensor, error) { return tensor.Concat(axis, x[0], x[1]) },
			func(a *Tensor, b tensor.Tensor) (*Tensor, error) { return a.Concat(axis, b) }), a, b)
		t.agree(either(func(x operands) (tensor.Tensor, error) { return tensor.Stack(axis, x[0], x[1]) },
			func(a *Tensor, b tensor.Tensor) (*Tensor, error) { return a.Stack(axis, b) }), a, b)
		repeats := rapid.SliceOfN(rapid.IntRange(1, 3), t.dims[axis], t.dims[axis]).Draw(t.T, "repeats")
		t.agree(func(x operands) (tensor.Tensor, error) { return tensor.Repeat(x[0], axis, repeats...) }, a)
		t.agree(func(x operands) (tensor.Tensor, error) { return tensor.Repeat(x[0], tensor.AllAxes, 2) }, a)
	})
	check(t, e, "products and selections", false, func(t trial) {
		t.agree(either(func(x operands) (tensor.Tensor, error) { return tensor.Contract(x[0], x[1], []int{2, 0}, []int{0, 1}) },
			func(a *Tensor, b tensor.Tensor) (*Tensor, error) { return a.TensorMul(b, []int{2, 0}, []int{0, 1}) }), t.dense(true, 2, 3, 4), t.dense(true, 4, 2, 5))
		t.agree(either(func(x operands) (tensor.Tensor, error) { return tensor.Outer(x[0], x[1]) },
			func(a *Tensor, b tensor.Tensor) (*Tensor, error) { return a.Outer(b) }), t.dense(true, 3), t.dense(true, 4))
		table, indices := t.dense(true, 4, 3), tensor.New(tensor.WithBacking([]int{3, 0, 3}))
		t.agree(func(x operands) (tensor.Tensor, error) { return tensor.ByIndices(x[0], x[1], 0) }, table, indices)
		t.agree(func(x operands) (tensor.Tensor, error) { return tensor.ByIndicesB(x[0], x[1], x[2], 0) }, table, t.dense(true, 3, 3), indices)
	})

	x := upload(t, e, tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(2, 3)))
	_, stacking := x.Stack(3, x)
	_, joining := x.Concat(2, x)
	_, contracting := x.TensorMul(x, []int{0}, []int{1})
	_, repeating := tensor.Repeat(x, 0, -1)
	for _, err := range []error{stacking, joining, contracting, repeating} {
		assert.ErrorIs(t, err, executor.ErrInvalid)
	}
}
