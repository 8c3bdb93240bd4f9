package expr

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/executor"
)

func TestSimplifyMergesAxes(t *testing.T) {
	dims := []int{2, 1, 3, 4, 5}
	assert.Equal(t, []int{120}, addRelu(executor.F32, dims, dims, nil).Simplify().Dims)
	assert.Equal(t, []int{24, 5}, addRelu(executor.F32, dims, []int{5}).Simplify().Dims)
	assert.Equal(t, []int{2, 3, 20}, addRelu(executor.F32, dims, []int{3, 1, 1}).Simplify().Dims)
	assert.Equal(t, []int{1}, addRelu(executor.F32, nil).Simplify().Dims)
	assert.Equal(t, []int{0}, addRelu(executor.F32, []int{4, 0}).Simplify().Dims)
}

func TestSimplifyFollowsTheOutputAndDropsUnusedNodes(t *testing.T) {
	p := New(2, 3)
	backward := View{Shape: executor.F32.Shape(3, 2), Offset: 1, Strides: []int{-1, 2}}
	p.Apply(Exp, p.Const(executor.F32, 1))
	p.StoreAt(backward, p.Load(backward))

	want, forward := New(6), View{Shape: backward.Shape, Strides: []int{1}}
	want.StoreAt(forward, want.Load(forward))
	assert.Equal(t, want, p.Simplify())
	assert.Equal(t, []int{-1, 2}, p.Inputs[0].Strides)
}

func TestSimplifyDelaysLoadsUntilTheyAreRead(t *testing.T) {
	p := New(2)
	v := p.Broadcast(executor.F32.Shape(2))
	a, b, c := p.Load(v), p.Load(v), p.Load(v)
	p.Store(p.Apply(Relu, p.Apply(Add, p.Apply(Add, a, b), c)))
	assert.Equal(t, addRelu(executor.F32, []int{2}, []int{2}, []int{2}), p.Simplify())
}
