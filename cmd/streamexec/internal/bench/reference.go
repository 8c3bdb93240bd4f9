package bench

import (
	"context"
	"fmt"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
)

// halfType returns the coarsest half type that a model computes in. It is 0 if there is none, or w is not a model.
func (w Workload) halfType() (half executor.DType) {
	if !w.model {
		return 0
	}
	note := func(t executor.DType) {
		if t == executor.BF16 || t == executor.F16 && half == 0 {
			half = t
		}
	}
	note(w.precision)
	for _, n := range (*ir.Graph)(w.Graph).Nodes() {
		// Weights that are only stored in a half type cost no rounding.
		if len(n.Args) > 0 {
			note(n.Shapes[0].DType)
		}
		// Activations in eight-bit codes round about as coarsely as BF16, with its eight digits.
		if ir.Is[ir.Quantize](n) && n.Varies || w.products != "" {
			note(executor.BF16)
		}
	}
	return half
}

// depth returns the most products on any way through a graph.
func depth(g *ir.Graph) (most int) {
	depths := make([]int, len(g.Nodes()))
	for _, n := range g.Nodes() {
		for _, arg := range n.Args {
			depths[n.ID] = max(depths[n.ID], depths[arg.Node.ID])
		}
		if n.Operations() > 0 {
			depths[n.ID]++
		}
		most = max(most, depths[n.ID])
	}
	return most
}

// allowance is how far one side of a model may be from float32, given how far the other is. Roundings add up with the
// root of the depth. A model may magnify them, but then does so on both sides, which a fault in one does not.
// A fault that both share meets the ceiling.
func allowance(half executor.DType, depth int, other float64) float64 {
	const magnified, uneven, ceiling = 4, 3, 0.5
	usual := roundings(half) * math.Sqrt(float64(max(depth, 1)))
	modest, most := min(usual, 10*roundings(half)), max(magnified*usual, 10*roundings(half))
	return min(max(modest, uneven*other), most, ceiling)
}

// judgeAgainstFloat32 checks the outputs of both sides of a model against those of an unfused run in F32.
func (r *Runner) judgeAgainstFloat32(ctx context.Context, w Workload, inputs []*executor.Tensor, unfused, fused [][]byte) error {
	want, err := r.runInFloat32(ctx, w, inputs)
	if err != nil {
		return errs.In("the float32 run", err)
	}
	g := (*ir.Graph)(w.Graph)
	half, depth := w.halfType(), depth(g)
	for i, out := range g.Outputs() {
		t := out.Value.Shape().DType
		gaps := [2]float64{difference(t, want[i], unfused[i]), difference(t, want[i], fused[i])}
		for side, name := range []string{"unfused", "fused"} {
			if allowed := allowance(half, depth, gaps[1-side]); !(gaps[side] <= allowed) {
				return fmt.Errorf("%s output %q differs from a float32 run by %.3g of its range, where %.3g is allowed", name, out.Name, gaps[side], allowed)
			}
		}
	}
	return nil
}

func (r *Runner) runInFloat32(ctx context.Context, w Workload, inputs []*executor.Tensor) (_ [][]byte, err error) {
	var held closers
	defer held.close(&err)
	wide, err := passes.InFloat32(ctx, (*ir.Graph)(w.Graph))
	if err != nil {
		return nil, err
	}
	w.Graph, w.precision = (*graph.Graph)(wide), 0
	prog, err := w.compile(ctx, &held, r.stream, r.tuning, fusion.Off)
	if err != nil {
		return nil, err
	}
	outputs, err := r.newOutputs(&held, prog)
	if err != nil {
		return nil, err
	}
	if err := prog.Run(ctx, r.stream, inputs, outputs); err != nil {
		return nil, err
	}
	return r.download(ctx, outputs)
}
