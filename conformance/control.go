package conformance

import (
	"cmp"
	"embed"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

type nodes = []graph.Value

// The cases take whole numbers, so that every step is exact.
func controlCases() []Case {
	scan := func(steps int) func(*model) { return func(m *model) { scanCase(m, steps) } }
	return []Case{
		graphCase("if", executor.F32, "both-ways", plain, Small, branchCase),
		graphCase("while", executor.I32, "collatz", plain, Small, collatzCase),
		graphCase("scan-loop", executor.F32, "gradient", plain, Small, scan(9)),
		graphCase("scan-loop", executor.F32, "gradient", captured, Small, scan(9)),
		graphCase("scan-loop", executor.F32, "replayed-steps", plain, Medium, scan(6000)),
		newCase("program/stages", 0, Medium, stagesCase, "suppress-unique-loop"),
		newCase("program/generation", executor.F16, Medium, generationCase, "exported-attention"),
	}
}

func branchCase(m *model) {
	g, x := m.g, m.given("X", m.between(-9, 9, 5, 7))
	for _, taken := range []float64{0, 1} {
		predicate := m.anyInput(fmt.Sprint("If", taken), executor.I32, reference.Scalar(taken))
		y := g.If(g.Cast(predicate.Value, executor.Bool),
			func() nodes { return nodes{g.Mul(x.Value, x.Value)} },
			func() nodes { return nodes{g.Neg(x.Value)} })
		m.anyOutput(fmt.Sprint("Y", taken), y[0], reference.Generate(x.want.Dims, func(i int) float64 {
			return x.want.Data[i] * (taken*x.want.Data[i] + taken - 1)
		}))
	}
}

// collatzCase counts the steps from 6 to 1, with a branch in each.
func collatzCase(m *model) {
	g, x := m.g, m.anyInput("X", m.dtype, reference.Scalar(6))
	number := func(n float64) graph.Value { return g.Fill(m.dtype.Shape(), n) }
	last := g.While(nodes{x.Value, number(0)}, func(s nodes) graph.Value { return g.Greater(s[0], number(1)) }, func(s nodes) nodes {
		next := g.If(g.Equal(g.Rem(s[0], number(2)), number(0)),
			func() nodes { return nodes{g.Div(s[0], number(2))} },
			func() nodes { return nodes{g.Add(g.Mul(s[0], number(3)), number(1))} })
		return nodes{next[0], g.Add(s[1], number(1))}
	})
	m.anyOutput("Steps", last[1], reference.Scalar(8))
}

// scanCase keeps running totals of rows. Each row is in as many of those as there are steps from its own on.
func scanCase(m *model, steps int) {
	const width = 5
	g, x := m.g, m.given("X", m.between(-9, 9, steps, width))
	_, totals := g.Scan(nodes{g.Fill(m.dtype.Shape(width), 0)}, nodes{x.Value}, func(state, row nodes) (next, outputs nodes) {
		sum := nodes{g.Add(state[0], row[0])}
		return sum, sum
	})
	sums := make([]float64, width)
	m.anyOutput("Totals", totals[0], reference.Generate(x.want.Dims, func(i int) float64 {
		sums[i%width] += x.want.Data[i]
		return sums[i%width]
	}))
	dx := g.Gradients(g.ReduceSum(totals[0], graph.ReduceOptions{}), x.Value)[0]
	m.anyOutput("DX", dx, reference.Generate(x.want.Dims, func(i int) float64 { return float64(steps - i/width) }))
}

// The tests of package onnx write this model. It suppresses boxes, counts those that are kept in each class, and sums
// their numbers in a loop whose slices depend on those counts.
//
//go:embed stages.onnx
var stagesModel embed.FS

func stagesCase(t *trial) {
	const classes, n, most, leastScore, mostOverlap = 3, 300, 60, 50, 0.37
	var boxes, scores []float32
	for range n {
		x, y := float32(t.random.IntN(20)), float32(t.random.IntN(20))
		boxes = append(boxes, x, y, x+float32(3+t.random.IntN(5)), y+float32(3+t.random.IntN(5)))
	}
	want := map[string][]int64{}
	for class := range classes {
		for range n { // The first class reaches the limit, and the last has few candidates.
			scores = append(scores, float32(t.random.IntN(100-23*class)))
		}
		kept, sum := suppress(boxes, scores[class*n:], most, leastScore, mostOverlap), int64(0)
		for _, i := range kept {
			want["kept"], sum = append(want["kept"], 0, int64(class), int64(i)), sum+int64(i)
		}
		want["counts"], want["sums"] = append(want["counts"], int64(len(kept))), append(want["sums"], sum)
	}
	got := must(must(onnx.LoadFS(stagesModel, "stages.onnx")).Run(t.ctx, t.dev, map[string]onnx.Tensor{
		"boxes":  {Shape: executor.F32.Shape(1, n, 4), Data: hostmem.Bytes(boxes)},
		"scores": {Shape: executor.F32.Shape(1, classes, n), Data: hostmem.Bytes(scores)},
	}, program.Options{Tuning: plain.tuning()}))
	for _, name := range []string{"kept", "counts", "sums"} {
		expectBytes(name, got[name].Data, hostmem.Bytes(want[name]))
	}
}

// suppress returns the numbers of the boxes to keep, best first.
func suppress(boxes, scores []float32, most int, leastScore float32, mostOverlap float64) (kept []int) {
	shared := func(i, j int) float64 {
		a, b := boxes[4*i:], boxes[4*j:]
		return math.Max(float64(min(a[2], b[2])-max(a[0], b[0])), 0) * math.Max(float64(min(a[3], b[3])-max(a[1], b[1])), 0)
	}
	var order []int
	for i, score := range scores {
		if score > leastScore {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(scores[j], scores[i]) })
	for _, i := range order {
		overlaps := func(j int) bool { return shared(i, j) > mostOverlap*(shared(i, i)+shared(j, j)-shared(i, j)) }
		if len(kept) < most && !slices.ContainsFunc(kept, overlaps) {
			kept = append(kept, i)
		}
	}
	return kept
}
