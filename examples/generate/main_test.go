package main

import (
	"context"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/examples/internal/hub"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestGreedyTextIsPyTorchs(t *testing.T) {
	for name, file := range map[string]string{"gpt2": "model.onnx", "checkpoint": "model.safetensors"} {
		t.Run(name, func(t *testing.T) {
			var want struct {
				Prompt, Text, Awkward string
				Tokens, Encoded       []int32
			}
			dir := testenv.Model(t, name)
			require.NoError(t, hub.Model(dir).JSON(t.Context(), "pytorch.json", &want))
			_, encoded, err := encode(t.Context(), hub.Model(dir), want.Awkward, false)
			require.NoError(t, err)
			assert.Equal(t, want.Encoded, encoded)

			var out, status strings.Builder
			require.NoError(t, run(t.Context(), request{model: dir, file: file, prompt: want.Prompt, tokens: len(want.Tokens), raw: true}, &out, &status))
			assert.Equal(t, want.Text+"\n", out.String())
			assert.Regexp(t, `\d tokens of prompt in \S+, then \d+ at [\d.]+ tokens a second`, status.String())
		})
	}
}

// script is a decoder that says some tokens in turn.
type script []int32

func (s *script) next(context.Context, []int32) ([]float32, error) {
	scores := make([]float32, (*s)[0]+1)
	scores[(*s)[0]], *s = 1, (*s)[1:]
	return scores, nil
}

func (*script) Close() error { return nil }

func TestTextStopsAtItsEnd(t *testing.T) {
	words, tokens, err := encode(t.Context(), hub.Model(testenv.Model(t, "gpt2")), "東京!<|endoftext|>more", true)
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, generate(t.Context(), new(script(tokens)), words, tokens, request{tokens: 50}, &out, io.Discard))
	assert.Equal(t, "東京!\n", out.String())
}

// damaged is a decoder that always gives the same scores.
type damaged []float32

func (d damaged) next(context.Context, []int32) ([]float32, error) { return d, nil }
func (damaged) Close() error                                       { return nil }

func TestScoresThatAreNoNumbers(t *testing.T) {
	for _, d := range []damaged{{1, float32(math.NaN())}, {}} {
		assert.ErrorContains(t, generate(t.Context(), d, nil, []int32{0}, request{tokens: 1}, io.Discard, io.Discard), "not numbers")
	}
}

func TestRefusals(t *testing.T) {
	dir := testenv.Model(t, "gpt2")
	for want, r := range map[string]request{
		"give a prompt":                  {model: dir, tokens: 1},
		"pass the model's limit of 1024": {model: dir, prompt: "a", tokens: 1024},
		"name an ONNX export with -file": {model: dir, prompt: "a", tokens: 1, file: "model.safetensors"},
	} {
		assert.ErrorContains(t, run(t.Context(), r, io.Discard, io.Discard), want)
	}
}

func TestChooseDrawsFromTheSoftmax(t *testing.T) {
	const draws = 20000
	ones := 0
	for range draws {
		ones += int(choose([]float32{0, 1}, 2))
	}
	assert.InDelta(t, 1/(1+math.Exp(-0.5)), float64(ones)/draws, 0.025) // seven standard deviations
}
