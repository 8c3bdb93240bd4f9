package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

// export is a decoder in an ONNX file. Each step's present.* outputs are the next one's past_key_values.* inputs.
type export struct {
	model *onnx.Model
	dev   *executor.Device
	opts  program.Options
	past  map[string]onnx.Tensor
	seen  int
}

func loadONNX(_ context.Context, stream *executor.Stream, path string, _ config, _ int, opts program.Options) (decoder, error) {
	model, err := onnx.Load(path)
	if err != nil {
		return nil, err
	}
	e := &export{model: model, dev: stream.Device(), opts: opts, past: map[string]onnx.Tensor{}}
	for _, in := range model.Inputs() {
		if strings.HasPrefix(in.Name, "past_key_values.") && len(in.Dims) == 4 {
			e.past[in.Name] = onnx.Tensor{Shape: in.DType.Shape(1, in.Dims[1].Size, 0, in.Dims[3].Size)}
		}
	}
	if len(e.past) == 0 {
		return nil, fmt.Errorf("%s has no inputs named past_key_values.*: export the model with its cache", path)
	}
	return e, nil
}

func (e *export) next(ctx context.Context, tokens []int32) ([]float32, error) {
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
		} else if t, ok := e.past[in.Name]; ok {
			inputs[in.Name] = t
		}
	}
	outputs, err := e.model.Run(ctx, e.dev, inputs, e.opts)
	if err != nil {
		return nil, err
	}
	for name := range e.past {
		e.past[name] = outputs[strings.Replace(name, "past_key_values", "present", 1)]
	}
	e.seen = total
	logits := outputs["logits"]
	if logits.Shape.Rank() != 3 {
		return nil, fmt.Errorf("the model has no output logits of [batch, tokens, vocabulary], but %v", e.model.Outputs())
	}
	scores, err := onnx.Elements[float32](logits)
	if err != nil {
		return nil, err
	}
	return scores[len(scores)-logits.Shape.Dims[2]:], nil
}

func (e *export) Close() error { return nil }
