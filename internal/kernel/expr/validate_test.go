package expr

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

func TestValidateNamesTheCause(t *testing.T) {
	for _, c := range []struct {
		want  string
		spoil func(*Program)
	}{
		{"negative dimension", func(p *Program) { p.Dims[0] = -1 }},
		{"no output", func(p *Program) { p.Outputs = nil }},
		{"input 1: view has 1 strides", func(p *Program) { p.Inputs[1].Strides = []int{1} }},
		{"reach outside f32[3]", func(p *Program) { p.Inputs[1].Offset = 1 }},
		{"reach outside", func(p *Program) { p.Inputs[1].Offset = math.MaxInt }},
		{"reach outside", func(p *Program) { p.Inputs[1].Strides[1] = -1 }},
		{"reach outside", func(p *Program) { p.Inputs[1].Strides[1] = math.MinInt }},
		{"write an element twice", func(p *Program) { p.Outputs[0].Strides[0] = 2 }},
		{"write an element twice", func(p *Program) { p.Outputs[0].Strides[1] = 0 }},
		{"its value is f32", func(p *Program) { p.Outputs[0].Shape.DType = executor.I32 }},
		{"no node 9", func(p *Program) { p.Store(9) }},
		{"no input 2", func(p *Program) { p.Nodes[0].Input = 2 }},
		{"not an earlier node", func(p *Program) { p.Apply(Neg, 4) }},
		{"takes 2 arguments, but has 0", func(p *Program) { p.Apply(Add) }},
		{"(Op(200)): no such operation", func(p *Program) { p.Apply(200, 0) }},
		{"(And): it does not work on f32", func(p *Program) { p.Apply(And, 0, 1) }},
		{"argument 0 is f32, but must be f16", func(p *Program) { p.Apply(Add, 0, p.Const(executor.F16, 1)) }},
		{"argument 0 is f32, but must be bool", func(p *Program) { p.Apply(Select, 0, 0, 1) }},
		{"cannot make c64", func(p *Program) { p.Cast(executor.C64, 0) }},
		{"its type is f64, but it makes f32", func(p *Program) { p.Nodes[2].Type = executor.F64 }},
	} {
		p := addRelu(executor.F32, []int{2, 3}, []int{3})
		require.NoError(t, p.Validate())
		c.spoil(p)
		require.ErrorContains(t, p.Validate(), c.want)
		assert.ErrorIs(t, p.Validate(), executor.ErrInvalid)
	}
}

func TestTooManyOperands(t *testing.T) {
	assert.ErrorIs(t, addRelu(executor.F32, slices.Repeat([][]int{{3}}, MaxOperands)...).Validate(), errors.ErrUnsupported)
}
