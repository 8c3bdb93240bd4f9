package conformance

import (
	"math"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	samples "github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

// firstResultCases run whole models as a new user does: tuned from an empty cache, on a device just opened. A later run
// can hide a fault, since memory that it reads too early still holds the right values from the run before.
func firstResultCases() []Case {
	of := func(name string, size Size, build func(*wholeModel) graph.Value) Case {
		return newCase("program/first-result", executor.F16, size, func(t *trial) { t.firstResult(executor.F16, build) }, name)
	}
	rounded := func(name string, build func(*wholeModel) graph.Value) Case {
		return newCase("program/first-result", executor.F32, Medium, func(t *trial) { t.firstResult(executor.F32, build) }, name)
	}
	return []Case{
		rounded("tf32-encoder", func(m *wholeModel) graph.Value { return m.encoder(2, 24, 2, 2) }),
		rounded("tf32-few-rows", func(m *wholeModel) graph.Value { return m.encoder(2, 1, 2, 2) }),
		of("small-resnet", Medium, func(m *wholeModel) graph.Value { return m.resNet(2, 64, 1, 1) }),
		of("small-encoder", Medium, func(m *wholeModel) graph.Value { return m.encoder(2, 24, 2, 2) }),
		of("resnet34", Huge, func(m *wholeModel) graph.Value { return m.resNet(12, 320, 3, 4, 6, 3) }),
		of("encoder", Huge, func(m *wholeModel) graph.Value { return m.encoder(6, 200, 12, 4) }),
	}
}

// wholeModel builds a network whose weights are the same F16 values whatever its type.
type wholeModel struct {
	*graph.Graph
	dtype executor.DType
	seed  uint64
}

// normal returns values that F16 holds exactly.
func normal(shape executor.Shape, seed uint64, deviation float64) []byte {
	next := samples.Normal(seed, 0, deviation)
	return samples.Encode(shape.DType, shape.Len(), func() float64 { return formats[executor.F16].Round(next()) })
}

// weights multiply the deviation of what passes through by gain. Their first axis counts the results.
func (m *wholeModel) weights(gain float64, dims ...int) graph.Value {
	m.seed++
	shape := m.dtype.Shape(dims...)
	return m.ConstantBytes(shape, normal(shape, m.seed, gain*math.Sqrt(float64(dims[0])/float64(shape.Len()))))
}

func (m *wholeModel) linear(x graph.Value, features int) graph.Value {
	dims := x.Shape().Dims
	y := m.MatMul(x, m.weights(1, features, dims[len(dims)-1]), graph.MatMulOptions{TransposeB: true})
	return m.Add(y, m.weights(0.1, features))
}

// resNet is as PyTorch exports one whose norms fold to no bias.
func (m *wholeModel) resNet(batch, side int, stages ...int) graph.Value {
	conv := func(x graph.Value, filters, window, stride int, gain float64) graph.Value {
		w := m.weights(gain, filters, x.Shape().Dims[1], window, window)
		return m.Conv(x, w, graph.ConvOptions{Layout: graph.NCHW, Stride: []int{stride}, Padding: []int{window / 2}})
	}
	x := m.Relu(conv(m.Input("X", m.dtype.Shape(batch, 3, side, side)), 64, 7, 2, math.Sqrt2))
	x = m.MaxPool(x, graph.PoolOptions{Layout: graph.NCHW, Window: []int{3}, Stride: []int{2}, Padding: []int{1}})
	for stage, blocks := range stages {
		width, stride := 64<<stage, min(stage+1, 2)
		for range blocks {
			y := conv(m.Relu(conv(x, width, 3, stride, math.Sqrt2)), width, 3, 1, 0.5)
			if stride > 1 {
				x = conv(x, width, 1, stride, 1)
			}
			x, stride = m.Relu(m.Add(y, x)), 1
		}
	}
	return m.linear(m.Reshape(m.ReduceMean(x, graph.ReduceOptions{Axes: []int{2, 3}, KeepDims: true}), batch, -1), 1000)
}

func (m *wholeModel) encoder(batch, length, heads, layers int) graph.Value {
	const size = 64
	width := heads * size
	x := m.Input("X", m.dtype.Shape(batch, length, width))
	for range layers {
		project := func() graph.Value { return m.Reshape(m.linear(x, width), batch, length, heads, size) }
		attended := m.Attention(project(), project(), project(), graph.AttentionOptions{SequenceFirst: true})
		x = m.LayerNorm(m.Add(x, m.linear(m.Reshape(attended, batch, length, width), width)), graph.LayerNormOptions{})
		x = m.LayerNorm(m.Add(x, m.linear(m.Gelu(m.linear(x, 4*width)), width)), graph.LayerNormOptions{})
	}
	return x
}

// firstResult compares the first runs, each on new inputs, with the host's unfused ones in F32. They take in the run
// that is enqueued step by step, the one that is recorded, and a replay.
func (t *trial) firstResult(dtype executor.DType, build func(*wholeModel) graph.Value) {
	const runs, tolerance = 3, 1e-2
	cache := own(t, must(tuning.OpenCache(tuning.CacheConfig{SaveProblems: tuning.File{Backend: "memory"}})))
	want := t.runWhole(t.open("host"), build, executor.F32, runs, program.Options{Fusion: fusionOptions(fusion.Off), Tuning: plain.tuning()})
	got := t.runWhole(t.open(t.dev.String()), build, dtype, runs, program.Options{
		AllowTF32: true, Fusion: fusionOptions(fusion.On), Tuning: tuning.Options{Autotune: tuning.On, Deterministic: tuning.Off, Cache: cache},
	})
	for run := range want {
		for item := range want[run] {
			var gap, length float64
			for i, v := range want[run][item] {
				gap, length = math.Hypot(gap, got[run][item][i]-v), math.Hypot(length, v)
			}
			expect(gap/length <= tolerance, "run %d: item %d of the batch is %.3g of its length from the host's in F32", run+1, item, gap/length)
			t.result.WorstError = max(t.result.WorstError, gap/length/tolerance)
		}
	}
}

// runWhole returns each run's results for each item of the batch.
func (t *trial) runWhole(dev *executor.Device, build func(*wholeModel) graph.Value, dtype executor.DType, runs int, opts program.Options) [][][]float64 {
	m := &wholeModel{Graph: graph.New(), dtype: dtype}
	m.Output("Y", build(m))
	p, err := program.Compile(t.ctx, dev, m.Graph, opts)
	p = ownOrSkip(t, p, err)
	s := t.newStream(dev)
	tensor := func(port program.Port) *executor.Tensor {
		return must(t.alloc(s, port.Shape.Size()).Tensor(port.Shape))
	}
	x, y := tensor(p.Inputs()[0]), tensor(p.Outputs()[0])
	results := make([][][]float64, runs)
	for run := range results {
		check(s.Write(x.Buffer(), normal(x.Shape(), uint64(1000+run), 1)))
		// Kernels overlap only if they are enqueued before their turn comes, so the device starts late.
		check(s.Callback(func() error {
			time.Sleep(20 * time.Millisecond)
			return nil
		}))
		check(p.Run(t.ctx, s, []*executor.Tensor{x}, []*executor.Tensor{y}))
		all := samples.Decode(dtype, t.read(s, y.Buffer()))
		results[run] = slices.Collect(slices.Chunk(all, len(all)/y.Shape().Dims[0]))
	}
	return results
}
