package onnx

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// damage changes one thing about a graph's inputs or its first node.
func damage(r *rand.Rand, g *onnxpb.Graph) {
	in, n := &g.Inputs[r.IntN(len(g.Inputs))], g.Nodes[0]
	switch kind := r.IntN(7); {
	case kind < 2 && len(in.Dims) > 0:
		in.Dims[r.IntN(len(in.Dims))].Size = r.IntN(4)
	case kind == 2:
		in.Dims = in.Dims[:r.IntN(len(in.Dims)+1)]
	case kind == 3:
		in.Dims = append(in.Dims, onnxpb.Dim{Size: r.IntN(3)})
	case kind == 4:
		n.Inputs[r.IntN(len(n.Inputs))] = pick(r, "", in.Name)
	case kind == 5:
		in.Type = pick[onnxpb.DataType](r, 1, 6, 7, 9, 10, 11)
	case len(n.Attributes) > 0:
		if a := pick(r, n.Attributes...); len(a.Ints) > 0 && r.IntN(4) > 0 {
			a.Ints[r.IntN(len(a.Ints))] = pick[int64](r, 0, 1, 2, 3, 5, -1, -2, 1<<40, math.MaxInt64, math.MinInt64)
		} else {
			a.Ints, a.Floats, a.Text = nil, nil, ""
		}
	}
}

// An arbitrary node seldom passes an operator's first checks. One of ONNX's own with one or two faults gets further.
func TestDamagedCasesNeverPanic(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Data(t, "onnx/node"), "*", "model.onnx"))
	require.NoError(t, err)
	r, built := rand.New(rand.NewPCG(1, 2)), 0
	for _, path := range slices.Repeat(paths, 20) {
		message, err := readPath(path, onnxpb.ReadModel)
		require.NoError(t, err)
		if len(message.Graph.Inputs) == 0 || len(message.Graph.Nodes[0].Inputs) == 0 {
			continue
		}
		for range 1 + r.IntN(2) {
			damage(r, message.Graph)
		}
		model, err := newModel("m", message)
		if err != nil {
			continue
		}
		b := Bindings{Constants: map[string]Tensor{}}
		for i, in := range model.inputs {
			if in.Static {
				b.Constants[in.Name], err = LoadTensor(fmt.Sprintf("%s/test_data_set_0/input_%d.pb", filepath.Dir(path), i))
				require.NoError(t, err)
			}
		}
		if assert.NotPanics(t, func() { _, err = model.Graph(b) }, path) && err == nil {
			built++
		}
	}
	assert.Greater(t, built, len(paths))
}
