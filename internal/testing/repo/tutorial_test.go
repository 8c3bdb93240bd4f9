package repo_test

import (
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/testenv"
)

var (
	savedFile    = regexp.MustCompile("(?s)Save this as `([^`]+)`:\n\n```go\n(.*?)```\n")
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```\n")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
	// measured matches what differs between runs of bench: the device with its ceilings, times, shares and the error.
	measured = regexp.MustCompile(`.* \(host:0\): copy .*|\d+\.\d+|\d+%|\de[+-]\d+`)
)

// TestTutorial does as the page says, in a module of its own.
func TestTutorial(t *testing.T) {
	text, err := os.ReadFile("docs/tutorial.md")
	require.NoError(t, err)
	page := string(text)
	dir, shell := newReader(t)

	files := savedFile.FindAllStringSubmatch(page, -1)
	require.Len(t, files, strings.Count(page, "```go"), "each piece of Go must be a file that the reader saves")
	for _, file := range files {
		path, source := filepath.Join(dir, file[1]), []byte(file[2])
		formatted, err := format.Source(source)
		require.NoError(t, err, file[1])
		assert.Equal(t, string(formatted), string(source))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, source, 0o644))
	}

	blocks := consoleBlock.FindAllStringSubmatch(page, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		for _, exchange := range prompt.Split(block[1], -1)[1:] {
			command, want, _ := strings.Cut(exchange, "\n")
			got := shell(command)
			if strings.HasPrefix(command, "streamexec bench") {
				want, got = withoutFigures(want), withoutFigures(got)
			}
			assert.Equal(t, want, got, command)
		}
	}
}

func withoutFigures(table string) string {
	return strings.Join(strings.Fields(measured.ReplaceAllString(table, "#")), " ")
}

// newReader makes a folder as the page's first section leaves it, but with this checkout in place of a download.
// shell runs a command there and returns its standard output.
func newReader(t *testing.T) (dir string, shell func(command string) string) {
	sh := testenv.Program(t, "sh")
	root, err := os.Getwd()
	require.NoError(t, err)
	dir, bin := t.TempDir(), t.TempDir()
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TF_") })
	env = append(env, "STREAMEXEC_PLATFORM=host", "GOWORK=", "CHECKOUT="+root, "GOBIN="+bin)
	env = append(env, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))

	shell = func(command string) string {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), sh, "-c", command)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
		out, err := cmd.Output()
		require.NoError(t, err, "%s\n%s", command, &stderr)
		return string(out)
	}
	shell(`go mod init hello && go work init . "$CHECKOUT"`)
	shell("go install " + module + "cmd/streamexec")
	return dir, shell
}
