package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
)

// modelTaking returns a model that gives back its inputs, whose dimensions are written as "b,4 ?,b".
func modelTaking(t *testing.T, inputs string) string {
	field := func(id protowire.Number, content string) string {
		return string(protowire.AppendString(protowire.AppendTag(nil, id, protowire.BytesType), content))
	}
	var graph string
	for i, input := range strings.Fields(inputs) {
		var shape string
		for dim := range strings.SplitSeq(input, ",") {
			if size, err := strconv.Atoi(dim); err == nil {
				shape += field(1, string([]byte{0x08, byte(size)}))
			} else {
				shape += field(1, field(2, strings.Trim(dim, "?")))
			}
		}
		const float32Elements = "\x08\x01"
		x, y := fmt.Sprint("x", i), fmt.Sprint("y", i)
		graph += field(1, field(1, x)+field(2, y)+field(4, "Relu"))
		graph += field(11, field(1, x)+field(2, field(1, float32Elements+field(2, shape)))) + field(12, field(1, y))
	}
	const irVersion, opset = "\x08\x08", "\x10\x11"
	return fileWith(t, "m.onnx", irVersion+field(7, graph)+field(8, opset))
}

func TestBatchGoesToItsSymbol(t *testing.T) {
	for inputs, want := range map[string]string{
		"b,4 layers,b,4":      "[3 4][1 3 4]",
		"layers,b,4 b,4":      "[1 3 4][3 4]",
		"N,4 ?,N 2,N":         "[3 4][1 3][2 3]",
		"seq,batch 2,batch,4": "[1 3][2 3 4]",
		"b1,s b2,s":           "[3 1][3 1]",
		"?,s ?,4 b,?":         "[3 1][3 4][3 1]",
		"N,s s":               "[3 1][1]",
		"None,None None,4":    "[3 1][3 4]",
		"*,b b,*":             "[1 3][3 1]",
		"3,s":                 "[3 1]",
	} {
		dir := t.TempDir()
		benchOnHost(t, "--model", modelTaking(t, inputs), "--batch", "3", "--save", dir).succeeded(t)
		arrays, got := loadArchive(t, dir+"/0.npz"), ""
		for i := range strings.Fields(inputs) {
			got += fmt.Sprint(arrays[fmt.Sprint("input/x", i)].Shape.Dims)
		}
		assert.Equal(t, want, got, inputs)
	}
	require.Empty(t, benchOnHost(t, "--model", modelTaking(t, "2,s"), "--batch", "3").failed(t, exitFailure, "does not apply"))
}
