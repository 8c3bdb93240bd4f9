package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/onnx"
	"github.com/streamexec/streamexec/program"
)

func TestExplainText(t *testing.T) {
	clearSettings(t)
	t.Setenv("STREAMEXEC_PLATFORM", "host")
	assert.Equal(t, "Model       "+blockModel+`
Input       pixels f32[1 1 2 2], declared as [batch 1 2 2]
Output      head/features:0 f32[1 8]
Operations  3: 1 Conv, 1 Relu, 1 Reshape
Once fused  4: 2 Reshape, 1 Transpose, 1 cba
Launches    2

Fused
  1 × cba
      conv → relu
`, invoke(t, "explain", blockModel, "--fusion", "on").succeeded(t))
	assert.Contains(t, invoke(t, "explain", blockModel).succeeded(t), "TF_ROCM_FUSION_ENABLE=1")
	assert.Contains(t, invoke(t, "explain", blockModel, "--dim", "batch=7").succeeded(t), "f32[7 8]")

	t.Setenv("TF_ROCM_FUSION_ENABLE", "1")
	t.Setenv("TF_ROCM_FUSION_DISABLE_CBA", "1")
	assert.Contains(t, invoke(t, "explain", blockModel).succeeded(t), "Not fused\n  1 × cba: disabled by TF_ROCM_FUSION_DISABLE_CBA")
}

func TestExplainJSON(t *testing.T) {
	clearSettings(t)
	o := invoke(t, "explain", blockModel, "--json")
	assert.Contains(t, o.stderr, "Fusion is off")
	off := decode[map[string]any](t, o.succeeded(t))
	assert.Equal(t, map[string]any{}, off["fusions"])
	assert.Equal(t, []any{}, off["skipped"])

	t.Setenv("TF_ROCM_FUSION_ENABLE", "true")
	assert.Equal(t, map[string]int{"cba": 1}, decode[explanation](t, invoke(t, "explain", blockModel, "--json").succeeded(t)).Fusions)
	assert.Empty(t, decode[explanation](t, invoke(t, "explain", blockModel, "--json", "--fusion", "off").succeeded(t)).Fusions)

	t.Setenv("TF_ROCM_FUSION_ENABLE", "yes")
	o = invoke(t, "explain", blockModel, "--json")
	assert.Equal(t, exitFailure, o.status)
	assert.Contains(t, o.stderr, "TF_ROCM_FUSION_ENABLE")
}

func TestExplainDOT(t *testing.T) {
	clearSettings(t)
	dot := invoke(t, "explain", blockModel, "--dot", "--fusion", "on").succeeded(t)
	assert.True(t, strings.HasPrefix(dot, "digraph"))
	assert.Contains(t, dot, `label="cba"`)
}

func TestExplainWithAnInputThatDecidesAShape(t *testing.T) {
	o := invoke(t, "explain", widenModel)
	assert.Equal(t, exitFailure, o.status)
	assert.Contains(t, o.stderr, `input "dims": give it with --input`)
	o = invoke(t, "explain", widenModel, "--dim", "n=6", "--input", "dims="+saveArray(t, array([]int64{2, -1}, 2)))
	assert.Contains(t, o.succeeded(t), `y\x1b[2J bf16[2 3]`)
}

func TestExplainRunsTheGraphPasses(t *testing.T) {
	clearSettings(t)
	after := func(args ...string) map[string]int {
		x := decode[explanation](t, invoke(t, append([]string{"explain", "--json", "--fusion", "on", scaledModel}, args...)...).succeeded(t))
		assert.Equal(t, 2, x.Fusions["cba"], "the scale is folded, so it does not stand in the way")
		return x.After
	}
	require.NotContains(t, after("--platform", "host"), "Cast")
	assert.Contains(t, after("--platform", "host"), "Transpose")
	assert.Contains(t, after("--platform", "cuda:3"), "Transpose")
	assert.Equal(t, map[string]int{"cba": 2, "chain": 2}, after("--platform", "host", "--dtype", "f16"), "a cast joins each transpose")
	invoke(t, "explain", scaledModel, "--platform", "tpu").failed(t, exitUsage, "cuda")
}

func TestExplainShowsTheLayoutThatTheHostRuns(t *testing.T) {
	clearSettings(t)
	t.Setenv("TF_ROCM_FUSION_ENABLE", "1")
	dev, _ := devicetest.Open(t, "host")
	for _, path := range []string{blockModel, scaledModel} {
		model, err := onnx.Load(path)
		require.NoError(t, err)
		g, err := model.Graph(onnx.Bindings{DefaultDim: 1})
		require.NoError(t, err)
		p, err := program.Compile(t.Context(), dev, g, program.Options{})
		require.NoError(t, err)
		steps := map[string]int{}
		for _, step := range p.Report().Steps {
			steps[step.Operation]++
		}
		require.NoError(t, p.Close())

		shown := decode[explanation](t, invoke(t, "explain", path, "--json", "--platform", "host").succeeded(t)).After
		delete(shown, "Reshape") // It needs no step.
		assert.Equal(t, steps, shown, path)
	}
}

func TestExplainFitsALargeModelOnAScreen(t *testing.T) {
	clearSettings(t)
	model := testenv.Data(t, "onnx/light/light_resnet50.onnx")
	brief := invoke(t, "explain", model, "--fusion", "on").succeeded(t)
	assert.Contains(t, brief, "53 × cbna")
	assert.Contains(t, brief, " 1 Transpose", "the filters are transposed while compiling")
	assert.Less(t, strings.Count(brief, "\n"), 40)
	assert.GreaterOrEqual(t, strings.Count(invoke(t, "explain", model, "--fusion", "on", "--all").succeeded(t), " → "), 49)
}

func TestBuildingAModelCanBeInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := new(workloadFlags).loadModel(ctx, blockModel, nil)
	require.ErrorIs(t, err, context.Canceled)
	o := invokeContext(ctx, "explain", blockModel)
	assert.Equal(t, exitFailure, o.status)
	assert.Contains(t, o.stderr, "streamexec: interrupted")
}
