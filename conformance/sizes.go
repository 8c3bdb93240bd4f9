package conformance

import (
	"errors"
	"fmt"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

func sizeCases() (cases []Case) {
	for _, p := range []struct {
		name string
		size Size
		part sizedPart
	}{
		{"encoder", Small, sizer.encoder}, {"movement", Small, sizer.movement}, {"gradients", Small, sizer.gradients},
		{"half-attention", Small, sizer.halfAttention}, {"pools", Medium, sizer.pools}, {"norms", Medium, sizer.norms},
		{"loss", Medium, sizer.loss}, {"ranking", Medium, sizer.ranking}, {"quantized", Medium, sizer.quantized},
	} {
		cases = append(cases, newCase("program/sizes", 0, p.size, func(t *trial) { anySize(t, p.part) }, p.name))
	}
	return append(cases, newCase("program/sizes", executor.F16, Medium, anyRows, "products"))
}

// anyRows multiplies whole numbers by one matrix of weights, at sizes that may borrow each other's kernels.
func anyRows(t *trial) {
	const terms, columns, checkedEvery = 1024, 384, 97
	signs := func(n int) (values []float32) {
		for range n {
			values = append(values, float32(t.random.IntN(3)-1))
		}
		return values
	}
	g, w, bias := graph.New(), signs(terms*columns), signs(columns)
	half := func(x graph.Value) graph.Value { return g.Cast(x, executor.F16) }
	y := g.MatMul(half(g.Input("x", executor.F32.Shape(g.Dim("rows", 2), terms))), half(graph.Constant(g, w, terms, columns)), graph.MatMulOptions{})
	g.Output("y", g.Cast(g.Add(y, half(graph.Constant(g, bias, columns))), executor.F32))
	opts := program.Options{Tuning: plain.tuning(), Fusion: fusionOptions(fusion.On), Ranges: map[string]program.Range{"rows": {}}}
	p, err := program.Compile(t.ctx, t.dev, g, opts)
	ownOrSkip(t, p, err)
	for _, rows := range []int{700, 401, 1333, 90, 47, 16, 3, 2, 1} {
		x := signs(rows * terms)
		input := must(executor.Upload(t.stream, x, rows, terms))
		output := must(p.Call(t.ctx, t.stream, []*executor.Tensor{input}))[0]
		got := must(executor.Download[float32](t.ctx, t.stream, output))
		check(errors.Join(input.Free(), output.Free()))
		for i := len(got) - 1; i >= 0; i -= checkedEvery {
			want := bias[i%columns]
			for k := range terms {
				want += x[i/columns*terms+k] * w[k*columns+i%columns]
			}
			expect(got[i] == want, "with %d rows, element %d is %v, want %v", rows, i, got[i], want)
		}
	}
}

// anySize compares one program at several sizes with programs that are compiled for each. None of the sizes may need a
// new kernel, and the last recurs until it is tuned.
func anySize(t *trial, part sizedPart) {
	memory := tuning.File{Backend: "memory"}
	g, cache := graph.New(), own(t, must(tuning.OpenCache(tuning.CacheConfig{SaveProblems: memory, SaveKernels: memory})))
	symbolic := sizer{g, g.Dim("batch", 2), g.Dim("length", 3), g.DimAdd, g.DimMul}
	opts := program.Options{Tuning: plain.tuning(), Ranges: map[string]program.Range{"batch": {}, "length": {Low: 1, High: 100}}}
	opts.Tuning.Cache = cache
	ranged, err := program.Compile(t.ctx, t.dev, symbolic.build(part), opts)
	ownOrSkip(t, ranged, err)
	var compare func()
	for _, size := range [][2]int{{0, 5}, {1, 1}, {1 + t.random.IntN(4), 2 + t.random.IntN(30)}, {2 + t.random.IntN(2), 8 * (5 + t.random.IntN(6))}} {
		numeric := sizer{graph.New(), size[0], size[1], func(a, b int) int { return a + b }, func(a, b int) int { return a * b }}
		exact := own(t, must(program.Compile(t.ctx, t.dev, numeric.build(part), program.Options{Tuning: plain.tuning()})))
		var inputs []*executor.Tensor
		for _, port := range exact.Inputs() {
			input := must(executor.Upload(t.stream, normals(t.random, port.Shape), port.Shape.Dims...))
			t.later(input.Free)
			inputs = append(inputs, input)
		}
		compare = func() {
			want := must(exact.Call(t.ctx, t.stream, inputs))
			for i, got := range must(ranged.Call(t.ctx, t.stream, inputs)) {
				t.expectNear(fmt.Sprintf("output %d at the sizes %v", i, size), got, want[i])
				check(errors.Join(got.Free(), want[i].Free()))
			}
		}
		before := cache.Stats()
		compare()
		expect(size[0] == 0 || cache.Stats() == before, "the sizes %v needed a new kernel", size)
	}
	for range 5 {
		compare()
		check(ranged.WaitForTuning(t.ctx))
	}
}

func (t *trial) expectNear(what string, got, want *executor.Tensor) {
	expect(got.Shape().Equal(want.Shape()), "%s is %v, want %v", what, got.Shape(), want.Shape())
	values := must(executor.Download[float32](t.ctx, t.stream, got))
	for i, w := range must(executor.Download[float32](t.ctx, t.stream, want)) {
		expect(math.Abs(float64(values[i]-w)) <= 1e-4*(1+math.Abs(float64(w))), "%s: element %d is %v, want %v", what, i, values[i], w)
	}
}
