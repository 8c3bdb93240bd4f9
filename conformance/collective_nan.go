package conformance

import (
	"errors"
	"fmt"
	"math"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	samples "github.com/streamexec/streamexec/internal/tune/sample"
)

// extremes returns what a rank gives to Max or Min. Each rank has NaNs of both signs where no other has one, and the
// infinities, which are next to them in bits, must stay as they are.
func extremes(rank, size, count int) []float64 {
	special := []float64{math.NaN(), math.Copysign(math.NaN(), -1), math.Inf(1), math.Inf(-1), 0}
	values := make([]float64, count)
	for i := range values {
		if values[i] = float64(i%7 - rank); i/len(special)%size == rank {
			values[i] = special[i%len(special)]
		}
	}
	return values
}

func keepingNaN(scatter bool) func(member) {
	return func(m member) {
		for _, dtype := range []executor.DType{executor.F16, executor.BF16, executor.F32, executor.F64} {
			m.reduceExtremes(dtype, collective.Max, math.Max, scatter)
			m.reduceExtremes(dtype, collective.Min, math.Min, scatter)
		}
	}
}

// reduceExtremes runs Max apart and directly, and Min in place from a command buffer.
func (m member) reduceExtremes(dtype executor.DType, r collective.Reduction, combine func(a, b float64) float64, scatter bool) {
	const part = 67
	count := part * m.Size()
	newOp, start, end := collective.AllReduce, 0, count
	if scatter {
		newOp, start, end = collective.ReduceScatter, m.Rank()*part, (m.Rank()+1)*part
	}
	want := extremes(0, m.Size(), count)
	for rank := 1; rank < m.Size(); rank++ {
		for i, x := range extremes(rank, m.Size(), count) {
			want[i] = combine(want[i], x)
		}
	}

	src, _ := m.holding(dtype, encode(dtype, extremes(m.Rank(), m.Size(), count)))
	dst := must(src.Slice(0, start, end))
	if r == collective.Max {
		dst, _ = m.holding(dtype, make([]byte, dst.Shape().Size()))
		m.run(newOp(dst, src, r))
	} else {
		recording := own(m.trial, must(m.dev.Capture(func(s *executor.Stream) error { return m.Run(m.ctx, s, newOp(dst, src, r)) })))
		check(errors.Join(m.stream.Replay(recording), m.Synchronize(m.ctx, m.stream)))
	}
	for i, got := range samples.Decode(dtype, m.read(m.stream, dst.Buffer())) {
		if w := want[start+i]; got != w && (!math.IsNaN(got) || !math.IsNaN(w)) {
			check(fmt.Errorf("element %d of reduction %d in %v is %v: want %v", i, r, dtype, got, w))
		}
	}
}
