package stress

import (
	"context"
	_ "embed"
	"errors"
	"math/rand/v2"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/kernels"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

// workload is what the goroutines share.
type workload struct {
	dev     *executor.Device
	kernel  *kernels.Kernel
	network *network
}

func newWorkload(ctx context.Context, dev *executor.Device) (*workload, error) {
	kernel, err := compileAxpy(ctx, dev)
	if err != nil {
		return nil, err
	}
	network, err := newNetwork(ctx, dev, rand.New(rand.NewPCG(0, 0)))
	if err != nil {
		return nil, errors.Join(err, kernel.Close())
	}
	return &workload{dev, kernel, network}, nil
}

func (w *workload) close() error { return errors.Join(w.kernel.Close(), w.network.Close()) }

//go:embed axpy.cu
var axpyCode string

func compileAxpy(ctx context.Context, dev *executor.Device) (*kernels.Kernel, error) {
	return kernels.Compile(ctx, dev, kernels.Source{Name: "axpy", Code: axpyCode, Go: axpy})
}

func axpy(n int32, a float32, x, y []float32) {
	for i := range n {
		y[i] += a * x[i]
	}
}

// The network's input is a square image.
const side, channels = 2, 8

// network is a 1×1 convolution with a bias and Relu, and then a matrix product, so it uses both a DNN and a BLAS library.
type network struct {
	*program.Program
	filters, bias, weights []float32
}

func newNetwork(ctx context.Context, dev *executor.Device, random *rand.Rand) (*network, error) {
	n := &network{filters: numbers(random, channels*channels), bias: numbers(random, channels), weights: numbers(random, channels*channels)}
	g := graph.New()
	x := g.Input("x", executor.F32.Shape(1, side, side, channels))
	x = g.Conv(x, graph.Constant(g, n.filters, channels, 1, 1, channels), graph.ConvOptions{})
	x = g.Reshape(g.Relu(g.BiasAdd(x, graph.Constant(g, n.bias))), side*side, channels)
	g.Output("y", g.MatMul(x, graph.Constant(g, n.weights, channels, channels), graph.MatMulOptions{}))
	var err error
	n.Program, err = program.Compile(ctx, dev, g, program.Options{
		Fusion: fusion.Options{Enable: fusion.On}, Tuning: tuning.Options{Autotune: tuning.Off},
	})
	return n, err
}

// of returns what the program should make of an image.
func (n *network) of(image []float32) []float32 {
	y := make([]float32, len(image))
	for pixel := 0; pixel < len(image); pixel += channels {
		for filter, sum := range n.bias {
			for c := range channels {
				sum += image[pixel+c] * n.filters[filter*channels+c]
			}
			axpy(channels, max(sum, 0), n.weights[filter*channels:], y[pixel:])
		}
	}
	return y
}

// numbers returns whole numbers so small that their sums of products are exact in any order.
func numbers(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.IntN(17) - 8)
	}
	return values
}
