package main

import (
	"math/rand/v2"

	"github.com/gomlx/compute"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/layers"
	"github.com/gomlx/gomlx/ml/layers/activation"
	"github.com/gomlx/gomlx/ml/layers/norm"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/loss"
	"github.com/gomlx/gomlx/ml/train/optimizer"
	"github.com/gomlx/gomlx/ml/zoo/transformer"
	"github.com/gomlx/gomlx/ml/zoo/transformer/generate"

	sxgraph "github.com/streamexec/streamexec/graph"
)

// work is one thing to time. Each call waits for its results, and returns them.
type work struct {
	name  string
	calls int
	// repeats says that every call has the same results.
	repeats bool
	prepare func(compute.Backend, *model.Store) (call func() []float32)
	// own, if it is set, builds the same model with streamexec's own API.
	own func(*network) sxgraph.Value
}

type sizes struct {
	vocabulary, width, layers, batch, length int
	// images are square. stages counts the bottlenecks at each resolution.
	images, side, channels int
	stages                 []int
}

var (
	fullSizes  = sizes{8192, 768, 12, 8, 256, 16, 224, 64, []int{3, 4, 6, 3}}
	smallSizes = sizes{64, 64, 1, 2, 8, 2, 16, 4, []int{1, 1}}
)

const (
	headSize   = 64
	classes    = 1000
	newLengths = 20
)

func (s sizes) all() []work {
	return []work{
		{name: "encoder", calls: 31, repeats: true, prepare: s.encoder, own: (*network).encoder},
		{name: "resnet", calls: 31, repeats: true, prepare: s.resNet, own: (*network).resNet},
		{name: "training", calls: 15, prepare: s.training},
		{name: "generation", calls: 15, repeats: true, prepare: s.generation},
		{name: "new-lengths", calls: 1, prepare: s.newLengths},
	}
}

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// take reads a result and frees it.
func take(t *tensors.Tensor) []float32 {
	defer t.MustFinalizeAll()
	return tensors.MustCopyFlatData[float32](t)
}

func (s sizes) tokens(seed uint64, dims ...int) *tensors.Tensor {
	random, ids := rand.New(rand.NewPCG(seed, 0)), make([]int32, dims[0]*dims[1])
	for i := range ids {
		ids[i] = random.Int32N(int32(s.vocabulary))
	}
	return tensors.FromFlatDataAndDimensions(ids, dims...)
}

func (s sizes) transformer(scope *model.Scope) *transformer.Model {
	return transformer.New(scope).WithVocabSize(s.vocabulary).WithEmbedDim(s.width).WithFFNDim(4 * s.width).WithNumLayers(s.layers).
		WithNumHeads(s.width / headSize).WithNumKVHeads(s.width / headSize).WithHeadDim(headSize).WithRoPE(10000)
}

func (s sizes) encode(scope *model.Scope, tokens *graph.Node) *graph.Node {
	states, _, _ := s.transformer(scope).WithCausalMask(false).AllLayers(tokens, transformer.CallOptions{})
	return graph.ReduceMax(states, 1)
}

func (s sizes) encoder(backend compute.Backend, store *model.Store) func() []float32 {
	exec, tokens := model.MustNewExec(backend, store, s.encode), s.tokens(1, s.batch, s.length)
	return func() []float32 { return take(exec.MustCall1(tokens)) }
}

// newLengths meets lengths in each call that no earlier call has.
func (s sizes) newLengths(backend compute.Backend, store *model.Store) func() []float32 {
	exec, length := model.MustNewExec(backend, store, s.encode).WithDynamicAxes([]string{"", "length"}), s.length/4
	return func() (values []float32) {
		for range newLengths {
			length++
			values = append(values, take(exec.MustCall1(s.tokens(1, 1, length)))...)
		}
		return values
	}
}

func (s sizes) resNet(backend compute.Backend, store *model.Store) func() []float32 {
	exec := model.MustNewExec(backend, store, func(scope *model.Scope, x *graph.Node) *graph.Node {
		count := 0
		conv := func(x *graph.Node, channels, size, stride int) *graph.Node {
			count++
			own := scope.In("conv%d", count)
			x = layers.Convolution(own, x).Channels(channels).KernelSize(size).Strides(stride).PadSame().UseBias(false).Done()
			return norm.BatchNorm(own, x, -1).UseBackendInference(false).Done() // The Go back end has no such operation.
		}
		x = graph.MaxPool(activation.Relu(conv(x, s.channels, 7, 2))).Window(3).Strides(2).PadSame().Done()
		x = bottlenecks(s, x, conv, activation.Relu, graph.Add)
		return layers.DenseWithBias(scope.In("classes"), graph.ReduceMean(x, 1, 2), classes)
	})
	random, pixels := rand.New(rand.NewPCG(1, 0)), make([]float32, s.images*s.side*s.side*3)
	for i := range pixels {
		pixels[i] = random.Float32()
	}
	images := tensors.FromFlatDataAndDimensions(pixels, s.images, s.side, s.side, 3)
	return func() []float32 { return take(exec.MustCall1(images)) }
}

// bottlenecks adds a ResNet's stages through either API.
func bottlenecks[V any](s sizes, x V, conv func(x V, channels, size, stride int) V, relu func(V) V, add func(V, V) V) V {
	for stage, blocks := range s.stages {
		for block := range blocks {
			channels, stride, skip := s.channels<<stage, 1, x
			if block == 0 {
				stride = min(stage+1, 2)
				skip = conv(x, 4*channels, 1, stride)
			}
			x = relu(conv(relu(conv(x, channels, 1, 1)), channels, 3, stride))
			x = relu(add(conv(x, 4*channels, 1, 1), skip))
		}
	}
	return x
}

// training takes two steps in each call, so that the second loss checks the first step's gradients.
func (s sizes) training(backend compute.Backend, store *model.Store) func() []float32 {
	logits := func(scope *model.Scope, tokens *graph.Node) *graph.Node {
		return s.transformer(scope).Logits(tokens, transformer.CallOptions{})
	}
	trainer := train.NewTrainer(backend, store, logits, loss.SparseCategoricalCrossEntropyLogits, optimizer.Adam().LearningRate(1e-4).Done(), nil, nil)
	step := func() float32 {
		batch := train.Batch{Inputs: []*tensors.Tensor{s.tokens(1, s.batch, s.length)}, Labels: []*tensors.Tensor{s.tokens(2, s.batch, s.length, 1)}}
		return tensors.MustCopyFlatData[float32](must(trainer.TrainStep(batch))[0])[0]
	}
	return func() []float32 { return []float32{step() - step()} }
}

// generation gives the tokens that follow a prompt.
func (s sizes) generation(backend compute.Backend, store *model.Store) func() []float32 {
	m := s.transformer(store.RootScope())
	m.PopulateKVCacheConfigs()
	generator := generate.New(transformer.MakeKVCacheModelFn(m)).WithKVCache(m.KVCache, m.NumKVHeads, m.HeadDim, m.DType).WithMaxLength(s.length / 2)
	return func() (values []float32) {
		prompt := s.tokens(1, 1, s.length/4).Value().([][]int32)[0]
		for _, id := range must(generator.Decode(backend, store.RootScope(), prompt)).Value().([][]int32)[0][len(prompt):] {
			values = append(values, float32(id))
		}
		return values
	}
}
