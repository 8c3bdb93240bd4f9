// Package cabitest checks declarations made with package cabi against a vendor's real headers, and builds mock libraries.
//
// Go source says which C name each thing stands for. A named type's doc comment begins "Stream is CUstream.", a
// constant with a literal value ends its line with "// CU_STREAM_NON_BLOCKING", and a struct's field has a tag such as
// c:"gridDimX". A named type in a signature, or a constant of such a type, that does not say is an error.
package cabitest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// Headers says where C declares a library.
type Headers struct {
	// Variable names the environment variable that lists the include folders.
	Variable string
	// Files are included in order.
	Files []string
	// Defines are macros that the headers need, each NAME or NAME=VALUE.
	Defines []string
	// Optional marks headers that CI cannot install. Where the folders lack them, the test is skipped even there.
	Optional bool
	// Types are structs to check that no function's parameters reach.
	Types []reflect.Type
	// Except has the C names of functions and constants that these headers are too old for.
	Except []string
}

// ROCm returns the Headers of one of AMD's libraries.
func ROCm(files ...string) Headers {
	return Headers{
		Variable: "STREAMEXEC_ROCM_INCLUDE",
		Files:    files,
		// The second hides templates that overload the C functions.
		Defines: []string{"__HIP_PLATFORM_AMD__", "__HIP_DISABLE_CPP_FUNCTIONS__"},
	}
}

// Find returns the path of a header, or "" if none of the folders has it.
func (h Headers) Find(file string) string {
	for _, folder := range filepath.SplitList(os.Getenv(h.Variable)) {
		if path := filepath.Join(folder, file); isFile(path) {
			return path
		}
	}
	return ""
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// require ends a test whose library has no header in the folders. The last file is the library's own.
func (h Headers) require(t testing.TB) {
	t.Helper()
	const reason = "set %s to a folder with %s"
	switch file := h.Files[len(h.Files)-1]; {
	case h.Find(file) != "":
	case h.Optional:
		t.Skipf(reason, h.Variable, file)
	default:
		testenv.Missing(t, reason, h.Variable, file)
	}
}

// Check fails the test unless the headers agree with every function of the APIs, with every struct that those reach,
// and with every constant of the package under test.
func Check(t testing.TB, h Headers, apis ...*cabi.API) {
	t.Helper()
	require.NoError(t, verify(t, h, ".", apis))
}

func verify(t testing.TB, h Headers, dir string, apis []*cabi.API) error {
	t.Helper()
	h.require(t)
	args := []string{"-std=c++17", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations", "-fsyntax-only"}
	for _, folder := range filepath.SplitList(os.Getenv(h.Variable)) {
		args = append(args, "-isystem", folder)
	}
	for _, define := range h.Defines {
		args = append(args, "-D"+define)
	}
	code, err := assertions(h, dir, apis)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "g++"), append(args, "-xc++", "-")...)
	cmd.Stdin = strings.NewReader(code)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("the declarations do not match the headers: %w\n%s", err, output)
	}
	return nil
}

// Build compiles a C file into a shared library at path, whose last element is its soname.
func Build(t testing.TB, path, source string, flags ...string) {
	t.Helper()
	args := []string{"-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC", "-Wl,-soname," + filepath.Base(path), "-o", path, source}
	output, err := exec.CommandContext(t.Context(), testenv.Program(t, "gcc"), append(args, flags...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
