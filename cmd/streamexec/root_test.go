package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	blockModel  = "../../onnx/testdata/block.onnx"
	scaledModel = "../../onnx/testdata/scaled.onnx"
	widenModel  = "../../onnx/testdata/widen.onnx"
)

// outcome is what a user sees of a command.
type outcome struct {
	status         int
	stdout, stderr string
}

func invokeContext(ctx context.Context, args ...string) outcome {
	var stdout, stderr strings.Builder
	status := execute(ctx, args, &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func invoke(t *testing.T, args ...string) outcome { return invokeContext(t.Context(), args...) }

// succeeded returns the output of a command that must have worked.
func (o outcome) succeeded(t *testing.T) string {
	t.Helper()
	require.Equal(t, exitSuccess, o.status, o.stderr)
	return o.stdout
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &v), text)
	return v
}

// clearSettings hides the fusion variables of whoever runs the tests.
func clearSettings(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TF_") {
			t.Setenv(name, "")
		}
	}
}

func TestHelp(t *testing.T) {
	for _, args := range [][]string{nil, {"--help"}, {"help"}} {
		help := invoke(t, args...).succeeded(t)
		for _, command := range []string{"run", "explain", "doctor", "selftest"} {
			assert.Contains(t, help, "\n  "+command+" ")
		}
	}
	assert.Contains(t, invoke(t, "help", "cache", "merge").succeeded(t), "--conflict-policy")
}

func TestWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"explian":                     "Did you mean this?",
		"help explian":                "Did you mean this?",
		"completion":                  "bash, zsh, fish or powershell",
		"completion tcsh":             "bash, zsh, fish or powershell",
		"--what":                      "unknown flag",
		"run":                         "want one model file",
		"run m.onnx":                  "--output FILE.npz is required",
		"run m.onnx --input x.npy":    "want NAME=FILE",
		"explain m.onnx --fusion 1":   "want on or off",
		"explain m.onnx --json --dot": "none of the others can be",
		"explain m.onnx --dim batch":  "want NAME=SIZE",
		"doctor extra":                "unknown command",
		"selftest --run (":            "missing closing )",
	} {
		o := invoke(t, strings.Fields(line)...)
		assert.Equal(t, exitUsage, o.status, line)
		assert.Empty(t, o.stdout, line)
		assert.Contains(t, o.stderr, want, line)
		assert.Contains(t, o.stderr, "--help' for usage", line)
	}
}

func TestVersionAndCompletion(t *testing.T) {
	assert.Regexp(t, `^streamexec \S+, built by go`, invoke(t, "version").succeeded(t))
	assert.Contains(t, invoke(t, "completion", "bash").succeeded(t), "__start_streamexec")
	assert.Contains(t, invoke(t, "__complete", "cache", "me").succeeded(t), "merge")
}
