//go:build unix

package onnx_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/format/pieces"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

// largeModel writes one that adds two weights to x, of which one is external. Each is more than a piece.
func largeModel(t *testing.T) (path string, x onnx.Tensor) {
	const n = pieces.Size/4 + 1000
	dir := t.TempDir()
	content := c.Model(13, c.Input("x", c.F32, n), constantOf("inner", noise(1, n)),
		c.Initializer("outer", c.F32, []int{n}, c.External("weights", "3")), std("Sum", "x,inner,outer,y"), c.Output("y", c.F32))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "weights"), append([]byte("odd"), noise(2, n).Data...), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "m.onnx"), content, 0o600))
	return filepath.Join(dir, "m.onnx"), noise(3, n)
}

func TestMapHoldsNoWeights(t *testing.T) {
	path, x := largeModel(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	model, err := onnx.Map(path)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	defer func() { assert.NoError(t, model.Close()) }()
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))

	dev := open(t)
	loaded, err := onnx.Load(path)
	require.NoError(t, err)
	want, err := loaded.Run(t.Context(), dev, tensors{"x": x}, program.Options{})
	require.NoError(t, err)
	got, err := model.Run(t.Context(), dev, tensors{"x": x}, program.Options{})
	require.NoError(t, err)
	assert.True(t, bytes.Equal(want["y"].Data, got["y"].Data))
}

func TestAMappingThatIsGoneIsAnError(t *testing.T) {
	dev := open(t)
	for name, spoil := range map[string]func(*onnx.Model) error{
		"closed":    (*onnx.Model).Close,
		"cut short": func(m *onnx.Model) error { return os.Truncate(m.Files()[1], 0) },
	} {
		path, _ := largeModel(t)
		model, err := onnx.Map(path)
		require.NoError(t, err)
		g, err := model.Graph(onnx.Bindings{})
		require.NoError(t, err)
		require.NoError(t, spoil(model))
		_, err = program.Compile(t.Context(), dev, g, program.Options{})
		assert.ErrorContains(t, err, "closed or cut short", name)
		require.NoError(t, model.Close())
		_, err = model.Graph(onnx.Bindings{})
		assert.ErrorContains(t, err, "the model is closed")
	}
}
