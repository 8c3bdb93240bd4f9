package main

import (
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
				Prompt, Text string
				Tokens       []int
			}
			dir := testenv.Model(t, name)
			require.NoError(t, hub.Model(dir).JSON(t.Context(), "pytorch.json", &want))
			var out, status strings.Builder
			require.NoError(t, run(t.Context(), request{model: dir, file: file, prompt: want.Prompt, tokens: len(want.Tokens), raw: true}, &out, &status))
			assert.Equal(t, want.Text+"\n", out.String())
			assert.Regexp(t, `\d tokens of prompt in \S+, then 23 at [\d.]+ tokens a second`, status.String())
		})
	}
}

func TestAnswerEnds(t *testing.T) {
	var out strings.Builder
	r := request{model: testenv.Model(t, "checkpoint"), file: "model.safetensors", prompt: "What is the capital of France?", tokens: 50}
	require.NoError(t, run(t.Context(), r, &out, io.Discard))
	assert.Equal(t, "The capital of France is Paris.\n", out.String())
}

func TestRefusals(t *testing.T) {
	dir := testenv.Model(t, "gpt2")
	for want, r := range map[string]request{
		"give a prompt":                  {model: dir, tokens: 1},
		"pass the model's limit of 1024": {model: dir, prompt: "a", tokens: 1024},
		"name an ONNX export with -file": {model: dir, prompt: "a", tokens: 1, file: "model.onnx.data"},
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
