package program_test

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

// On the host, enqueuing a step allocates several times what running it does, which tells a replay from a plain run.
func TestRunsAreReplayed(t *testing.T) {
	const steps = 100
	r := newRig(t, "host")
	p := r.compile(doubling(steps, 1), unfused)
	all := must(executor.Upload(r.stream, make([]float32, 4096)))
	in, out, at := r.upload(p), r.outputs(p), 0
	plain := testing.AllocsPerRun(2, func() { r.run(p) })
	for name, next := range map[string]func() tensors{
		"the same tensors": func() tensors { return in },
		"new tensors": func() tensors {
			require.NoError(t, errors.Join(in[0].Free(), out[0].Free()))
			in, out = tensors{must(executor.NewTensor(r.stream, f32(1)))}, must(p.NewOutputs(r.stream))
			return in
		},
		"never the same place": func() tensors { at++; return tensors{must(all.Slice(0, at, at+1))} },
	} {
		value, got := float32(0), make([]float32, 1)
		run := func() {
			inputs := next()
			value++
			require.NoError(t, executor.Write(r.stream, inputs[0], []float32{value}))
			require.NoError(t, errors.Join(p.Run(t.Context(), r.stream, inputs, out), executor.Read(t.Context(), r.stream, got, out[0])))
			require.Equal(t, value*(1<<steps), got[0], name)
		}
		for range 60 {
			run()
		}
		warm := r.dev.MemoryStats().DeviceAllocations
		assert.Less(t, testing.AllocsPerRun(10, run), plain/2, name)
		assert.Equal(t, warm, r.dev.MemoryStats().DeviceAllocations, name)
	}
}

func TestAMovingScalarIsReplayedBesideLargeOperands(t *testing.T) {
	const steps = 16
	r, g := newRig(t, "host"), doubling(steps, 1)
	g.Output("large", g.Neg(g.Input("weights", f32(1<<18))))
	p := r.compile(g, unfused)
	in, out, got := r.upload(p), r.outputs(p), make([]float32, 1)
	require.NoError(t, executor.Write(r.stream, in[0], []float32{1}))
	run := func() {
		out[0] = must(executor.NewTensor(r.stream, f32(1)))
		require.NoError(t, errors.Join(p.Run(t.Context(), r.stream, in, out), executor.Read(t.Context(), r.stream, got, out[0])))
		require.Equal(t, float32(1<<steps), got[0])
	}
	plain := testing.AllocsPerRun(2, run)
	for range 4 {
		run()
	}
	assert.Less(t, testing.AllocsPerRun(10, run), plain*2/3)
}

