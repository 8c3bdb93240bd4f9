package repo_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listed is a package as go list describes it.
type listed struct {
	ImportPath, Name, Dir, Doc         string
	DepOnly                            bool
	GoFiles, TestGoFiles, XTestGoFiles []string
	ImportMap                          map[string]string
}

// list describes the module's packages and all that they import, each after its imports.
func list(t *testing.T, env ...string) (packages []listed) {
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "-json", "./...")
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		require.NoError(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

func (p listed) parse(t *testing.T, set *token.FileSet, names []string) (files []*ast.File) {
	for _, name := range names {
		f, err := parser.ParseFile(set, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution|parser.ParseComments)
		require.NoError(t, err)
		files = append(files, f)
	}
	return files
}

func isInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

func TestPublicPackagesAreDocumented(t *testing.T) {
	for _, p := range list(t) {
		// Nobody can import a folder that holds only tests.
		if p.DepOnly || isInternal(p.ImportPath) || len(p.GoFiles) == 0 {
			continue
		}
		assert.NotEmpty(t, p.Doc, "%s has no doc comment", p.ImportPath)
		if p.Name != "main" {
			examples := doc.Examples(p.parse(t, token.NewFileSet(), slices.Concat(p.TestGoFiles, p.XTestGoFiles))...)
			assert.NotEmpty(t, examples, "%s has no example", p.ImportPath)
			// HSA does nothing without a GPU, so its own tests run its example on a simulated one.
			if p.ImportPath != module+"platform/rocm/hsa" {
				assert.True(t, slices.ContainsFunc(examples, isRun), "%s has no example with an output", p.ImportPath)
			}
		}
	}
}

// isRun reports whether go test runs an example and checks what it prints. Any other is only compiled.
func isRun(example *doc.Example) bool { return example.Output != "" }

type importFunc func(path string) *types.Package

func (f importFunc) Import(path string) (*types.Package, error) { return f(path), nil }

// typeCheck checks our code for a system, against only the declarations of other modules. That takes seconds, where
// building takes minutes.
func typeCheck(t *testing.T, system, arch string) map[string]*types.Package {
	set, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	for _, p := range list(t, "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0") {
		if checked[p.ImportPath] != nil {
			continue
		}
		config := types.Config{
			IgnoreFuncBodies: p.DepOnly,
			Sizes:            types.SizesFor("gc", arch),
			Importer:         importFunc(func(path string) *types.Package { return checked[cmp.Or(p.ImportMap[path], path)] }),
		}
		var err error
		checked[p.ImportPath], err = config.Check(p.ImportPath, set, p.parse(t, set, p.GoFiles), nil)
		require.NoError(t, err)
	}
	return checked
}

func TestOtherSystemsCompile(t *testing.T) {
	for system, arch := range map[string]string{"linux": "arm64", "darwin": "arm64", "windows": "amd64"} {
		t.Run(system, func(t *testing.T) { assert.Contains(t, typeCheck(t, system, arch), module+"platform/all") })
	}
}
