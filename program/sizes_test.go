package program_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

func anySize(names ...string) (opts program.Options) {
	opts.Ranges = map[string]program.Range{}
	for _, name := range names {
		opts.Ranges[name] = program.Range{}
	}
	return opts
}

// call runs a program on random inputs of some shapes.
func (r rig) call(p *program.Program, shapes ...executor.Shape) (values [][]float64, err error) {
	var inputs tensors
	for i, shape := range shapes {
		t, err := executor.NewTensor(r.stream, shape)
		require.NoError(r.t, err)
		require.NoError(r.t, r.stream.Write(t.Buffer(), sample.Encode(shape.DType, shape.Len(), sample.Normal(uint64(i), 0, 1))))
		inputs = append(inputs, t)
	}
	outputs, err := p.Call(r.t.Context(), r.stream, inputs)
	values = r.download(outputs)
	for _, t := range append(inputs, outputs...) {
		require.NoError(r.t, t.Free())
	}
	return values, err
}

func weights(g *graph.Graph, dims ...int) graph.Value {
	shape := f32(dims...)
	return g.ConstantBytes(shape, sample.Encode(shape.DType, shape.Len(), sample.Normal(7, 0, 0.3)))
}

// sizedStages each keep a value [a b 4].
var sizedStages = []func(g *graph.Graph, x graph.Value, a, b int, times func(int, int) int) graph.Value{
	func(g *graph.Graph, x graph.Value, a, b int, times func(int, int) int) graph.Value {
		return g.Reshape(g.Tanh(g.MatMul(g.Reshape(x, times(a, b), 4), weights(g, 4, 4), graph.MatMulOptions{})), a, b, 4)
	},
	func(g *graph.Graph, x graph.Value, a, b int, _ func(int, int) int) graph.Value {
		return g.Reshape(g.Transpose(x, 1, 0, 2), a, b, 4)
	},
	func(g *graph.Graph, x graph.Value, _, b int, _ func(int, int) int) graph.Value {
		return g.Add(x, g.Slice(weights(g, 64, 4), graph.Range{End: b}))
	},
	func(g *graph.Graph, x graph.Value, _, b int, times func(int, int) int) graph.Value {
		return g.Slice(g.Concat(1, x, g.Neg(x)), graph.Range{Axis: 1, End: times(b, 2), Step: 2})
	},
	func(g *graph.Graph, x graph.Value, _, _ int, _ func(int, int) int) graph.Value {
		return g.Sub(x, g.ReduceMean(x, graph.ReduceOptions{Axes: []int{1}, KeepDims: true}))
	},
	func(g *graph.Graph, x graph.Value, _, _ int, _ func(int, int) int) graph.Value {
		scores := g.Softmax(g.MatMul(x, g.Transpose(x, 0, 2, 1), graph.MatMulOptions{}), -1)
		return g.MatMul(scores, x, graph.MatMulOptions{})
	},
	func(g *graph.Graph, x graph.Value, _, b int, _ func(int, int) int) graph.Value {
		_, rows := g.Scan(nil, []graph.Value{x}, func(_, row []graph.Value) (next, outputs []graph.Value) {
			return nil, []graph.Value{g.Mul(row[0], g.Sigmoid(g.Iota(f32(b, 4), 0)))}
		})
		return rows[0]
	},
}

func TestOneProgramEqualsThoseForEachSize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stages := rapid.SliceOfN(rapid.IntRange(0, len(sizedStages)-1), 1, 4).Draw(t, "stages")
		build := func(g *graph.Graph, a, b int, times func(int, int) int) *graph.Graph {
			x := g.Input("x", f32(a, b, 4))
			y := x
			for _, i := range stages {
				y = sizedStages[i](g, y, a, b, times)
			}
			outputAll(g, y, g.Gradients(g.ReduceSum(g.Mul(y, y), graph.ReduceOptions{}), x)[0])
			return g
		}
		host, g := newRig(t, "host"), graph.New()
		opts := anySize("a", "b")
		opts.Fusion.Enable = rapid.SampledFrom([]tuning.Switch{tuning.On, tuning.Off}).Draw(t, "fusion")
		ranged := host.compile(build(g, g.Dim("a", 2), g.Dim("b", 3), g.DimMul), opts)
		for range 3 {
			a, b := rapid.IntRange(0, 5).Draw(t, "a"), rapid.IntRange(0, 20).Draw(t, "b")
			want := host.run(host.compile(build(graph.New(), a, b, func(a, b int) int { return a * b }), program.Options{}))
			got, err := host.call(ranged, f32(a, b, 4))
			require.NoError(t, err)
			requireClose(t, want, got)
		}
	})
}