func TestReplaysFromManyGoroutines(t *testing.T) {
	r := newRig(t, "host")
	p := r.compile(doubling(10, 1), unfused)
	streams := []*executor.Stream{r.stream, must(r.dev.NewStream()), must(r.dev.NewStream())}
	var wg sync.WaitGroup
	for i := range 12 {
		wg.Go(func() {
			s := streams[i%len(streams)]
			for j := range 100 {
				value := float32(100*i + j)
				in, out := must(executor.Upload(s, []float32{value})), must(p.NewOutputs(s))
				assert.NoError(t, errors.Join(p.Run(t.Context(), s, tensors{in}, out), in.Free()))
				assert.Equal(t, []float32{1024 * value}, must(executor.Download[float32](t.Context(), s, out[0])))
				assert.NoError(t, out[0].Free())
			}
		})
	}
	wg.Wait()
	require.NoError(t, p.Close())
	assert.Zero(t, r.dev.MemoryStats().InUse)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func lanesOf(p *program.Program) (lanes []int) {
	for _, s := range p.Report().Steps {
		lanes = append(lanes, s.Lane)
	}
	return lanes
}

func TestOnlySmallStepsRunSideBySide(t *testing.T) {
	r := newRig(t, "host")
	compile := func(size, streams int) *program.Program {
		g, opts := graph.New(), unfused
		x := g.Relu(g.Input("x", f32(size)))
		outputAll(g, g.Add(g.Tanh(g.Tanh(x)), g.Mul(x, x)))
		opts.Streams = streams
		return r.compile(g, opts)
	}
	assert.Equal(t, []int{0, 0, 0, 1, 0}, lanesOf(compile(8, 0)))
	assert.Equal(t, []int{0, 0, 0, 0, 0}, lanesOf(compile(8, 1)))
	assert.Equal(t, []int{0, 0, 0, 0, 0}, lanesOf(compile(1<<24, 0)))
	_, err := program.Compile(t.Context(), r.dev, doubling(1), program.Options{Streams: -1})
	require.ErrorIs(t, err, executor.ErrInvalid)
}

// Each value of the reference is an output, so none is overwritten or shares memory with another.
func TestLanesPlacesAndReuseChangeNoResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, second, third := newRig(t, "host"), newRig(t, "host"), newRig(t, "host")
		g := graph.New()
		values := []graph.Value{g.Input("x", f32(4, 4)), g.Fill(f32(4, 4), 0.5)}
		pick := func() graph.Value {
			return values[len(values)-1-rapid.IntRange(0, min(5, len(values)-1)).Draw(t, "back")]
		}
		places := []string{"", "", "second", "third"}[:rapid.SampledFrom([]int{1, 4}).Draw(t, "places")]
		for range rapid.IntRange(3, 40).Draw(t, "nodes") {
			a, b := pick(), pick()
			v := rapid.SampledFrom([]func() graph.Value{
				func() graph.Value { return g.Tanh(a) },
				func() graph.Value { return g.Sub(a, b) },
				func() graph.Value { return g.Transpose(a, 1, 0) },
				func() graph.Value { return g.Softmax(a, 1) },
				func() graph.Value { return g.Tanh(g.MatMul(a, b, graph.MatMulOptions{})) },
				func() graph.Value { return g.Add(a, g.Reshape(g.Slice(g.Reshape(b, 16), graph.Range{End: 4}), 4, 1)) },
			}).Draw(t, "operation")()
			values = append(values, v.On(rapid.SampledFrom(places).Draw(t, "place")))
		}
		outputAll(g, values[len(values)-3:]...)
		opts := rapid.SampledFrom([]program.Options{fused, unfused}).Draw(t, "options")
		opts.Devices = map[string]*executor.Device{"second": second.dev, "Third": third.dev}
		p := r.compile(g, opts)
		for i, v := range values {
			g.Output(string(rune('A'+i))+"'", v.On(""))
		}
		want := r.run(r.compile(g, program.Options{Fusion: unfused.Fusion, Streams: 1}))[:3]
		in, out := r.upload(p), r.outputs(p)
		for range 4 {
			require.NoError(t, p.Run(t.Context(), r.stream, in, out))
			requireClose(t, want, r.download(out))
		}
		require.NoError(t, p.Close())
	})
}

func TestPartsOnAnotherDevice(t *testing.T) {
	r, other, g := newRig(t, "host"), newRig(t, "host"), graph.New()
	x := g.Input("x", f32(g.Dim("n", 1)))
	sum := g.Add(x, graph.Constant(g, []float32{1})).On("host:1")
	outputAll(g, g.Mul(g.Relu(sum).On("host:1"), x))
	opts := fused
	opts.Dims, opts.Devices = map[string]int{"n": 2}, map[string]*executor.Device{"host:1": other.dev}
	p := r.compile(g, opts)
	assert.Equal(t, rows{{0, 12}}, r.run(p, []float64{-2, 3}))
	require.Len(t, p.Report().Steps, 2)
	part := p.Report().Steps[0].Part
	assert.Equal(t, []int{1, 4, 0}, []int{len(part.Steps), part.ConstantBytes, p.Report().ConstantBytes})

	in, out := r.upload(p), r.outputs(p)
	_, err := r.dev.Capture(func(s *executor.Stream) error { return p.Run(t.Context(), s, in, out) })
	require.ErrorIs(t, err, executor.ErrCapturing)
	require.NoError(t, errors.Join(p.Close(), other.dev.Synchronize(t.Context())))
	assert.Zero(t, other.dev.MemoryStats().InUse)

	opts.Devices["host:1"] = nil
	_, err = program.Compile(t.Context(), r.dev, g, opts)
	require.ErrorIs(t, err, executor.ErrInvalid)
}

func TestProfile(t *testing.T) {
	r, g := newRig(t, "host"), graph.New()
	x := g.Input("x", f32(128, 128))
	outputAll(g, g.Slice(g.MatMul(x, x, graph.MatMulOptions{}), graph.Range{End: 1}))
	p := r.compile(g, unfused)
	in, out := r.upload(p), r.outputs(p)
	times, err := p.Profile(t.Context(), r.stream, in, out)
	require.NoError(t, err)
	require.Len(t, times, 2)
	assert.Positive(t, slices.Max(times))
	assert.Equal(t, r.run(p), r.download(out))
	product := p.Report().Steps[0]
	assert.Equal(t, []int{2 * 4 * 128 * 128, 2 * 128 * 128 * 128}, []int{product.Bytes, int(product.Operations)})
	_, err = p.Profile(t.Context(), r.stream, nil, out)
	require.ErrorIs(t, err, executor.ErrInvalid)
}
