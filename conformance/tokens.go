package conformance

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// tokenChoice draws from rows that each hide the same few likely tokens in a vocabulary of unlikely ones.
type tokenChoice struct {
	name              string
	rows, vocabulary  int
	temperature, topP float64
	topK              int
	// left is how many of the likely tokens may be drawn.
	left int
}

// likelyLogits have, at a temperature of 1, the probabilities 0.51, 0.31, 0.11 and 0.07.
var likelyLogits = []float64{3, 2.5, 1.5, 1}

func tokenCases() (cases []Case) {
	for i, c := range []tokenChoice{
		{name: "temperature", rows: 2000, vocabulary: 37, temperature: 2, left: 4},
		{name: "top-p", rows: 500, vocabulary: 2500, temperature: 1, topP: 0.85, left: 3},
		{name: "top-k-then-top-p", rows: 2000, vocabulary: 100, temperature: 1, topK: 3, topP: 0.85, left: 2},
		{name: "cold", rows: 3, vocabulary: 128256, topK: 50, topP: 0.9, left: 1},
	} {
		cases = append(cases, flat("graph/sample", inTurn(i), c.name, plain, Medium, c.run))
	}
	return cases
}

// place returns where a row has one of the likely tokens.
func (c tokenChoice) place(row, rank int) int { return (row*7 + rank*c.vocabulary/4) % c.vocabulary }

func (c tokenChoice) run(r *rig, dtype executor.DType) {
	logits := reference.Generate(ints{c.rows, c.vocabulary}, func(i int) float64 { return []float64{-90, math.Inf(-1)}[i%2] })
	for row := range c.rows {
		for rank, logit := range likelyLogits {
			logits.Data[row*c.vocabulary+c.place(row, rank)] = logit
		}
	}
	g, x := graph.New(), r.input("Logits", dtype, logits)
	opts := graph.SampleOptions{Temperature: g.Fill(executor.F32.Shape(), c.temperature), TopK: c.topK}
	if c.topP > 0 {
		opts.TopP = g.Fill(executor.F32.Shape(c.rows), c.topP)
	}
	g.Output("Tokens", g.Cast(g.Sample(g.Input("Logits", x.Shape()), opts), executor.F32))
	p := own(r.trial, must(program.Compile(r.ctx, r.dev, g, program.Options{Fusion: fusionOptions(fusion.On)})))
	y := must(r.alloc(r.stream, 4*c.rows).Tensor(executor.F32.Shape(c.rows)))
	check(r.verify(func(s *executor.Stream) error { return p.Run(r.ctx, s, []*executor.Tensor{x}, []*executor.Tensor{y}) }))

	counts, weights, total := make([]float64, c.left), make([]float64, c.left), 0.0
	for row, token := range must(executor.Download[float32](r.ctx, r.stream, y)) {
		rank := slices.Index(likelyLogits[:c.left], logits.Data[row*c.vocabulary+int(token)])
		expect(rank >= 0, "row %d drew token %v, which is not among the likeliest %d", row, token, c.left)
		counts[rank]++
	}
	for rank := range weights {
		weights[rank] = math.Exp((likelyLogits[rank] - likelyLogits[0]) / max(c.temperature, 1e-9))
		total += weights[rank]
	}
	for rank, count := range counts {
		want := float64(c.rows) * weights[rank] / total
		expect(math.Abs(count-want) <= 4*math.Sqrt(want), "the token of rank %d was drawn %v times, want about %.0f", rank, count, want)
	}
}
