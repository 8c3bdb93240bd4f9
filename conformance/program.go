package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/program"
)

func programCases() []Case {
	return []Case{
		small("executor/capture", "fork", captureFork),
		small("executor/routine", "new-buffers", routineOnNewBuffers),
		small("program/run", "replayed-branches", replayedBranches),
		small("program/run", "cache-in-place", func(t *trial) { cacheInPlace(t, executor.F32.Shape(1, 1, 1, 1)) }),
		small("program/run", "cache-of-halves", func(t *trial) { cacheInPlace(t, executor.F16.Shape(1, 1, 1, 16)) }),
		small("program/run", "profiled", profiledRun),
		small("program/run", "placed-on-a-peer", func(t *trial) { placedRun(t, t.dev.String()) }),
		small("program/run", "placed-on-the-host", func(t *trial) { placedRun(t, "host") }),
	}
}

func captureFork(t *trial) {
	const pieces, size = 3, 1024
	in, _ := t.filled(t.stream, size)
	out, _ := t.filled(t.stream, pieces*size)
	cb := t.capture(t.dev, func(s *executor.Stream) error {
		before, after := must(s.Alloc(size)), must(s.Alloc(pieces*size))
		var copies []func(*executor.Stream) error
		for i := range pieces {
			copies = append(copies, func(s *executor.Stream) error { return s.Copy(must(after.View(i*size, size)), before) })
		}
		return errors.Join(s.Memset(before, 0), s.Fork(copies...), s.Copy(before, in), s.Fork(copies...), s.Copy(out, after), before.Free(), after.Free())
	})
	expect(cb.Launches() == 2*pieces+3, "%d copies and memsets count as %d launches", 2*pieces+3, cb.Launches())
	for range 3 {
		want := t.bytes(size)
		check(errors.Join(t.stream.Write(in, want), t.stream.Replay(cb)))
		expectBytes("the output of a replay", t.read(t.stream, out), slices.Repeat(want, pieces))
	}
}

func routineOnNewBuffers(t *trial) {
	const calls, plain = 12, 4
	dev := t.open(t.dev.String())
	s := t.newStream(dev)
	replays := t.countReplays(s, calls)
	// A routine puts off recording while another case makes a call that waits for the whole device.
	for start := time.Now(); replays < calls-plain && captures.Of(dev.Driver()) != nil && time.Since(start) < 30*time.Second; {
		time.Sleep(lagTime)
		replays = t.countReplays(s, calls)
	}
	expect(replays >= calls-plain, "only %d of %d calls were replays", replays, calls)
	expect(dev.MemoryStats().InUse == 0, "the routine holds %d bytes", dev.MemoryStats().InUse)
}

// countReplays calls a new routine, with new buffers each time.
func (t *trial) countReplays(s *executor.Stream, calls int) (replays int) {
	const size = 2048
	dev := s.Device()
	r := own(t, must(dev.NewRoutine(func(s *executor.Stream, b []*executor.Buffer) error { return s.Copy(b[0], b[1]) })))
	for i := range calls {
		out, in, want := must(s.Alloc(size)), must(s.Alloc(size)), t.bytes(size)
		check(s.Write(in, want))
		if must(s.Call(r, []*executor.Buffer{out, in})) {
			replays++
		}
		expectBytes("the output of a call", t.read(s, out), want)
		check(errors.Join(in.Free(), out.Free()))
		if i == calls/2 {
			check(dev.TrimMemory()) // The next buffers may have the same addresses, but they are other allocations.
		}
	}
	return replays
}

const matrixSide = 16

// branches builds tanh(x x) + tanh(x xᵀ) + tanh(xᵀ x), whose last term is placed on a device.
func branches(device string) *graph.Graph {
	g := graph.New()
	x := g.Input("X", executor.F32.Shape(matrixSide, matrixSide))
	turned := g.Transpose(x, 1, 0)
	a := g.Tanh(g.MatMul(x, x, graph.MatMulOptions{}))
	b := g.Tanh(g.MatMul(x, turned, graph.MatMulOptions{}))
	c := g.Tanh(g.MatMul(turned, x, graph.MatMulOptions{}).On(device)).On(device)
	g.Output("Y", g.Add(g.Add(a, b), c))
	return g
}

func (t *trial) compileBranches(device string, devices map[string]*executor.Device) *program.Program {
	p, err := program.Compile(t.ctx, t.dev, branches(device), program.Options{Fusion: fusionOptions(fusion.Off), Tuning: plain.tuning(), Devices: devices})
	return ownOrSkip(t, p, err)
}

