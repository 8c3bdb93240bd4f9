package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/format/npy"
)

func array[T executor.Element](data []T, dims ...int) npy.Array {
	return npy.Array{Shape: executor.DTypeOf[T]().Shape(dims...), Data: hostmem.Bytes(data)}
}

func saveArray(t *testing.T, a npy.Array) string {
	var content bytes.Buffer
	require.NoError(t, npy.Write(&content, a))
	path := filepath.Join(t.TempDir(), "a,b=c.npy")
	require.NoError(t, os.WriteFile(path, content.Bytes(), 0o600))
	return path
}

func loadArchive(t *testing.T, path string) map[string]npy.Array {
	arrays, err := npy.ReadArchiveFile(path)
	require.NoError(t, err)
	return arrays
}

func TestRun(t *testing.T) {
	pixels := saveArray(t, array([]float32{1, 2, -3, 4, 0, 0, 0, -1}, 2, 1, 2, 2))
	output := filepath.Join(t.TempDir(), "out.npz")
	for _, fusion := range []string{"on", "off"} {
		o := invoke(t, "run", blockModel, "--input", "pixels="+pixels, "--output", output, "--fusion", fusion)
		assert.Equal(t, "head/features:0 f32[2 8]\n", o.succeeded(t))
		want := array([]float32{1, 3, 0, 7, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 1}, 2, 8)
		assert.Equal(t, map[string]npy.Array{"head/features:0": want}, loadArchive(t, output))
	}
}

func TestRunReplacesAnInitializer(t *testing.T) {
	pixels, w := saveArray(t, array([]float32{1, 2, 3, 4}, 1, 1, 2, 2)), saveArray(t, array([]float32{1, 10}, 2, 1, 1, 1))
	output := filepath.Join(t.TempDir(), "out.npz")
	invoke(t, "run", blockModel, "--input", "pixels="+pixels, "--input", "w="+w, "--output", output).succeeded(t)
	assert.Equal(t, array([]float32{0, 1, 2, 3, 10, 20, 30, 40}, 1, 8), loadArchive(t, output)["head/features:0"])
}

func TestRunInAHalfType(t *testing.T) {
	pixels, output := saveArray(t, array([]float32{257, 0, 0, 0}, 1, 1, 2, 2)), filepath.Join(t.TempDir(), "out.npz")
	results := map[string]npy.Array{}
	for _, dtype := range []string{"f32", "f16", "bf16"} {
		o := invoke(t, "run", blockModel, "--input", "pixels="+pixels, "--output", output, "--dtype", dtype)
		assert.Equal(t, "head/features:0 f32[1 8]\n", o.succeeded(t))
		results[dtype] = loadArchive(t, output)["head/features:0"]
	}
	assert.Equal(t, results["f32"], results["f16"])
	assert.NotEqual(t, results["f32"], results["bf16"], "257 needs 9 bits")

	invoke(t, "run", blockModel, "--input", "pixels="+pixels, "--output", output, "--dtype", "bf16", "--keep-float32", "conv").succeeded(t)
	assert.Equal(t, results["f32"], loadArchive(t, output)["head/features:0"])
	for _, args := range [][]string{
		{"run", blockModel, "--input", "pixels=" + pixels, "--output", output}, {"explain", blockModel}, {"bench", "--model", blockModel},
	} {
		invoke(t, append(args, "--dtype", "bf16", "--keep-float32", "cnov")...).failed(t, 1, `cannot keep "cnov"`)
		invoke(t, append(args, "--weights", "int3")...).failed(t, 2, "want fp8, int8 or int4")
		invoke(t, append(args, "--products", "int4")...).failed(t, 2, "want fp8")
	}
}

