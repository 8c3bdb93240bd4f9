package repo_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/streamexec/streamexec/"

// rows are the layers of docs/architecture.md, from the bottom. The root package is ".".
var rows = [][]string{
	{"internal/base", "executor/driver"},
	{"executor", "dnn/dnndriver", "blas/blasdriver", "fft/fftdriver", "rand/randdriver", "collective/collectivedriver"},
	{"internal/format"},
	{"internal/native"},
	{"internal/kernel"},
	{"internal/tune", "tuning"},
	{"kernels"},
	{"dnn", "blas", "fft", "rand", "collective"},
	{"internal/compiler", "graph", "fusion", "program"},
	{"onnx"},
	{"conformance", "adapter"},
	{"platform"},
	{"internal/testing"},
	{"cmd", "examples", "bench", "tools", "."},
}

// faces orders the compiler's public packages within their row.
var faces = [][]string{{"graph"}, {"fusion"}, {"program"}}

// row returns the row of the nearest folder that a table lists, or -1 for a package that is in none.
func row(table [][]string, name string) int {
	at := slices.IndexFunc(table, func(folders []string) bool { return slices.Contains(folders, name) })
	if at < 0 && strings.Contains(name, "/") {
		return row(table, path.Dir(name))
	}
	return at
}

// folder returns where a package is in the module, and whether it is ours at all.
func folder(importPath string) (name string, ours bool) {
	name, ours = strings.CutPrefix(importPath+"/", module)
	return path.Clean(name), ours
}

// dependencies maps each of the module's packages to all that it links.
func dependencies(t *testing.T) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	require.NoError(t, err)
	all := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		all[fields[0]] = fields[1:]
	}
	require.Contains(t, all, module+"program")
	return all
}

func TestLayers(t *testing.T) {
	for importPath, links := range dependencies(t) {
		name, _ := folder(importPath)
		own := row(rows, name)
		if !assert.GreaterOrEqual(t, own, 0, "%s has no row: move it into a layer, or list it here and in docs/architecture.md", name) {
			continue
		}
		core := (own <= row(rows, "program") && name != "tuning/sqlite") || own == row(rows, "platform")
		for _, link := range links {
			if core {
				assert.NotRegexp(t, "sqlite|protobuf|cobra|gorgonia|gomlx|testify", link, "%s links it", name)
			}
			linked, ours := folder(link)
			if !ours {
				continue
			}
			assert.LessOrEqual(t, row(rows, linked), own, "%s links %s", name, linked)
			if face := row(faces, name); face >= 0 {
				assert.LessOrEqual(t, row(faces, linked), face, "%s links %s", name, linked)
			}
			if own <= row(rows, "conformance") {
				assert.NotContains(t, link, module+"platform/", "only main programs and tests choose platforms, but %s does", name)
			}
		}
	}
}

func TestUnlistedPackagesHaveNoRow(t *testing.T) {
	for _, name := range []string{"extra", "internal", "internal/extra", "internal/extra/base", "internal/basement"} {
		assert.Equal(t, -1, row(rows, name), name)
	}
}