// checkBranches gives run new tensors with new values, and checks the result.
func (t *trial) checkBranches(what string, run func(inputs, outputs []*executor.Tensor) error) {
	x := make([]float32, matrixSide*matrixSide)
	for i, b := range t.bytes(len(x)) {
		x[i] = float32(b)/256 - 0.5
	}
	in := must(executor.Upload(t.stream, x, matrixSide, matrixSide))
	out := must(executor.NewTensor(t.stream, in.Shape()))
	defer func() { check(errors.Join(in.Free(), out.Free())) }()
	check(run([]*executor.Tensor{in}, []*executor.Tensor{out}))
	at := func(i, j int) float64 { return float64(x[i*matrixSide+j]) }
	for index, got := range must(executor.Download[float32](t.ctx, t.stream, out)) {
		var a, b, c float64
		i, j := index/matrixSide, index%matrixSide
		for k := range matrixSide {
			a, b, c = a+at(i, k)*at(k, j), b+at(i, k)*at(j, k), c+at(k, i)*at(k, j)
		}
		want := math.Tanh(a) + math.Tanh(b) + math.Tanh(c)
		expect(math.Abs(float64(got)-want) < 1e-4, "%s: element %d is %v, want %v", what, index, got, want)
	}
}

func (t *trial) runBranches(p *program.Program, runs int) {
	for i := range runs {
		t.checkBranches(fmt.Sprint("run ", i), func(in, out []*executor.Tensor) error { return p.Run(t.ctx, t.stream, in, out) })
	}
}

func replayedBranches(t *trial) {
	p := t.compileBranches("", nil)
	t.runBranches(p, 8)
	// Run falls back to plain launches if it cannot record, which this does not.
	t.checkBranches("a captured run", func(in, out []*executor.Tensor) error {
		return t.stream.Replay(t.capture(t.dev, func(s *executor.Stream) error { return p.Run(t.ctx, s, in, out) }))
	})
}

// cacheInPlace replays one recording for every token. All its keys are equal, so attention averages the values so far.
// Each length is made just before it is used.
func cacheInPlace(t *trial, one executor.Shape) {
	const room, tokens = 200, 5
	g := graph.New()
	cache, length := g.Variable("cache", one.DType.Shape(1, 1, room, one.Len())), g.Variable("length", executor.I32.Shape(1))
	values, longer := g.Scatter(cache, length, g.Input("X", one), 2, graph.ScatterReplace), g.Add(length, g.Fill(executor.I32.Shape(), 1))
	g.Assign(cache, values)
	g.Assign(length, longer)
	g.Output("Y", g.Attention(g.Fill(one, 0), values, values, graph.AttentionOptions{Causal: true, Lengths: longer}))

	variables := program.Variables{}
	check(variables.Allocate(t.stream, g))
	x, y := must(executor.NewTensor(t.stream, one)), must(executor.NewTensor(t.stream, one))
	defer func() { check(errors.Join(variables.Free(), x.Free(), y.Free())) }()
	check(t.stream.Memset(variables["cache"].Buffer(), 0xff)) // NaN
	p, err := program.Compile(t.ctx, t.dev, g, program.Options{Variables: variables, Tuning: plain.tuning()})
	held := ownOrSkip(t, p, err).Report().ConstantBytes
	expect(held < cache.Shape().Size(), "the program holds %d bytes, as if for a copy of the cache", held)
	cb := t.capture(t.dev, func(s *executor.Stream) error { return p.Run(t.ctx, s, []*executor.Tensor{x}, []*executor.Tensor{y}) })
	for i := range tokens {
		check(errors.Join(t.stream.Write(x.Buffer(), encode(one.DType, slices.Repeat([]float64{float64(2 * i)}, one.Len()))), t.stream.Replay(cb)))
		got := decode(formats[one.DType], t.read(t.stream, y.Buffer())[:one.DType.Size()])
		expect(math.Abs(got-float64(i)) < 1e-5, "token %d: the mean of the cache is %v, want %d", i, got, i)
	}
}

func profiledRun(t *trial) {
	p := t.compileBranches("", nil)
	t.checkBranches("a profiled run", func(in, out []*executor.Tensor) error {
		times := must(p.Profile(t.ctx, t.stream, in, out))
		expect(len(times) == len(p.Report().Steps) && slices.Max(times) > 0, "%d steps took %v", len(p.Report().Steps), times)
		return nil
	})
}

func placedRun(t *trial, device string) {
	other := t.open(device)
	p := t.compileBranches("other", map[string]*executor.Device{"other": other})
	t.runBranches(p, 3)
	check(other.Synchronize(t.ctx))
	expect(other.MemoryStats().Allocations > 0, "nothing ran on the other device")
}
