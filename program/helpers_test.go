package program_test

import (
	"context"
	"flag"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/program"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // Importing rapid defines the flag.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TF_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

type tensors = []*executor.Tensor

var (
	f32     = executor.F32.Shape
	fused   = program.Options{Fusion: fusion.Options{Enable: fusion.On}}
	unfused = program.Options{Fusion: fusion.Options{Enable: fusion.Off}}
)

// tester is what testing.T and rapid.T share.
type tester interface {
	require.TestingT
	Cleanup(func())
	Context() context.Context
}

// rig is a device and a stream that last for one test.
type rig struct {
	t      tester
	dev    *executor.Device
	stream *executor.Stream
}

func newRig(t tester, platform string) rig {
	dev, err := executor.Open(platform)
	require.NoError(t, err)
	stream, err := dev.NewStream()
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, dev.Synchronize(context.Background()))
		require.NoError(t, dev.Close())
	})
	return rig{t, dev, stream}
}

func (r rig) compile(g *graph.Graph, opts program.Options) *program.Program {
	p, err := program.Compile(r.t.Context(), r.dev, g, opts)
	require.NoError(r.t, err)
	return p
}

// upload makes a program's inputs. Those with no values are random.
func (r rig) upload(p *program.Program, values ...[]float64) (inputs tensors) {
	for i, port := range p.Inputs() {
		next := sample.Normal(uint64(i), 0, 1)
		if i < len(values) {
			require.Len(r.t, values[i], port.Shape.Len())
			at := -1
			next = func() float64 { at++; return values[i][at] }
		}
		t, err := executor.NewTensor(r.stream, port.Shape)
		require.NoError(r.t, err)
		require.NoError(r.t, r.stream.Write(t.Buffer(), sample.Encode(port.Shape.DType, port.Shape.Len(), next)))
		inputs = append(inputs, t)
	}
	return inputs
}

// outputs are filled with a large number, so that a missing write shows.
func (r rig) outputs(p *program.Program) tensors {
	outputs, err := p.NewOutputs(r.stream)
	require.NoError(r.t, err)
	for _, t := range outputs {
		require.NoError(r.t, r.stream.Memset(t.Buffer(), 0x71))
	}
	return outputs
}

func (r rig) download(outputs tensors) (values [][]float64) {
	for _, t := range outputs {
		data := make([]byte, t.Shape().Size())
		require.NoError(r.t, r.stream.Read(r.t.Context(), data, t.Buffer()))
		values = append(values, sample.Decode(t.Shape().DType, data))
	}
	return values
}

func (r rig) run(p *program.Program, values ...[]float64) [][]float64 {
	outputs := r.outputs(p)
	require.NoError(r.t, p.Run(r.t.Context(), r.stream, r.upload(p, values...), outputs))
	return r.download(outputs)
}

func (r rig) capture(p *program.Program, inputs, outputs tensors) *executor.CommandBuffer {
	cb, err := r.dev.Capture(func(s *executor.Stream) error { return p.Run(r.t.Context(), s, inputs, outputs) })
	require.NoError(r.t, err)
	return cb
}

func (r rig) launches(p *program.Program) int {
	return r.capture(p, r.upload(p), r.outputs(p)).Launches()
}

// requireClose wants NaN and infinity in the same places.
func requireClose(t require.TestingT, want, got [][]float64) {
	require.Len(t, got, len(want))
	for i := range want {
		require.Len(t, got[i], len(want[i]), "output %d", i)
		for j, w := range want[i] {
			g := got[i][j]
			near := !math.IsInf(w, 0) && math.Abs(w-g) <= 1e-4*(1+math.Abs(w))
			require.True(t, near || w == g || math.IsNaN(w) && math.IsNaN(g), "output %d, element %d: want %v, got %v", i, j, w, g)
		}
	}
}

func outputAll(g *graph.Graph, values ...graph.Value) {
	for i, v := range values {
		g.Output(string(rune('a'+i)), v)
	}
}

func count(n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(i)
	}
	return values
}
