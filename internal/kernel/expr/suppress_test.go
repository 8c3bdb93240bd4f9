package expr

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

func TestSuppress(t *testing.T) {
	f32 := executor.F32
	// The second box overlaps the first and the third by a third each. The fourth has no area, and the last is no candidate.
	p, boxes := Suppress{1, 5}, encode(f32, 0, 0, 2, 2, 1, 0, 3, 2, 2, 0, 4, 2, 1, 1, 1, 1, 8, 8, 9, 9)
	kept := func(allowed, most float64) []byte {
		return evaluate(t, p, [][]byte{boxes, {1, 1, 1, 1, 0}, encode(f32, allowed), encode(executor.I64, most), make([]byte, 5)})[4]
	}
	assert.Equal(t, []byte{1, 0, 1, 1, 0}, kept(0.3, 9), "a box that is struck out strikes out no other")
	assert.Equal(t, []byte{1, 1, 1, 1, 0}, kept(0.4, 9))
	assert.Equal(t, []byte{1, 0, 1, 0, 0}, kept(0, 2))
	assert.Equal(t, []byte{0, 0, 0, 0, 0}, kept(0.4, -1))

	p, random := Suppress{2, 400}, rand.New(rand.NewPCG(1, 2))
	var corners []float64
	for range p.Lines * p.Length {
		x, y := 20*random.Float64(), 20*random.Float64()
		corners = append(corners, x, y, x+3+4*random.Float64(), y+3+4*random.Float64())
	}
	kernels, err := Render(p)
	require.NoError(t, err)
	var trials []trial
	for _, most := range []float64{0, 7, 400} {
		operands := randomOperands(p)
		operands[0], operands[2], operands[3] = encode(f32, corners...), encode(f32, 0.3), encode(executor.I64, most)
		trials = append(trials, trial{p, kernels[0], operands})
	}
	runOnCPU(t, trials, nil)
}
