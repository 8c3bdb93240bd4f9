package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/rand"
	"github.com/streamexec/streamexec/tuning"
)

type tensors = []*executor.Tensor

// product is the workload of a row-major m×k by k×n.
func product(t executor.DType, m, n, k int, transposeA, transposeB bool) Workload {
	c := blas.GEMMConfig{A: t.Shape(m, k), B: t.Shape(k, n), TransposeA: transposeA, TransposeB: transposeB}
	label := [2]byte{'N', 'N'}
	if transposeA {
		c.A, label[0] = t.Shape(k, m), 'T'
	}
	if transposeB {
		c.B, label[1] = t.Shape(n, k), 'T'
	}
	y, err := c.Output()
	return Workload{
		Name: "gemm", Shape: fmt.Sprintf("%dx%dx%d %s", m, n, k, label), DType: t, err: err,
		Problem: &Problem{X: c.A.Dims, W: c.B.Dims, TransposeA: transposeA, TransposeB: transposeB},
		call: &call{
			inputs: []executor.Shape{c.A, c.B}, output: y, operations: 2 * float64(m) * float64(n) * float64(k),
			plan: func(ctx context.Context, s *executor.Stream, opts tuning.Options) (planned, error) {
				c := c
				c.Tuning = opts
				p, err := blas.NewGEMM(ctx, s.Device(), c)
				return planned{func(s *executor.Stream, in tensors, out *executor.Tensor) error {
					return p.Run(s, blas.GEMMArgs{A: in[0], B: in[1], C: out})
				}, func() error { return p.Close() }}, err
			},
		},
	}
}

// products are the layers of a transformer, on 64 tokens for each of the batch.
func products(t executor.DType, batch int) []Workload {
	m := 64 * batch
	return []Workload{product(t, m, 2304, 768, false, true), product(t, m, 768, 3072, false, true), product(t, 768, 3072, m, true, false)}
}

// narrowProduct multiplies square matrices of eight-bit codes: floats to BF16, with a scale for each column, and integers to I32.
func narrowProduct(t executor.DType, side int) Workload {
	c := blas.QuantizedGEMMConfig{A: t.Shape(side, side), B: t.Shape(side, side)}
	inputs := []executor.Shape{c.A, c.B}
	if t.IsFloat8() {
		c.Scale, c.Result = executor.F32.Shape(side, 1), executor.BF16
		inputs = append(inputs, c.Scale)
	}
	y, err := c.Output()
	return Workload{
		Shape: times([]int{side, side, side}), DType: t, err: err, Problem: &Problem{X: c.A.Dims, W: c.B.Dims, TransposeB: true},
		call: &call{
			inputs: inputs, output: y, operations: 2 * math.Pow(float64(side), 3),
			plan: func(ctx context.Context, s *executor.Stream, opts tuning.Options) (planned, error) {
				c := c
				c.Tuning = opts
				p, err := blas.NewQuantizedGEMM(ctx, s.Device(), c)
				return planned{func(s *executor.Stream, in tensors, out *executor.Tensor) error {
					args := blas.QuantizedGEMMArgs{A: in[0], B: in[1], C: out}
					if len(in) > 2 {
						args.Scale = in[2]
					}
					return p.Run(s, args)
				}, func() error { return p.Close() }}, err
			},
		},
	}
}

// narrowProducts ignores the type that is asked for.
func narrowProducts(t executor.DType) func(executor.DType, int) []Workload {
	return func(_ executor.DType, batch int) []Workload { return []Workload{narrowProduct(t, 64*batch)} }
}

func attentions(t executor.DType, batch int) (workloads []Workload) {
	for _, layer := range []struct {
		batch, heads, length, size int
		causal                     bool
	}{{batch, 12, 512, 64, false}, {max(batch/16, 1), 16, min(256*batch, 4096), 128, true}} {
		x := t.Shape(layer.batch, layer.heads, layer.length, layer.size)
		w := Workload{Shape: times(x.Dims), Problem: &Problem{X: x.Dims, Causal: layer.causal}, err: x.Validate()}
		w.call = &call{inputs: []executor.Shape{x, x, x}, output: x, operations: 4 * float64(x.Len()) * float64(layer.length)}
		if layer.causal {
			w.Shape, w.call.operations = w.Shape+" causal", w.call.operations/2
		}
		w.call.plan = func(ctx context.Context, s *executor.Stream, opts tuning.Options) (planned, error) {
			p, err := dnn.NewAttention(ctx, s.Device(), dnn.AttentionConfig{Q: x, K: x, V: x, Causal: layer.causal, Tuning: opts})
			return planned{func(s *executor.Stream, in tensors, out *executor.Tensor) error {
				return p.Forward(s, dnn.AttentionArgs{Q: in[0], K: in[1], V: in[2], Y: out})
			}, func() error { return p.Close() }}, err
		}
		workloads = append(workloads, w)
	}
	return workloads
}

