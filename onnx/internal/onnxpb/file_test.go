package onnxpb

import (
	"bytes"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	c "github.com/streamexec/streamexec/onnx/internal/compose"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"

var folder = fstest.MapFS{"w/data": {Data: []byte("0123456789")}, "pointer": {Data: []byte(lfsPointer)}}

func open(t testing.TB, content []byte) fs.File {
	file, err := fstest.MapFS{"f": {Data: content}}.Open("f")
	require.NoError(t, err)
	return file
}

var sample = c.Model(13,
	c.Node("n", "Op", []string{"x", "", "y"}, c.Text(7, "org.example"),
		c.Attribute("i", -2), c.Attribute("l", []int{1, 2}), c.Attribute("f", 0.5), c.Attribute("s", "text")),
	c.Initializer("w", c.F32, []int{1}, c.External("./w/data", "2")),
	c.Ints("k", -1),
	c.Input("x", c.F32, "N", 3, -1), c.Output("y", c.F16))

func TestReadModel(t *testing.T) {
	m, err := ReadModel(open(t, sample), folder)
	require.NoError(t, err)
	assert.Equal(t, 13, m.Opset)
	assert.Equal(t, []*Node{{
		Name: "n", Op: "org.example.Op", Inputs: []string{"x", ""}, Outputs: []string{"y"},
		Attributes: []*Attribute{
			{Name: "i", Ints: []int64{-2}}, {Name: "l", Ints: []int64{1, 2}},
			{Name: "f", Floats: []float32{0.5}}, {Name: "s", Text: "text"},
		},
	}}, m.Graph.Nodes)
	assert.Equal(t, []ValueInfo{{"x", c.F32, false, []Dim{{-1, "N"}, {3, ""}, {-1, ""}}}}, m.Graph.Inputs)
	assert.Equal(t, []ValueInfo{{"y", c.F16, false, []Dim{}}}, m.Graph.Outputs)
	assert.Equal(t, "2345", string(m.Graph.Initializers[0].Data))
}

func TestListedElements(t *testing.T) {
	for want, content := range map[string][]byte{
		"\xff\x02":                         c.Tensor("", 3, []int{2}, c.Number(5, -1, 2)),
		"\x00\x3c":                         c.Tensor("", c.F16, nil, c.Number(5, 0x3c00)),
		"\x01\x00\x01":                     c.Tensor("", c.Bool, []int{3}, c.Field(5, []byte{1, 0}), c.Number(5, 1)),
		"\x07\x00\x00\x00":                 c.Tensor("", 12, []int{1}, c.Number(11, 7)),
		"\xfe\xff\xff\xff\xff\xff\xff\xff": c.Tensor("", c.I64, []int{1}, c.Number(7, -2)),
		"realimag":                         c.Tensor("", 14, []int{1}, c.Text(4, "realimag")),
		"a double":                         c.Tensor("", 11, []int{1}, c.Text(10, "a double")),
		"":                                 c.Tensor("", c.F32, []int{3, 0}),
	} {
		tensor, err := ReadTensor(open(t, content), folder)
		require.NoError(t, err)
		assert.Equal(t, want, string(tensor.Data))
	}
}

func weights(count int, content ...[]byte) []byte {
	return c.Initializer("w", c.F32, []int{count}, content...)
}

func nested(depth int) (graph []byte) {
	for range depth {
		graph = c.Node("", "If", []string{"y"}, c.Field(5, c.Field(6, graph)))
	}
	return graph
}

func TestRefusals(t *testing.T) {
	for want, content := range map[string][]byte{
		"is empty":                    nil,
		"Git LFS pointer":             []byte(lfsPointer),
		"web page":                    []byte("\n\n<!DOCTYPE html>"),
		"zip archive":                 []byte("PK\x03\x04"),
		"not in ONNX's format":        []byte("just some text"),
		"more nodes than":             c.Model(13, bytes.Repeat(c.Field(1), MaxNodes+1)),
		"more initializers":           c.Model(13, bytes.Repeat(c.Field(5), MaxNodes+1)),
		"more operands":               c.Model(13, c.Field(1, bytes.Repeat(c.Field(1), MaxEntries+1))),
		"attribute values than":       c.Model(13, c.Field(1, c.Field(5, c.Field(8, make([]byte, MaxEntries))))),
		"nested deeper":               c.Model(13, nested(MaxNesting+1)),
		"tensor has more dimensions":  c.Model(13, c.Initializer("w", c.F32, make([]int, 17))),
		`"x" has more dimensions`:     c.Model(13, c.Input("x", c.F32, slices.Repeat([]any{1}, 17)...)),
		"negative dimension":          c.Model(13, weights(-1)),
		"overflows":                   c.Model(13, weights(1<<62)),
		"bytes, but the file holds 4": c.Model(13, weights(1<<30, c.Text(9, "abcd"))),
		"numbers, but the file holds": c.Model(13, weights(1<<30, c.Text(4, "abcd"))),
		"sparse":                      c.Model(13, c.Field(15)),
		`"../data" is outside`:        c.Model(13, weights(1, c.External("../data", "0"))),
		`"/w/data" is outside`:        c.Model(13, weights(1, c.External("/w/data", "0"))),
		"no location":                 c.Model(13, weights(1, c.External("", "0"))),
		"want a number of bytes":      c.Model(13, weights(1, c.External("w/data", "-1"))),
		"not a regular file":          c.Model(13, weights(1, c.External("w", "0"))),
		"does not exist":              c.Model(13, weights(1, c.External("absent", "0"))),
		`"pointer": this is a Git`:    c.Model(13, weights(1, c.External("pointer", "0"))),
		`"w/data": the file is cut`:   c.Model(13, weights(1<<30, c.External("w/data", "0"))),
		"overlapping":                 c.Model(13, weights(2, c.External("w/data", "0")), weights(2, c.External("w/data", "1"))),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ReadModel(open(t, content), folder)
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, want)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(3*len(content)+1<<20), want)
	}
}

func TestEveryPrefixIsCutShort(t *testing.T) {
	for n := 1; n < len(sample); n++ {
		_, err := ReadModel(open(t, sample[:n]), folder)
		require.ErrorContains(t, err, "cut short", "%d bytes", n)
	}
}

func FuzzReadTensor(f *testing.F) {
	f.Add(c.Tensor("a", c.F32, []int{1, 1}, c.Text(9, "abcd")))
	f.Add(c.Tensor("b", c.I64, []int{2}, c.Number(7, -1, 300)))
	f.Add(c.Tensor("c", c.F16, []int{2}, c.External("w/data", "1")))
	f.Fuzz(func(t *testing.T, content []byte) {
		tensor, err := ReadTensor(open(t, content), folder)
		if err != nil {
			require.True(t, errors.Is(err, executor.ErrInvalid) || errors.Is(err, fs.ErrNotExist), err)
		} else if tensor.Shape.DType != 0 {
			require.Len(t, tensor.Data, tensor.Shape.Size())
		}
	})
}
