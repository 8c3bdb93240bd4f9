package streamexec_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/streamexec/streamexec/"

// rows are the layers of docs/architecture.md, from the bottom.
var rows = [][]string{
	{"executor", "tuning"},
	{"kernels"},
	{"dnn", "blas", "fft", "rand", "collective"},
	{"graph"},
	{"fusion"},
	{"program"},
	{"onnx"},
	{"conformance"},
}

// row returns -1 for a package that is in none.
func row(path string) int {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, module), "/")
	return slices.IndexFunc(rows, func(names []string) bool { return slices.Contains(names, top) })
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
	for path, links := range dependencies(t) {
		name := strings.TrimPrefix(path, module)
		core := (row(path) >= 0 && row(path) <= row(module+"program") && name != "tuning/sqlite") || strings.HasPrefix(name, "platform/")
		for _, link := range links {
			if row(path) >= 0 && strings.HasPrefix(link, module) {
				assert.LessOrEqual(t, row(link), row(path), "%s links %s", name, link)
				assert.NotContains(t, link, module+"platform/", "only main programs and tests choose platforms, but %s does", name)
			}
			if core {
				assert.NotRegexp(t, "sqlite|protobuf|cobra|gorgonia|gomlx|testify", link, "%s links it", name)
			}
		}
	}
}
