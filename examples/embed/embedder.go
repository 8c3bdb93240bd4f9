package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/streamexec/streamexec/examples/internal/hub"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

const batchSize = 32

// embedder holds one session, which runs batches of any size and length.
type embedder struct {
	model   *onnx.Model
	session *onnx.Session
	words   *tokenizer
	// limit is the most tokens that the model takes.
	limit int
}

func newEmbedder(ctx context.Context, dev *executor.Device, model hub.Model, file string) (e *embedder, err error) {
	var config struct {
		Positions int `json:"max_position_embeddings"`
	}
	if err := model.JSON(ctx, "config.json", &config); err != nil {
		return nil, err
	}
	e = &embedder{limit: max(cmp.Or(config.Positions, 512), 2)}
	if e.words, err = loadTokenizer(ctx, model); err != nil {
		return nil, err
	}
	path, err := model.File(ctx, file)
	if err != nil {
		return nil, err
	}
	if e.model, err = onnx.Load(path); err != nil {
		return nil, err
	}
	e.session, err = e.model.NewSession(ctx, dev, program.Options{})
	return e, err
}

func (e *embedder) Close() error { return e.session.Close() }

// embed returns a vector of length 1 for each sentence, and counts those that were too long. It reports each batch's size.
func (e *embedder) embed(ctx context.Context, sentences []string, progress func(int)) (vectors [][]float64, cut int, err error) {
	tokens, order := make([][]int64, len(sentences)), make([]int, len(sentences))
	for i, sentence := range sentences {
		ids := e.words.encode(sentence)
		if len(ids) > e.limit {
			ids, cut = slices.Delete(ids, e.limit-1, len(ids)-1), cut+1
		}
		tokens[i], order[i] = ids, i
	}
	// Sentences of like lengths share a batch, so that little of it is padding.
	slices.SortStableFunc(order, func(a, b int) int { return len(tokens[b]) - len(tokens[a]) })
	vectors = make([][]float64, len(sentences))
	for batch := range slices.Chunk(order, batchSize) {
		length := len(tokens[batch[0]])
		ids, mask := make([]int64, len(batch)*length), make([]int64, len(batch)*length)
		for row, i := range batch {
			copy(ids[row*length:], tokens[i])
			copy(mask[row*length:], slices.Repeat([]int64{1}, len(tokens[i])))
		}
		states, width, err := e.states(ctx, ids, mask, len(batch), length)
		if err != nil {
			return nil, 0, err
		}
		for row, i := range batch {
			vectors[i] = direction(states[row*length*width:][:len(tokens[i])*width], width)
		}
		progress(len(batch))
	}
	return vectors, cut, nil
}

// states runs the model, and returns width numbers for each token.
func (e *embedder) states(ctx context.Context, ids, mask []int64, dims ...int) (states []float32, width int, err error) {
	known := map[string][]int64{"input_ids": ids, "attention_mask": mask, "token_type_ids": make([]int64, len(ids))}
	inputs := map[string]onnx.Tensor{}
	for _, in := range e.model.Inputs() {
		if known[in.Name] == nil {
			return nil, 0, fmt.Errorf("the model takes %v, which is no input of a BERT", in)
		}
		inputs[in.Name] = onnx.NewTensor(known[in.Name], dims...)
	}
	outputs, err := e.session.Run(ctx, inputs)
	if err != nil {
		return nil, 0, err
	}
	out := outputs[e.model.Outputs()[0].Name]
	if out.Shape.Rank() != 3 || !slices.Equal(out.Shape.Dims[:2], dims) {
		return nil, 0, errors.New("the model's first output does not hold a state for each token")
	}
	states, err = onnx.Elements[float32](out)
	return states, out.Shape.Dims[2], err
}

// direction returns that of the tokens' mean state.
func direction(states []float32, width int) []float64 {
	sum := make([]float64, width)
	for i, x := range states {
		sum[i%width] += float64(x)
	}
	floats.Scale(1/floats.Norm(sum, 2), sum)
	return sum
}
