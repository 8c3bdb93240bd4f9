package passes_test

import (
	"context"
	"flag"
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/compiler/passes"
	"github.com/streamexec/streamexec/internal/tune/sample"
	_ "github.com/streamexec/streamexec/platform/host"
	"github.com/streamexec/streamexec/program"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // Importing rapid defines the flag.
	m.Run()
}

type value = graph.Value

var (
	f32  = executor.F32.Shape
	nchw = graph.ConvOptions{Layout: graph.NCHW}
)

// net is a graph that names its own ports.
type net struct {
	*graph.Graph
	count uint64
}

func newNet() *net { return &net{Graph: graph.New()} }

func (n *net) name() string {
	n.count++
	return strconv.FormatUint(n.count, 10)
}

func (n *net) input(dims ...int) value { return n.Input(n.name(), f32(dims...)) }

func (n *net) weights(dims ...int) value {
	n.count++
	return n.ConstantBytes(f32(dims...), sample.Encode(executor.F32, f32(dims...).Len(), sample.Normal(n.count, 0, 0.4)))
}

func (n *net) yield(values ...value) *ir.Graph {
	for _, v := range values {
		n.Output(n.name(), v)
	}
	return (*ir.Graph)(n.Graph)
}

func run(t require.TestingT, g *ir.Graph, opts passes.Options) *ir.Graph {
	require.NoError(t, g.Err())
	g, err := passes.Run(context.Background(), g, opts)
	require.NoError(t, err)
	return g
}

// eachRun lists the nodes that compute something from the inputs.
func eachRun(g *ir.Graph) (nodes []*ir.Node) {
	varies := map[*ir.Node]bool{}
	for _, n := range g.Nodes() {
		varies[n] = n.Kind() == "Input"
		for _, arg := range n.Args {
			varies[n] = varies[n] || varies[arg.Node]
		}
		if varies[n] && len(n.Args) > 0 && n.Kind() != "Reshape" {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func kinds(g *ir.Graph) map[string]int {
	counts := map[string]int{}
	for _, n := range eachRun(g) {
		counts[n.Kind()]++
	}
	return counts
}

// evaluate returns the outputs for seeded inputs. Each node is a program of its own, in which no pass finds work.
func evaluate(t require.TestingT, g *ir.Graph) (outputs [][]float64) {
	ctx := context.Background()
	dev, err := executor.Open("host")
	require.NoError(t, err)
	s, err := dev.NewStream()
	require.NoError(t, err)
	tensors := map[ir.Value]*executor.Tensor{}
	for i, n := range g.Inputs() {
		x, err := executor.NewTensor(s, n.Shapes[0])
		require.NoError(t, err)
		require.NoError(t, s.Write(x.Buffer(), sample.Encode(x.Shape().DType, x.Shape().Len(), sample.Normal(uint64(i), 0, 1))))
		tensors[n.Result(0)] = x
	}
	for _, n := range g.Nodes() {
		if n.Kind() == "Input" {
			continue
		}
		p, err := program.Compile(ctx, dev, alone(n), program.Options{Fusion: fusion.Options{Enable: fusion.Off}})
		require.NoError(t, err)
		var args []*executor.Tensor
		for _, arg := range n.Args {
			args = append(args, tensors[arg])
		}
		results, err := p.NewOutputs(s)
		require.NoError(t, err)
		require.NoError(t, p.Run(ctx, s, args, results))
		for i, result := range results {
			tensors[n.Result(i)] = result
		}
	}
	for _, out := range g.Outputs() {
		data := make([]byte, out.Value.Shape().Size())
		require.NoError(t, s.Read(ctx, data, tensors[out.Value].Buffer()))
		outputs = append(outputs, sample.Decode(out.Value.Shape().DType, data))
	}
	require.NoError(t, dev.Synchronize(ctx))
	require.NoError(t, dev.Close())
	return outputs
}

func alone(n *ir.Node) *graph.Graph {
	g, node := new(ir.Graph), ir.Node{Op: n.Op}
	for i, arg := range n.Args {
		node.Args = append(node.Args, g.Add(ir.Node{Op: ir.Input{Name: strconv.Itoa(i), Shape: arg.Shape()}}).Result(0))
	}
	added := g.Add(node)
	for i := range added.Shapes {
		g.AddOutput(strconv.Itoa(i), added.Result(i))
	}
	return (*graph.Graph)(g)
}

// requireSame wants the same ports, and results that differ by at most a share of each output's range.
func requireSame(t require.TestingT, before, after *ir.Graph, want [][]float64, share float64) {
	require.Len(t, after.Inputs(), len(before.Inputs()))
	for i, n := range before.Inputs() {
		require.Equal(t, n.Op, after.Inputs()[i].Op)
	}
	got := evaluate(t, after)
	require.Len(t, got, len(want))
	for i, out := range before.Outputs() {
		require.Equal(t, out.Name+out.Value.Shape().String(), after.Outputs()[i].Name+after.Outputs()[i].Value.Shape().String())
		largest := 1.0
		for _, w := range want[i] {
			largest = max(largest, math.Abs(w))
		}
		for j, w := range want[i] {
			if w != got[i][j] && !(math.Abs(w-got[i][j]) <= share*largest) {
				require.Failf(t, "results differ", "output %d, element %d: want %v, got %v\n%v\n%v", i, j, w, got[i][j], before, after)
			}
		}
	}
}