func TestSizesAreChecked(t *testing.T) {
	host, g := newRig(t, "host"), graph.New()
	n := g.Dim("n", 2)
	outputAll(g, g.Add(g.Input("x", f32(n, 3)), g.Input("y", f32(n, 1))))
	p := host.compile(g, program.Options{Ranges: map[string]program.Range{"n": {Low: 1, High: 8}}})
	for message, shapes := range map[string][]executor.Shape{
		`"n" is 9 in input "x", but its range is 1..8`: {f32(9, 3), f32(9, 1)},
		`"n" is 5 in input "y", but 4 in input "x"`:    {f32(4, 3), f32(5, 1)},
		`f32[4 2]`: {f32(4, 2), f32(4, 1)},
	} {
		_, err := host.call(p, shapes...)
		require.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
	_, err := program.Compile(t.Context(), host.dev, g, anySize("m"))
	require.ErrorContains(t, err, `no dimension named "m"`)
	require.NoError(t, p.Close())
	_, err = host.call(p, f32(4, 3), f32(4, 1))
	assert.ErrorIs(t, err, executor.ErrClosed)
}

func TestARangeThatNoRunCouldUseFailsToCompile(t *testing.T) {
	host := newRig(t, "host")
	for want, step := range map[string]func(g *graph.Graph, row graph.Value) graph.Value{
		"DimOf cannot follow": func(g *graph.Graph, row graph.Value) graph.Value { return g.Reshape(row, g.DimOf(row, 0), 1) },
		"no gradients inside": func(g *graph.Graph, row graph.Value) graph.Value {
			return g.Gradients(g.ReduceMean(row, graph.ReduceOptions{}), row)[0]
		},
	} {
		g := graph.New()
		_, rows := g.Scan(nil, nodes{g.Input("x", f32(3, g.Dim("n", 2)))}, func(_, row nodes) (_, _ nodes) { return nil, nodes{step(g, row[0])} })
		outputAll(g, rows...)
		host.compile(g, fused)
		_, err := program.Compile(t.Context(), host.dev, g, anySize("n"))
		assert.ErrorContains(t, err, want)
	}
}

func TestASizeReadAsANumberDoesNotGoStale(t *testing.T) {
	host := newRig(t, "host")
	compile := func(rows func(*graph.Graph, graph.Value) int) (*program.Program, error) {
		g := graph.New()
		x := g.Input("x", f32(g.Dim("n", 2), 6))
		outputAll(g, g.Reshape(x, rows(g, x), -1))
		return program.Compile(t.Context(), host.dev, g, program.Options{Dims: map[string]int{"n": 4}})
	}
	_, err := compile(func(_ *graph.Graph, x graph.Value) int { return x.Shape().Dims[0] })
	require.ErrorContains(t, err, "use DimOf")
	p, err := compile(func(g *graph.Graph, x graph.Value) int { return g.DimOf(x, 0) })
	require.NoError(t, err)
	assert.Equal(t, f32(4, 6), p.Outputs()[0].Shape)
}

func TestShapesShareTheirWeightsAmongGoroutines(t *testing.T) {
	const side = 512
	host, g := newRig(t, "host"), graph.New()
	outputAll(g, g.MatMul(g.Input("x", f32(g.Dim("n", 1), side)), weights(g, side, side), graph.MatMulOptions{}))
	p := host.compile(g, anySize("n"))
	var callers sync.WaitGroup
	for range 4 {
		s, err := host.dev.NewStream()
		require.NoError(t, err)
		callers.Go(func() {
			for n := range 20 {
				_, err := rig{t, host.dev, s}.call(p, f32(n, side))
				assert.NoError(t, err)
			}
		})
	}
	callers.Wait()
	assert.Less(t, host.dev.MemoryStats().PeakInUse, 2*f32(side, side).Size())
	require.NoError(t, p.Close())
	require.NoError(t, host.dev.Synchronize(t.Context()))
	assert.Zero(t, host.dev.MemoryStats().InUse)
}

func TestMemoryIsFlatOverManyShapes(t *testing.T) {
	shapes := 3000
	if amdtest.Exhaustive() {
		shapes = 100_000
	}
	host, g := newRig(t, "host"), graph.New()
	a, b, c := g.Dim("a", 1), g.Dim("b", 1), g.Dim("c", 1)
	sum := func(name string, size int) graph.Value {
		return g.ReduceSum(g.Mul(g.Input(name, f32(size)), g.Iota(f32(size), 0)), graph.ReduceOptions{})
	}
	outputAll(g, g.Add(g.Add(sum("x", a), sum("y", b)), g.Mul(sum("z", c), g.DimValue(executor.F32, g.DimMul(a, g.DimMul(b, c))))))
	p := host.compile(g, anySize("a", "b", "c"))
	held := func(from, to int) int {
		for i := from; i < to; i++ {
			_, err := host.call(p, f32(1+i%50), f32(1+i/50%50), f32(1+i/2500))
			require.NoError(t, err)
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc) + host.dev.MemoryStats().Reserved
	}
	early, late := held(0, 1000), held(1000, shapes)
	t.Logf("%d bytes after 1000 shapes, and %d after %d", early, late, shapes)
	assert.Less(t, late, early+1<<20)
}
