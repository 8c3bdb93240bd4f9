package expr

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

// rowWriter puts a row in each of three caches, at a place that it reads.
func rowWriter(width int) *Program {
	const room = 100
	p := New(3, width)
	place, row := p.Load(p.Along(executor.I8.Shape(3), 0)), p.Load(p.Broadcast(executor.F16.Shape(3, width)))
	cache := View{Shape: executor.F16.Shape(3, room, width), Strides: []int{room * width, 1}, Indexed: Axis{room, width}}
	p.Outputs = []Output{{cache, row, place}}
	return p
}

func bundleOf(programs ...*Program) (b Bundle) {
	for _, p := range programs {
		next, _ := AsBundle(p)
		b = b.Beside(next)
	}
	return b
}

func TestABundleIsOneLaunchButForTiles(t *testing.T) {
	t.Parallel()
	greatest := NewReduction([]int{70, 24}, 1)
	greatest.StoreAt(greatest.PerRow(executor.F32.Shape(70)), greatest.Apply(ReduceMax, greatest.Load(greatest.Broadcast(executor.F32.Shape(70, 24)))))
	programs := []*Program{addRelu(executor.F16, []int{5003}, []int{5003}), reversal(), rowWriter(1024), greatest, rowWriter(5)}
	whole := randomTrial(t, bundleOf(programs...))
	assert.Len(t, whole.kernel.Launches, 2)
	runOnCPU(t, []trial{whole}, nil)

	b, results := whole.program.(Bundle), evaluate(t, whole.program, whole.operands)
	for i, part := range b.Parts {
		assert.Equal(t, evaluate(t, programs[i], permuted(whole.operands, part.Operands)), permuted(results, part.Operands))
	}
}

func TestAnIndexedOutputSkipsPlacesOutsideIt(t *testing.T) {
	p := rowWriter(1)
	want := make([]float64, 300)
	cache := encode(executor.F16, want...)
	want[99], want[200] = 1, 3
	got := evaluate(t, p, [][]byte{encode(executor.I8, 99, 100, 0), encode(executor.F16, 1, 2, 3), cache})
	assert.Equal(t, want, decode(executor.F16, got[2]))

	p.Outputs[0].Strides = []int{50, 1}
	assert.ErrorContains(t, p.Validate(), "may write an element twice")
}

func TestABundleOverwritesOnlyWhatNoOtherPointReads(t *testing.T) {
	shape := executor.F32.Shape(8)
	half := func(from, to int) Part {
		p := New(4)
		p.StoreAt(View{Shape: shape, Offset: to, Strides: []int{1}}, p.Load(View{Shape: shape, Offset: from, Strides: []int{1}}))
		return Part{*p, []int{0, 1}}
	}
	b := Bundle{[]executor.Shape{shape}, []executor.Shape{shape}, []Part{half(0, 0), half(4, 4)}}
	require.NoError(t, b.Validate())
	assert.True(t, b.InPlace(0, 0))
	b.Parts = []Part{half(0, 4), half(4, 0)}
	assert.False(t, b.InPlace(0, 0))
	slices.Reverse(b.Parts[0].Operands)
	assert.ErrorContains(t, b.Validate(), "cannot be the bundle's operand")
}
