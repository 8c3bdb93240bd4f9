// These tests run the models that export.py writes. The examples embed and generate test MiniLM and GPT-2 from text to result.
package pretrained_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/onnx/onnxtest"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

type tensors = map[string]onnx.Tensor

func fusing(s fusion.Switch) program.Options {
	return program.Options{Fusion: fusion.Options{Enable: s}}
}

// open follows STREAMEXEC_PLATFORM, so the same tests check a GPU.
func open(t *testing.T) *executor.Device {
	dev, _ := devicetest.Open(t, "")
	return dev
}

// start returns a function that runs a case's model and gives its first output, and the case's stored inputs.
func start(t *testing.T, dev *executor.Device, folder ...string) (run func(tensors) onnx.Tensor, stored tensors) {
	dir := filepath.Join(folder...)
	model, err := onnx.Load(filepath.Join(dir, "model.onnx"))
	require.NoError(t, err)
	session, err := model.NewSession(t.Context(), dev, program.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, session.Close()) })
	stored = tensors{}
	for i, in := range model.Inputs() {
		stored[in.Name], err = onnx.LoadTensor(filepath.Join(dir, "test_data_set_0", fmt.Sprintf("input_%d.pb", i)))
		require.NoError(t, err)
	}
	return func(inputs tensors) onnx.Tensor {
		outputs, err := session.Run(t.Context(), inputs)
		require.NoError(t, err)
		return outputs[model.Outputs()[0].Name]
	}, stored
}

// answer is what PyTorch made of the same inputs with the original weights.
type answer struct {
	Classes, Tokens []int64
	Text            string
}

func pytorch(t *testing.T, dir string) (a answer) {
	content, err := os.ReadFile(filepath.Join(dir, "pytorch.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &a))
	return a
}

func elements[T executor.Element](t *testing.T, x onnx.Tensor) []T {
	data, err := onnx.Elements[T](x)
	require.NoError(t, err)
	return data
}

func best(scores []float32) int64 { return int64(slices.Index(scores, slices.Max(scores))) }

// Every model that has been exported gives ONNX Runtime's outputs, fused and not.
func TestOutputs(t *testing.T) {
	root := testenv.Model(t, ".")
	models, err := os.ReadDir(root)
	require.NoError(t, err)
	require.NotEmpty(t, models)
	for _, model := range models {
		if model.Name() == "checkpoint" || strings.HasPrefix(model.Name(), ".") {
			continue
		}
		cases, err := onnxtest.Cases(filepath.Join(root, model.Name()))
		require.NoError(t, err)
		t.Run(model.Name(), func(t *testing.T) {
			dev := open(t)
			for _, c := range cases {
				assert.NoError(t, c.Run(t.Context(), dev, fusing(fusion.On)), "%s, fused", c.Name())
				assert.NoError(t, c.Run(t.Context(), dev, fusing(fusion.Off)), "%s, unfused", c.Name())
			}
		})
	}
}

func TestResNetTopFive(t *testing.T) {
	dir := testenv.Model(t, "resnet18")
	run, photograph := start(t, open(t), dir)
	scores := elements[float32](t, run(photograph))
	classes := make([]int64, len(scores))
	for i := range classes {
		classes[i] = int64(i)
	}
	slices.SortFunc(classes, func(a, b int64) int { return cmp.Compare(scores[b], scores[a]) })
	assert.Equal(t, pytorch(t, dir).Classes, classes[:5])
	const suit, bowTie = 834, 457
	assert.Subset(t, classes[:5], []int64{suit, bowTie})
}

// From the samples of sound to the last token, each model reads what the one before it made here.
func TestWhisperTranscript(t *testing.T) {
	dir, dev := testenv.Model(t, "whisper"), open(t)
	logMel, sound := start(t, dev, dir, "log-mel")
	encoder, _ := start(t, dev, dir, "encoder")
	decoder, stored := start(t, dev, dir, "decoder")
	states := encoder(tensors{"features": logMel(sound)})

	const end = 50257
	tokens := elements[int64](t, stored["input_ids"])
	prompt := len(tokens)
	for tokens[len(tokens)-1] != end && len(tokens) < 32 {
		scores := decoder(tensors{"input_ids": onnx.NewTensor(tokens, 1, len(tokens)), "states": states})
		tokens = append(tokens, best(elements[float32](t, scores)))
	}
	want := pytorch(t, dir)
	assert.Equal(t, want.Tokens, tokens[prompt:])
	assert.Equal(t, " the weather is cold today, so we will stay at home.", strings.ToLower(want.Text))
}
