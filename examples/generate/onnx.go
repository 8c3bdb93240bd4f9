package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

// export is a decoder in an ONNX file. Its cache ties each step's present.* outputs to the next one's past_key_values.*
// inputs, and keeps them on the device.
type export struct {
	model   *onnx.Model
	session *onnx.Session
	cache   *onnx.Cache
	chooser chooser
	seen    int
}

func loadONNX(ctx context.Context, stream *executor.Stream, path string, _ config, _ int, how choice, opts program.Options) (_ decoder, err error) {
	e := &export{chooser: chooser{choice: how, stream: stream, opts: opts}}
	if e.model, err = onnx.Load(path); err != nil {
		return nil, err
	}
	if e.session, err = e.model.NewSession(ctx, stream.Device(), opts); err != nil {
		return nil, err
	}
	if e.cache, err = e.session.NewCache(nil); err != nil {
		return nil, errors.Join(err, e.session.Close())
	}
	return e, nil
}

func (e *export) next(ctx context.Context, tokens []int32) (int32, error) {
	ids, positions := make([]int64, len(tokens)), make([]int64, len(tokens))
	for i, token := range tokens {
		ids[i], positions[i] = int64(token), int64(e.seen+i)
	}
	total := e.seen + len(tokens)
	// Exporters differ in which of these they ask for.
	known := map[string]onnx.Tensor{
		"input_ids":        onnx.NewTensor(ids, 1, len(ids)),
		"position_ids":     onnx.NewTensor(positions, 1, len(ids)),
		"attention_mask":   onnx.NewTensor(slices.Repeat([]int64{1}, total), 1, total),
		"use_cache_branch": onnx.NewTensor([]bool{e.seen > 0}, 1),
	}
	inputs := map[string]onnx.Tensor{}
	for _, in := range e.model.Inputs() {
		if t, ok := known[in.Name]; ok {
			inputs[in.Name] = t
		}
	}
	outputs, err := e.cache.Run(ctx, inputs)
	if err != nil {
		return 0, err
	}
	e.seen = total
	logits := outputs["logits"]
	if logits.Shape.Rank() != 3 {
		return 0, fmt.Errorf("the model has no output logits of [batch, tokens, vocabulary], but %v", e.model.Outputs())
	}
	scores, err := onnx.Elements[float32](logits)
	if err != nil {
		return 0, err
	}
	return e.chooser.choose(ctx, scores[len(scores)-logits.Shape.Dims[2]:])
}

func (e *export) Close() error {
	return errors.Join(e.chooser.Close(), e.cache.Close(), e.session.Close())
}
