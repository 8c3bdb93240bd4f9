package dnn_test

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

func TestAttentionShapes(t *testing.T) {
	for want, config := range map[string]dnn.AttentionConfig{
		"f32[2 4 5 3] f32[2 4 5] []":       {Q: f32(2, 4, 5, 8), K: f32(2, 2, 7, 8), V: f32(2, 2, 7, 3)},
		"f32[2 5 4 3] f32[2 4 5] []":       {Q: f32(2, 5, 4, 8), K: f32(2, 7, 2, 8), V: f32(2, 7, 2, 3), Layout: dnn.SequenceFirst},
		"f32[2 5 4 3] f32[2 4 5] [2 5 54]": {Q: f32(2, 5, 4, 8), K: f32(2, 5, 2, 8), V: f32(2, 5, 2, 3), Layout: dnn.PackedQKV},
	} {
		got, err := config.Shapes()
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(got.Y, got.LogSumExp, got.QKV.Dims))
	}
}

func TestAttentionRefusesConfigs(t *testing.T) {
	f, x := newFixture(t), f32(2, 4, 5, 8)
	for message, change := range map[string]func(*dnn.AttentionConfig){
		"must each have 4 axes":              func(c *dnn.AttentionConfig) { c.V = f32(2, 5, 8) },
		"must be of one type":                func(c *dnn.AttentionConfig) { c.K.DType = executor.F16 },
		"may differ only in their last axis": func(c *dnn.AttentionConfig) { c.V = f32(2, 4, 6, 8) },
		"must agree in batch and in size":    func(c *dnn.AttentionConfig) { c.K = f32(2, 4, 5, 7) },
		"at least one element":               func(c *dnn.AttentionConfig) { c.V = f32(2, 4, 5, 0) },
		"6 heads of Q are not a multiple":    func(c *dnn.AttentionConfig) { c.Q = f32(2, 6, 5, 8) },
		"3 queries and 4 keys cannot be":     func(c *dnn.AttentionConfig) { c.Q, c.Layout = f32(2, 3, 5, 8), dnn.PackedQKV },
		"AttentionLayout(3) is not a layout": func(c *dnn.AttentionConfig) { c.Layout = 3 },
		"scale NaN must be finite":           func(c *dnn.AttentionConfig) { c.Scale = math.NaN() },
		"Causal is not set":                  func(c *dnn.AttentionConfig) { c.Diagonal = 1 },
		"must be i32 or i64":                 func(c *dnn.AttentionConfig) { c.Lengths = executor.U8 },
		"Pages needs Lengths":                func(c *dnn.AttentionConfig) { c.Pages = executor.I32.Shape(2, 3) },
		"must be i32 [2, most pages]":        func(c *dnn.AttentionConfig) { c.Pages, c.Lengths = executor.I32.Shape(3, 3), executor.I32 },
		"mask [2 5] does not broadcast":      func(c *dnn.AttentionConfig) { c.Mask = f32(2, 5) },
		"mask [1 1 1 1 1] does not":          func(c *dnn.AttentionConfig) { c.Mask = f32(1, 1, 1, 1, 1) },
		"has no element type":                func(c *dnn.AttentionConfig) { c.Mask.Dims = []int{5} },
	} {
		config := dnn.AttentionConfig{Q: x, K: x, V: x}
		change(&config)
		assertInvalid(t, errorOf(config.Shapes()), message)
		assertInvalid(t, errorOf(dnn.NewAttentionGrad(t.Context(), f.dev, config)), message)
	}
	assert.ErrorIs(t, errorOf(dnn.AttentionConfig{Q: x, K: x, V: x, Mask: executor.Bool.Shape(5)}.Shapes()), errors.ErrUnsupported)
}

func TestAttentionTakesTheOperandsOfItsLayout(t *testing.T) {
	f, shape := newFixture(t), f32(1, 2, 1, 4)
	x, qkv, y := f.tensor(shape.Dims...), f.tensor(1, 2, 12), f.tensor(shape.Dims...)
	forward := func(layout dnn.AttentionLayout, args dnn.AttentionArgs) error {
		p, err := dnn.NewAttention(t.Context(), f.dev, dnn.AttentionConfig{Q: shape, K: shape, V: shape, Layout: layout})
		require.NoError(t, err)
		return p.Forward(f.stream, args)
	}
	assert.NoError(t, forward(dnn.PackedQKV, dnn.AttentionArgs{QKV: qkv, Y: y}))
	assertInvalid(t, forward(dnn.PackedQKV, dnn.AttentionArgs{Q: x, K: x, V: x, Y: y}), "Q was given, but the layout is PackedQKV")
	assertInvalid(t, forward(dnn.HeadsFirst, dnn.AttentionArgs{QKV: qkv, Y: y}), "QKV was given, but the layout is HeadsFirst")
	assertInvalid(t, forward(dnn.HeadsFirst, dnn.AttentionArgs{Q: x, K: x, V: x, Y: x}), "Y overlaps Q")
}

func TestLengthsAreNeverIgnored(t *testing.T) {
	f, x := newFixture(t), f32(2, 4, 5, 8)
	config := dnn.AttentionConfig{Q: x, K: x, V: x}
	plain, err := dnn.NewAttention(t.Context(), f.dev, config)
	require.NoError(t, err)
	in := f.tensor(x.Dims...)
	assertInvalid(t, plain.Forward(f.stream, dnn.AttentionArgs{Q: in, K: in, V: in, Y: f.tensor(x.Dims...), Lengths: in}), "Lengths was given")
	require.NoError(t, plain.Close())
	config.Lengths = executor.I32
	assert.ErrorIs(t, errorOf(dnn.NewAttentionGrad(t.Context(), f.dev, config)), errors.ErrUnsupported)
}
