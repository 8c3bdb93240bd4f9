package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// tolerance allows the unfused side a few more roundings than the fused, and a whole model many.
func (w Workload) tolerance() float64 {
	if w.products != "" {
		w.DType = executor.BF16 // as in halfType
	}
	if w.deep {
		return 10 * roundings(w.DType)
	}
	return roundings(w.DType)
}

// roundings is the share of an output's range that a few roundings to a type may cost.
func roundings(t executor.DType) float64 {
	return cmp.Or(map[executor.DType]float64{executor.F16: 4e-3, executor.BF16: 3e-2}[t], 1e-4)
}

// compare runs both sides on the same inputs, and returns the largest relative difference of any output.
func (r *Runner) compare(ctx context.Context, w Workload, sides []runnable, o operands) (worst float64, err error) {
	var held closers
	defer held.close(&err)
	fused, err := r.newOutputs(&held, sides[1])
	if err != nil {
		return 0, err
	}
	for side, outputs := range [2][]*executor.Tensor{o.outputs, fused} {
		// Different bytes on each side make an element that neither wrote differ.
		for _, t := range outputs {
			if err := r.stream.Memset(t.Buffer(), 0xff*byte(side)); err != nil {
				return 0, err
			}
		}
		if err := sides[side].Run(ctx, r.stream, o.inputs, outputs); err != nil {
			return 0, err
		}
	}
	want, err := r.download(ctx, o.outputs)
	if err != nil {
		return 0, err
	}
	got, err := r.download(ctx, fused)
	if err != nil {
		return 0, err
	}
	half := w.halfType()
	for i, out := range sides[0].Outputs() {
		if out.Name == w.choice && w.choice != "" {
			continue
		}
		if worst = max(worst, difference(out.Shape.DType, want[i], got[i])); half == 0 && worst > w.tolerance() {
			return 0, fmt.Errorf("fused output %q differs from unfused by %.3g of its range, where %g is allowed", out.Name, worst, w.tolerance())
		}
	}
	if half == 0 {
		return worst, nil
	}
	return worst, r.judgeAgainstFloat32(ctx, w, o.inputs, want, got)
}

func (r *Runner) download(ctx context.Context, tensors []*executor.Tensor) ([][]byte, error) {
	data := make([][]byte, len(tensors))
	for i, t := range tensors {
		data[i] = make([]byte, t.Shape().Size())
		if err := r.stream.Read(ctx, data[i], t.Buffer()); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// difference returns the largest gap between elements over the largest finite magnitude in want.
// It is infinite where only one side is NaN.
func difference(t executor.DType, want, got []byte) float64 {
	const chunk = 64 << 10
	var mu sync.Mutex
	var gap, scale float64
	parallel.For((len(want)+chunk-1)/chunk, 1, func(start, end int) {
		var localGap, localScale float64
		for from := start * chunk; from < end*chunk; from += chunk {
			to := min(from+chunk, len(want))
			others := sample.Decode(t, got[from:to])
			for i, a := range sample.Decode(t, want[from:to]) {
				if b := others[i]; math.IsNaN(a) != math.IsNaN(b) {
					localGap = math.Inf(1)
				} else if d := math.Abs(a - b); d > localGap {
					localGap = d
				}
				if m := math.Abs(a); m > localScale && !math.IsInf(m, 0) {
					localScale = m
				}
			}
		}
		mu.Lock()
		defer mu.Unlock()
		gap, scale = max(gap, localGap), max(scale, localScale)
	})
	if gap == 0 {
		return 0
	}
	return gap / scale
}
