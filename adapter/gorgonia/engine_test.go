package gorgonia

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	_ "github.com/streamexec/streamexec/internal/testing/testenv"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

func open(t *testing.T) *Engine {
	dev, err := executor.Open("")
	require.NoError(t, err)
	e, err := NewEngine(dev, program.Options{})
	require.NoError(t, err)
	t.Cleanup(func() {
		if len(e.scopes) > 0 {
			assert.NoError(t, e.Close())
		}
		assert.NoError(t, dev.Synchronize(context.Background()))
		assert.NoError(t, dev.Close())
	})
	return e
}

func matrix() *tensor.Dense {
	return tensor.New(tensor.WithShape(2, 3), tensor.WithBacking([]float32{1, 2, 3, 4, 5, 6}))
}

func upload(t require.TestingT, e *Engine, d *tensor.Dense) *Tensor {
	x, err := e.Upload(d)
	require.NoError(t, err)
	return x
}

func TestMemoryIsFlat(t *testing.T) {
	const steps = 10_000
	e := open(t)
	dev, x, total := e.stream.Device(), upload(t, e, matrix()), upload(t, e, tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(2, 3)))
	var early executor.MemoryStats
	for i := range steps {
		require.NoError(t, e.Scope(func() error {
			doubled, err := tensor.Mul(x, float32(2))
			if err == nil {
				_, err = tensor.Add(doubled, x, tensor.WithIncr(total))
			}
			return err
		}))
		if i == 100 {
			early = dev.MemoryStats()
		}
	}
	assert.Equal(t, []float32{3 * steps, 6 * steps, 9 * steps, 12 * steps, 15 * steps, 18 * steps}, total.Data())
	late := dev.MemoryStats()
	assert.Equal(t, early.InUse, late.InUse)
	assert.Equal(t, early.Reserved, late.Reserved)
	assert.Len(t, e.scopes[0], 2)
}

func TestScopes(t *testing.T) {
	e := open(t)
	var kept, keptTwice, lost *Tensor
	require.ErrorIs(t, e.Scope(func() error {
		require.NoError(t, e.Scope(func() error {
			kept, keptTwice, lost = upload(t, e, matrix()), upload(t, e, matrix()), upload(t, e, matrix())
			kept.Keep()
			keptTwice.Keep()
			return upload(t, e, matrix()).Free()
		}))
		assert.True(t, kept.Eq(keptTwice))
		assert.Nil(t, lost.Data())
		keptTwice.Keep()
		assert.ErrorIs(t, e.Close(), executor.ErrInvalid)
		return io.EOF
	}), io.EOF)
	assert.Nil(t, kept.Data())
	assert.True(t, keptTwice.Eq(matrix()))

	assert.Panics(t, func() { _ = e.Scope(func() error { lost = upload(t, e, matrix()); panic("step") }) })
	require.ErrorIs(t, lost.Free(), executor.ErrClosed)

	require.NoError(t, e.Close())
	assert.Zero(t, e.stream.Device().MemoryStats().InUse)
	_, err := e.Upload(matrix())
	for _, err := range []error{err, e.Close(), e.Scope(nil), keptTwice.T()} {
		assert.ErrorIs(t, err, executor.ErrClosed)
	}
}

func TestRun(t *testing.T) {
	e := open(t)
	g := graph.New()
	in := g.Input("x", executor.F32.Shape(3, 2))
	g.Output("negated", g.Neg(in))
	g.Output("sum", g.ReduceSum(in, graph.ReduceOptions{}))
	p, err := program.Compile(t.Context(), e.stream.Device(), g, program.Options{})
	require.NoError(t, err)

	x := upload(t, e, matrix())
	_, err = e.Run(t.Context(), p, x)
	require.ErrorIs(t, err, executor.ErrInvalid)
	assert.Len(t, e.scopes[0], 1)

	require.NoError(t, x.Reshape(3, 2))
	out, err := e.Run(t.Context(), p, x)
	require.NoError(t, err)
	assert.Equal(t, tensor.Shape{3, 2}, out[0].Shape())
	assert.Equal(t, []float32{-1, -2, -3, -4, -5, -6}, out[0].Data())
	assert.Equal(t, float32(21), out[1].ScalarValue())
}
