package onnx

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestOutputsLandSideBySide(t *testing.T) {
	_, stream := devicetest.Open(t, "host")
	want := map[string][]uint8{"odd": {1, 2, 3}, "none": {}, "last": {4, 5}}
	results, outputs := data{}, map[string]Tensor{}
	for name, elements := range want {
		tensor, err := executor.Upload(stream, elements)
		require.NoError(t, err)
		results[name], outputs[name] = &datum{shape: tensor.Shape(), tensor: tensor}, Tensor{Data: make([]byte, len(elements))}
	}
	require.NoError(t, land(t.Context(), stream, outputs, results))
	for name, elements := range want {
		assert.Equal(t, elements, outputs[name].Data, name)
	}
}
