package onnx_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/onnx"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
	"github.com/streamexec/streamexec/program"
)

// compiling returns the work of taking a model from its file to a program.
func compiling(b *testing.B, graph [][]byte) func() {
	dev, path := open(b), filepath.Join(b.TempDir(), "m.onnx")
	require.NoError(b, os.WriteFile(path, c.Model(13, graph...), 0o600))
	return func() {
		model, err := onnx.Load(path)
		require.NoError(b, err)
		g, err := model.Graph(onnx.Bindings{})
		require.NoError(b, err)
		prog, err := program.Compile(b.Context(), dev, g, program.Options{Fusion: fusion.Options{Enable: fusion.On}})
		require.NoError(b, err)
		require.NoError(b, prog.Close())
	}
}

// part returns four nodes that lead from one image to another. n makes their names and constants their own.
type part func(n int, from, to string) [][]byte

func residual(n int, from, to string) [][]byte {
	w, conv, relu, sum := fmt.Sprint("w", n), to+"/conv", to+"/relu", to+"/sum"
	return [][]byte{
		c.Floats(w, []int{2, 2, 1, 1}, float32(n), 1, 2, 3),
		c.Node("", "Conv", operands{from, w, conv}), c.Node("", "Relu", operands{conv, relu}),
		c.Node("", "Add", operands{relu, from, sum}), c.Node("", "Relu", operands{sum, to}),
	}
}

func elementwise(_ int, from, to string) [][]byte {
	return [][]byte{
		c.Node("", "Tanh", operands{from, to + "/1"}), c.Node("", "Mul", operands{to + "/1", from, to + "/2"}),
		c.Node("", "Add", operands{to + "/2", "v0", to + "/3"}), c.Node("", "Abs", operands{to + "/3", to}),
	}
}

func name(n int) string { return fmt.Sprint("v", n) }

var image = c.Input(name(0), c.F32, 1, 2, 4, 4)

func deep(p part, nodes int) [][]byte {
	graph := [][]byte{image, c.Output(name(nodes/4), c.F32)}
	for n := range nodes / 4 {
		graph = append(graph, p(n, name(n), name(n+1))...)
	}
	return graph
}

// wide has every branch's result live at once.
func wide(p part, nodes int) [][]byte {
	graph, results := [][]byte{image, c.Output("y", c.F32)}, operands{}
	for n := range nodes / 4 {
		graph, results = append(graph, p(n, name(0), name(n+1))...), append(results, name(n+1))
	}
	return append(graph, c.Node("", "Concat", append(results, "y"), c.Attribute("axis", 1)))
}

// tapped has an output after every part.
func tapped(p part, nodes int) [][]byte {
	graph := deep(p, nodes)
	for n := range nodes / 4 {
		graph = append(graph, c.Output(name(n+1), c.F32))
	}
	return graph
}

func BenchmarkGrowthOfNodes(b *testing.B) {
	for _, kind := range []struct {
		name  string
		shape func(part, int) [][]byte
		part  part
	}{{"residual", deep, residual}, {"elementwise", deep, elementwise}, {"branches", wide, residual}, {"outputs", tapped, residual}} {
		b.Run(kind.name, func(b *testing.B) {
			testenv.Growth(b, 4000, func(b *testing.B, nodes int) func() { return compiling(b, kind.shape(kind.part, nodes)) })
		})
	}
}

func BenchmarkGrowthOfModelBytes(b *testing.B) {
	const width, matrix = 512, 4 * 512 * 512
	testenv.Growth(b, 32*matrix, func(b *testing.B, size int) func() {
		graph := [][]byte{c.Input(name(0), c.F32, 1, width), c.Output(name(size/matrix), c.F32)}
		for n := range size / matrix {
			w, elements := fmt.Sprint("w", n), make([]byte, matrix)
			copy(elements, w)
			graph = append(graph, c.Initializer(w, c.F32, []int{width, width}, c.Field(9, elements)), c.Node("", "MatMul", operands{name(n), w, name(n + 1)}))
		}
		return compiling(b, graph)
	})
}
