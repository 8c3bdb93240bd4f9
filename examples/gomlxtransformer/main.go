// Command gomlxtransformer trains a small transformer to recite a rhyme with GoMLX's own trainer, and then generates
// the rhyme from its first words. GoMLX needs Go 1.27, so this is a module of its own.
package main

import (
	"fmt"
	"log"

	"github.com/gomlx/compute"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/dataset"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/loss"
	"github.com/gomlx/gomlx/ml/train/optimizer"
	"github.com/gomlx/gomlx/ml/zoo/transformer"
	"github.com/gomlx/gomlx/ml/zoo/transformer/generate"

	"github.com/streamexec/streamexec/adapter/gomlx"
	_ "github.com/streamexec/streamexec/platform/all"
)

const (
	rhyme  = "One for sorrow, two for joy, three for a girl, four for a boy."
	prompt = "One for"
	steps  = 120
)

func main() {
	text, err := recite()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(text)
}

// network reads one ASCII character for each token.
func network(scope *model.Scope) *transformer.Model {
	return transformer.New(scope).WithVocabSize(128).WithEmbedDim(32).WithFFNDim(64).
		WithNumLayers(2).WithNumHeads(2).WithNumKVHeads(2).WithHeadDim(16).WithRoPE(10000)
}

func tokens(text string) (ids []int32) {
	for _, c := range text {
		ids = append(ids, c)
	}
	return ids
}

func recite() (string, error) {
	backend, err := compute.NewWithConfig(gomlx.Name) // Or compute.New, with GOMLX_BACKEND=streamexec.
	if err != nil {
		return "", err
	}
	defer backend.Finalize()
	store := model.NewStore()
	store.SetParam(model.ParamInitialSeed, int64(1))
	if err := learn(backend, store); err != nil {
		return "", err
	}

	m := network(store.RootScope())
	m.PopulateKVCacheConfigs()
	generator := generate.New(transformer.MakeKVCacheModelFn(m)).WithKVCache(m.KVCache, m.NumKVHeads, m.HeadDim, m.DType)
	generated, err := generator.WithMaxLength(len(rhyme)).Decode(backend, store.RootScope(), tokens(prompt))
	if err != nil {
		return "", err
	}
	return string(generated.Value().([][]int32)[0]), nil
}

// learn teaches the network to predict each next character.
func learn(backend compute.Backend, store *model.Store) error {
	ids := tokens(rhyme)
	var next [][]int32
	for _, id := range ids[1:] {
		next = append(next, []int32{id})
	}
	data, err := dataset.InMemoryFromData(backend, "rhyme", []any{[][]int32{ids[:len(next)]}}, []any{[][][]int32{next}})
	if err != nil {
		return err
	}
	logits := func(scope *model.Scope, tokens *graph.Node) *graph.Node {
		return network(scope).Logits(tokens, transformer.CallOptions{})
	}
	trainer := train.NewTrainer(backend, store, logits, loss.SparseCategoricalCrossEntropyLogits, optimizer.Adam().LearningRate(0.01).Done(), nil, nil)
	metrics, err := train.NewLoop(trainer).RunSteps(data.BatchSize(1, true).Infinite(true), steps)
	if err == nil {
		fmt.Printf("the loss after %d steps is %.4f\n", steps, metrics[0].Value())
	}
	return err
}
