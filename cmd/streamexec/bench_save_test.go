package main

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBenchSavesOnlyOnSuccess(t *testing.T) {
	// The second model loads, and fails only once the first has been saved.
	tooLarge := modelTaking(t, "100,100,100,100,100,100,100,100")
	enterFolder(t, map[string]string{"old/0.npz": ""})
	const bench = "bench --platform host --model m.onnx "
	failsCleanly(t, bench+"--model "+tooLarge+" --save new/deep", exitFailure, "100x100")
	failsCleanly(t, bench+"--model "+tooLarge+" --save old", exitFailure, "100x100")
	failsCleanly(t, "bench --platform nope --save other/", exitFailure, "nope")
	failsCleanly(t, "bench --platform nope --save m.onnx/below", exitFailure, "m.onnx")

	invoke(t, strings.Fields(bench+"--save old")...).succeeded(t)
	assert.Contains(t, loadArchive(t, "old/0.npz"), "input/pixels")
	invoke(t, strings.Fields(bench+"--save a/b --svg a/b/c.svg")...).succeeded(t)
	assert.ElementsMatch(t, strings.Fields(". m.onnx old old/0.npz a a/b a/b/0.npz a/b/c.svg"), slices.Collect(maps.Keys(folderContents(t))))
}
