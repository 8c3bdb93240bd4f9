package main

import (
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/examples/internal/hub"
	"github.com/streamexec/streamexec/executor"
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

func (s *script) next(context.Context, []int32) (token int32, _ error) {
	token, *s = (*s)[0], (*s)[1:]
	return token, nil
}

func (*script) Close() error { return nil }

func TestTextStopsAtItsEnd(t *testing.T) {
	words, tokens, err := encode(t.Context(), hub.Model(testenv.Model(t, "gpt2")), "東京!<|endoftext|>more", true)
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, generate(t.Context(), new(script(tokens)), words, tokens, request{tokens: 50}, &out, io.Discard))
	assert.Equal(t, "東京!\n", out.String())
}

func newChooser(t *testing.T, how choice) *chooser {
	dev, err := executor.Open("host")
	require.NoError(t, err)
	stream, err := dev.NewStream()
	require.NoError(t, err)
	c := &chooser{choice: how, stream: stream}
	t.Cleanup(func() { assert.NoError(t, errors.Join(c.Close(), dev.Close())) })
	return c
}

func TestScoresThatAreNoNumbers(t *testing.T) {
	for _, how := range []choice{{}, {temperature: 1, topP: 0.5}} {
		_, err := newChooser(t, how).choose(t.Context(), []float32{1, float32(math.NaN())})
		assert.ErrorContains(t, err, "not numbers")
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

func TestChooseDrawsFromTheLikeliest(t *testing.T) {
	const draws = 5000
	c, counts := newChooser(t, choice{temperature: 2, topK: 3, topP: 0.7}), [4]float64{}
	for range draws {
		token, err := c.choose(t.Context(), []float32{0, 1, -0.5, -0.2})
		require.NoError(t, err)
		counts[token]++
	}
	assert.InDelta(t, 1/(1+math.Exp(-0.5)), counts[1]/draws, 0.03)
	assert.Zero(t, counts[2]+counts[3])
}
