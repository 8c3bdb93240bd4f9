package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/streamexec/streamexec/examples/internal/hub"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

func open(t *testing.T, model hub.Model) *embedder {
	dev, err := executor.Open("")
	require.NoError(t, err)
	e, err := newEmbedder(t.Context(), dev, model, "model.onnx")
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, e.Close())
		assert.NoError(t, dev.Close())
	})
	return e
}

// PyTorch ran the original float32 weights, so the quantised model is held only to what eight bits keep of them.
func TestEmbeddingsArePyTorchs(t *testing.T) {
	for name, distance := range map[string]float64{"minilm": 1e-5, "minilm_quantised": 0.2} {
		t.Run(name, func(t *testing.T) {
			model := hub.Model(testenv.Model(t, name))
			var want struct {
				Sentences  []string
				Tokens     [][]int64
				Embeddings [][]float64
			}
			require.NoError(t, model.JSON(t.Context(), "pytorch.json", &want))
			e := open(t, model)
			got, _, err := e.embed(t.Context(), want.Sentences, func(int) {})
			require.NoError(t, err)
			require.NotEmpty(t, got)
			for i, sentence := range want.Sentences {
				assert.Equal(t, want.Tokens[i], e.words.encode(sentence), sentence)
				t.Logf("%.2g from PyTorch's", floats.Distance(want.Embeddings[i], got[i], 2))
				assert.Less(t, floats.Distance(want.Embeddings[i], got[i], 2), distance, sentence)
			}
		})
	}
}

// An activation that lies between two of its 256 levels may round either way, and the difference then spreads. A single
// word seldom has one, so most give just what ONNX Runtime makes of the same file.
func TestQuantisedWordsAreONNXRuntimes(t *testing.T) {
	model := hub.Model(testenv.Model(t, "minilm_quantised"))
	var want struct {
		Words      []string
		Embeddings [][]float64
	}
	require.NoError(t, model.JSON(t.Context(), "onnxruntime.json", &want))
	e, same := open(t, model), 0
	for i, word := range want.Words {
		got, _, err := e.embed(t.Context(), []string{word}, func(int) {})
		require.NoError(t, err)
		if floats.Distance(want.Embeddings[i], got[0], 2) < 1e-5 {
			same++
		}
	}
	t.Logf("%d of %d are the same", same, len(want.Words))
	assert.Greater(t, same, len(want.Words)/3)
}

func TestNeighbours(t *testing.T) {
	long := strings.TrimSpace(strings.Repeat("rain ", 600))
	r := request{model: testenv.Model(t, "minilm"), file: "model.onnx", neighbours: 1}
	r.sentences = []string{"A cat is asleep.", "Rates rose again.", long, "The kitten is napping.", "The bank made loans dearer."}
	var out, status strings.Builder
	require.NoError(t, run(t.Context(), r, &out, &status))
	assert.Regexp(t, `^A cat is asleep.\n +0.\d\d  The kitten is napping.\nRates rose again.\n +0.\d\d  The bank made loans dearer.\n`, out.String())
	assert.Contains(t, status.String(), "1 of them had more than the model's 512 tokens")

	r.model = testenv.Model(t, "gpt2")
	assert.ErrorContains(t, run(t.Context(), r, io.Discard, io.Discard), "not BERT's WordPiece")
}

func TestReadLines(t *testing.T) {
	for _, text := range []string{"é\nb", "\ufeffé\r\n\r\n b \r\n", "\xff\xfe\xe9\x00\n\x00b\x00"} {
		lines, err := readLines(strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, []string{"é", "b"}, lines)
	}
	_, err := readLines(strings.NewReader("\xe9\nb"))
	assert.ErrorContains(t, err, "UTF-8")
}
