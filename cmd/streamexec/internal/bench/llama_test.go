package bench

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/tuning"
)

// Llama 3.2 1B has 1.236 billion weights besides a second embedding, and a token reads each once.
func TestATokenReadsTheWeightsAndTheCache(t *testing.T) {
	const weights, cache = 1.236e9, 16 * 2 * 8 * 1024 * 64
	workloads, err := Named("llama-1b", executor.Description{Accelerator: true}, Size{})
	require.NoError(t, err)
	for format, size := range map[string]float64{"": 2, "int8": 1} {
		w, err := workloads[0].Quantized(t.Context(), format)
		require.NoError(t, err)
		bytes, _ := w.demands()
		assert.InEpsilon(t, size*weights+2*cache, bytes, 0.01, format)
	}
}

func TestMiniatureLanguageModelsFuseAndAgree(t *testing.T) {
	dev, err := executor.Open("host")
	require.NoError(t, err)
	runner, err := NewRunner(dev, tuning.Options{})
	require.NoError(t, err)
	runner.ceilings = Ceilings{Copy: 1, GEMM: map[executor.DType]float64{executor.F32: 1}} // Measuring them is slow.
	for _, name := range []string{"llama-1b", "llama-1b-prompt", "gpt2-train"} {
		workloads, err := Named(name, dev.Description(), Size{Miniature: true})
		require.NoError(t, err)
		result, err := runner.Run(t.Context(), workloads[0], func(string) {})
		require.NoError(t, err)
		assert.Less(t, result.FusedLaunches, result.UnfusedLaunches, name)
	}
	require.NoError(t, dev.Close())
}

func TestVariablesAreNotQuantized(t *testing.T) {
	workloads, err := Named("gpt2-train", executor.Description{}, Size{Miniature: true})
	require.NoError(t, err)
	_, err = workloads[0].Quantized(t.Context(), "fp8")
	assert.ErrorContains(t, err, "gpt2-train-miniature has no constant matrices to keep in fp8")
}
