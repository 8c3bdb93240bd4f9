package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

// Every name in this model begins with hostile.
const (
	hostileModel = "../../onnx/testdata/hostile.onnx"
	hostile      = "../*/\"]');--\n#error </text>\\"
)

func TestNamesStayTextInOutputs(t *testing.T) {
	x := decode[explanation](t, invoke(t, "explain", hostileModel, "--fusion", "on", "--json").succeeded(t))
	require.Len(t, x.Groups, 1)
	assert.Equal(t, []string{hostile + "add", hostile + "relu"}, x.Groups[0].Nodes)
	for _, form := range []string{"--all", "--dot"} {
		assert.NotContains(t, invoke(t, "explain", hostileModel, "--fusion", "on", form).succeeded(t), "\n#error")
	}

	dir := t.TempDir()
	output := filepath.Join(dir, "out.npz")
	invoke(t, "run", hostileModel, "--input", hostile+"x="+saveArray(t, array([]float32{1, -1}, 2)), "--output", output).succeeded(t)
	assert.Equal(t, array([]float32{2, 0}, 2), loadArchive(t, output)[hostile+"y"])
}

// A kernel's name holds the hash of its source.
func TestNamesDoNotReachKernels(t *testing.T) {
	kerneltest.Require(t)
	clearSettings(t)
	content, err := os.ReadFile(hostileModel)
	require.NoError(t, err)
	kernels := func(model string) []listedKernel {
		db := filepath.Join(t.TempDir(), "k.kdb")
		invoke(t, "kdb", "build", model, "--arch", "sm_90", "--fusion", "on", "--output", db).succeeded(t)
		return decode[[]listedKernel](t, invoke(t, "kdb", "list", db, "--json").succeeded(t))
	}
	plain := kernels(fileWith(t, "plain.onnx", strings.ReplaceAll(string(content), hostile, strings.Repeat("n", len(hostile)))))
	require.NotEmpty(t, plain)
	assert.Equal(t, plain, kernels(hostileModel))
}
