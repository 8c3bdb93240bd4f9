// Convnet trains a convolutional network on MNIST with gorgonia. Only the line that makes its machine knows of a device.
//
//	go run ./convnet -data FOLDER
package main

import (
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/streamexec/streamexec/adapter/gorgonia/machine"
	"github.com/streamexec/streamexec/executor"
	_ "github.com/streamexec/streamexec/platform/all"
)

const side, classes = 28, 10

type settings struct {
	folder, device string
	steps, batch   int
}

func main() {
	var s settings
	flag.StringVar(&s.folder, "data", "", "the folder of MNIST's train-*.gz files")
	flag.StringVar(&s.device, "device", "", `a device such as "cuda:0", or "tape" for gorgonia's own machine`)
	flag.IntVar(&s.steps, "steps", 600, "how many batches to train on")
	flag.IntVar(&s.batch, "batch", 100, "the digits in a batch")
	flag.Parse()
	if _, err := train(context.Background(), s, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type network struct {
	graph                *G.ExprGraph
	images, labels, cost *G.Node
	weights              G.Nodes
}

// newNetwork has three blocks of convolution and pooling, and two dense layers.
func newNetwork(batch int) (*network, error) {
	n := &network{graph: G.NewGraph()}
	weight := func(dims ...int) *G.Node {
		name := fmt.Sprint("w", len(n.weights))
		w := G.NewTensor(n.graph, G.Float32, len(dims), G.WithShape(dims...), G.WithName(name), G.WithInit(G.GlorotN(1)))
		n.weights = append(n.weights, w)
		return w
	}
	n.images = G.NewTensor(n.graph, G.Float32, 4, G.WithShape(batch, 1, side, side), G.WithName("images"))
	n.labels = G.NewMatrix(n.graph, G.Float32, G.WithShape(batch, classes), G.WithName("labels"))
	x, one := n.images, []int{1, 1}
	for _, filters := range []int{32, 64, 128} {
		x = G.Must(G.Conv2d(x, weight(filters, x.Shape()[1], 3, 3), tensor.Shape{3, 3}, one, one, one))
		x = G.Must(G.MaxPool2D(G.Must(G.Rectify(x)), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
		x = G.Must(G.Dropout(x, 0.2))
	}
	features := x.Shape().TotalSize() / batch
	x = G.Must(G.Mul(G.Must(G.Reshape(x, tensor.Shape{batch, features})), weight(features, 625)))
	x = G.Must(G.Mul(G.Must(G.Dropout(G.Must(G.Rectify(x)), 0.55)), weight(625, classes)))
	likelihoods := G.Must(G.Sum(G.Must(G.HadamardProd(G.Must(G.LogSoftMax(x)), n.labels)), 1))
	n.cost = G.Must(G.Neg(G.Must(G.Mean(likelihoods))))
	_, err := G.Grad(n.cost, n.weights...)
	return n, err
}

// train returns the cost of each step.
func train(ctx context.Context, s settings, out io.Writer) (costs []float32, err error) {
	pixels, labels, err := readDigits(s.folder)
	if err != nil {
		return nil, err
	}
	if s.batch < 2 || s.batch > len(labels) {
		return nil, fmt.Errorf("the batch is %d: want from 2 to %d", s.batch, len(labels))
	}
	n, err := newNetwork(s.batch)
	if err != nil {
		return nil, err
	}
	var cost G.Value
	G.Read(n.cost, &cost)

	var vm G.VM
	if s.device == "tape" {
		vm = G.NewTapeMachine(n.graph, G.BindDualValues(n.weights...))
	} else {
		dev, failure := executor.Open(s.device)
		if failure != nil {
			return nil, failure
		}
		defer func() { err = errors.Join(err, dev.Close()) }()
		if vm, err = machine.New(ctx, dev, n.graph, machine.Options{DualValues: n.weights}); err != nil {
			return nil, err
		}
	}
	defer func() { err = errors.Join(err, vm.Close()) }()

	solver, start := G.NewRMSPropSolver(), time.Now()
	for step := range s.steps {
		first := step % (len(labels) / s.batch) * s.batch
		x, y := batchOf(pixels[first*side*side:], labels[first:][:s.batch])
		if err := errors.Join(G.Let(n.images, x), G.Let(n.labels, y), vm.RunAll()); err != nil {
			return nil, err
		}
		if err := solver.Step(G.NodesToValueGrads(n.weights)); err != nil {
			return nil, err
		}
		vm.Reset()
		if costs = append(costs, cost.Data().(float32)); len(costs)%20 == 0 || len(costs) == s.steps {
			_, _ = fmt.Fprintf(out, "step %d: cost %.3f after %.1f s\n", len(costs), costs[step], time.Since(start).Seconds())
		}
	}
	return costs, nil
}

func batchOf(pixels, labels []byte) (images, oneHot *tensor.Dense) {
	x, y := make([]float32, len(labels)*side*side), make([]float32, len(labels)*classes)
	for i := range x {
		x[i] = float32(pixels[i]) / 255
	}
	for i, label := range labels {
		y[i*classes+int(label%classes)] = 1
	}
	return tensor.New(tensor.WithShape(len(labels), 1, side, side), tensor.WithBacking(x)),
		tensor.New(tensor.WithShape(len(labels), classes), tensor.WithBacking(y))
}

func readDigits(folder string) (pixels, labels []byte, err error) {
	const imagesHeader, labelsHeader = 16, 8
	pixels, errImages := unzip(filepath.Join(folder, "train-images-idx3-ubyte.gz"))
	labels, errLabels := unzip(filepath.Join(folder, "train-labels-idx1-ubyte.gz"))
	if err := errors.Join(errImages, errLabels); err != nil {
		return nil, nil, fmt.Errorf("-data must name MNIST's folder: %w", err)
	}
	if len(labels) < labelsHeader || len(pixels)-imagesHeader != (len(labels)-labelsHeader)*side*side {
		return nil, nil, fmt.Errorf("%s does not hold a %d×%d image for each label", folder, side, side)
	}
	return pixels[imagesHeader:], labels[labelsHeader:], nil
}

func unzip(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return io.ReadAll(unzipped)
}