func TestRunWithOddNamesAndTypes(t *testing.T) {
	output := filepath.Join(t.TempDir(), "out.npz")
	o := invoke(t, "run", widenModel, "--output", output,
		"--input", "a=b="+saveArray(t, array([]float32{1.5, 257}, 2)), "--input", "dims="+saveArray(t, array([]int64{-1, 1}, 2)))
	assert.Equal(t, `y\x1b[2J bf16[2 1]`+"\n", o.succeeded(t))
	assert.Contains(t, o.stderr, "stored as float32")
	assert.Equal(t, map[string]npy.Array{"y\x1b[2J": array([]float32{1.5, 256}, 2, 1)}, loadArchive(t, output))
}

func TestRunWithProtobufInput(t *testing.T) {
	const dir = "../../onnx/testdata/cases/identity/"
	output := filepath.Join(t.TempDir(), "out.npz")
	invoke(t, "run", dir+"model.onnx", "--input", "x="+dir+"test_data_set_0/input_0.pb", "--output", output).succeeded(t)
	assert.Equal(t, map[string]npy.Array{"y": array([]int64{5}, 1)}, loadArchive(t, output))
}

func TestFailedRunLeavesTheOutputAlone(t *testing.T) {
	good := "--input=pixels=" + saveArray(t, array(make([]float32, 4), 1, 1, 2, 2))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var before bytes.Buffer
	require.NoError(t, npy.WriteArchive(&before, map[string]npy.Array{"before": array([]float32{1}, 1)}))
	for want, args := range map[string][]string{
		`input "pixels" is missing: the model takes pixels f32[batch 1 2 2]`: {blockModel},

		`there is no input "pixel"`:  {blockModel, strings.Replace(good, "pixels", "pixel", 1)},
		"but was given f64[1 1 2 2]": {blockModel, "--input=pixels=" + saveArray(t, array(make([]float64, 4), 1, 1, 2, 2))},
		"but was given f32[4]":       {blockModel, "--input=pixels=" + saveArray(t, array(make([]float32, 4), 4))},
		"not a .npy file":            {blockModel, "--input=pixels=" + blockModel},
		"absent.onnx":                {"absent.onnx", good},
		`unknown platform "tpu"`:     {blockModel, good, "--platform=tpu"},
		"cannot write":               {blockModel, good, "--output=" + filepath.Join(t.TempDir(), "absent", "out.npz")},
		"streamexec: interrupted":    {blockModel, good},
	} {
		dir, ctx := t.TempDir(), t.Context()
		if strings.HasSuffix(want, "interrupted") {
			ctx = cancelled
		}
		output := filepath.Join(dir, "out.npz")
		require.NoError(t, os.WriteFile(output, before.Bytes(), 0o600))
		o := invokeContext(ctx, append([]string{"run", "--output", output}, args...)...)
		assert.Equal(t, exitFailure, o.status, want)
		assert.Empty(t, o.stdout, want)
		assert.Contains(t, o.stderr, want)

		content, err := os.ReadFile(output)
		require.NoError(t, err)
		assert.Equal(t, before.Bytes(), content, want)
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, entries, 1, want)
	}
}

func TestRunTakesAnArchive(t *testing.T) {
	var content bytes.Buffer
	require.NoError(t, npy.WriteArchive(&content, map[string]npy.Array{"pixels": array([]float32{1, 2, 3, 4}, 1, 1, 2, 2)}))
	inputs, output := filepath.Join(t.TempDir(), "in.npz"), filepath.Join(t.TempDir(), "out.npz")
	require.NoError(t, os.WriteFile(inputs, content.Bytes(), 0o600))
	w := saveArray(t, array([]float32{1, 10}, 2, 1, 1, 1))
	invoke(t, "run", blockModel, "--inputs", inputs, "--input", "w="+w, "--output", output).succeeded(t)
	assert.Equal(t, array([]float32{0, 1, 2, 3, 10, 20, 30, 40}, 1, 8), loadArchive(t, output)["head/features:0"])

	assert.Contains(t, invoke(t, "run", blockModel, "--inputs", inputs, "--output", inputs).stderr, "which is the input")
	assert.Contains(t, invoke(t, "run", blockModel, "--inputs", inputs, "--input", "pixels="+w, "--output", output).stderr, "given twice")
}