// transforms are in single precision, whatever the type asked for.
func transforms(_ executor.DType, batch int) (workloads []Workload) {
	for _, c := range []fft.Config{
		{X: executor.C64.Shape(32*batch, 4096), Rank: 1},
		{X: executor.C64.Shape(32*batch, 1009), Rank: 1},
		{X: executor.F32.Shape(batch, 512, 512), Rank: 2, Real: true},
		{X: executor.C64.Shape(batch, 64, 64, 64), Rank: 3},
	} {
		y, err := c.Output()
		workloads = append(workloads, Workload{
			Shape: fmt.Sprintf("%s %dD", times(c.X.Dims), c.Rank), DType: c.X.DType, Problem: &Problem{X: c.X.Dims, Rank: c.Rank}, err: err,
			call: &call{inputs: []executor.Shape{c.X}, output: y, plan: func(ctx context.Context, s *executor.Stream, opts tuning.Options) (planned, error) {
				c := c
				c.Tuning = opts
				p, err := fft.New(ctx, s.Device(), c)
				return planned{func(s *executor.Stream, in tensors, out *executor.Tensor) error {
					return p.Run(s, fft.Args{X: in[0], Y: out})
				}, func() error { return p.Close() }}, err
			}},
		})
	}
	return workloads
}

func draws(t executor.DType, batch int) (workloads []Workload) {
	y := t.Shape(batch, 1<<20)
	for _, d := range []struct {
		name string
		rand.Distribution
	}{{"uniform", rand.Uniform{High: 1}}, {"normal", rand.Normal{StdDev: 1}}} {
		workloads = append(workloads, Workload{
			Shape: times(y.Dims) + " " + d.name, Problem: &Problem{X: y.Dims, Kind: d.name}, err: y.Validate(),
			call: &call{output: y, plan: func(ctx context.Context, s *executor.Stream, opts tuning.Options) (planned, error) {
				g, err := rand.NewPhilox(s, rand.Position{Seed: 1})
				if err != nil {
					return planned{}, err
				}
				p, err := rand.NewSampler(ctx, g, rand.SamplerConfig{Y: y, Distribution: d.Distribution, Tuning: opts})
				if err != nil {
					return planned{}, errors.Join(err, g.Close())
				}
				return planned{
					func(s *executor.Stream, _ tensors, out *executor.Tensor) error { return p.Fill(s, out) },
					func() error { return errors.Join(p.Close(), g.Close()) },
				}, nil
			}},
		})
	}
	return workloads
}

// onRows applies graphs to matrices of equal size, with short rows and with long ones.
func onRows(kinds map[string]func(g *graph.Graph, x graph.Value) graph.Value) func(executor.DType, int) []Workload {
	return func(t executor.DType, batch int) (workloads []Workload) {
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			for _, columns := range []int{1024, 8192} {
				x := t.Shape(batch<<20/columns, columns)
				g := graph.New()
				g.Output("y", kinds[kind](g, g.Input("x", x)))
				workloads = append(workloads, Workload{Shape: times(x.Dims) + " " + kind, Graph: g, Problem: &Problem{X: x.Dims, Kind: kind}})
			}
		}
		return workloads
	}
}

var (
	elementwise = onRows(map[string]func(*graph.Graph, graph.Value) graph.Value{
		"gelu":      (*graph.Graph).Gelu,
		"transpose": func(g *graph.Graph, x graph.Value) graph.Value { return g.Transpose(x, 1, 0) },
	})
	reductions = onRows(map[string]func(*graph.Graph, graph.Value) graph.Value{"rows": sum(1), "columns": sum(0), "all": sum()})
	rowwise    = onRows(map[string]func(*graph.Graph, graph.Value) graph.Value{
		"softmax": func(g *graph.Graph, x graph.Value) graph.Value { return g.Softmax(x, -1) },
		"layernorm": func(g *graph.Graph, x graph.Value) graph.Value {
			row := x.Shape()
			row.Dims = row.Dims[min(1, row.Rank()):]
			return g.LayerNorm(x, graph.LayerNormOptions{Scale: g.Input("scale", row), Offset: g.Input("offset", row)})
		},
	})
)

func sum(axes ...int) func(*graph.Graph, graph.Value) graph.Value {
	return func(g *graph.Graph, x graph.Value) graph.Value {
		return g.ReduceSum(x, graph.ReduceOptions{Axes: axes})
	}
}
