// Package csource assembles kernel sources in the header-free C++ that NVRTC and hipRTC share.
// Each begins with prelude.h, which lists what a kernel may use.
package csource

import (
	_ "embed"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/float8"
)

//go:embed prelude.h
var prelude string

//go:embed float8.h
var float8s string

// Type is the name of a C++ type.
type Type string

// TypeOf returns the prelude's type for the elements of a tensor.
func TypeOf(t executor.DType) Type { return Type(t.String()) }

// Index returns an unsigned type for indexing tensors of these lengths, with room to step past the end by as much again.
func Index(lengths ...int) Type {
	if slices.ContainsFunc(lengths, func(n int) bool { return n > math.MaxInt32 }) {
		return "u64"
	}
	return "u32"
}

// Constants are names that a source may use at compile time. A Type or an executor.DType becomes an alias. A bool,
// a finite float32 or a finite float64 keeps its type, and an int is an i32 if it fits and otherwise an i64.
// An []int, which must not be empty, is an array of i64 for constant expressions. Any other value fails the compilation.
type Constants map[string]any

// New returns the prelude, the constants and the bodies as one source. It declares the eight-bit floats if a constant is one.
// The compiler's messages count lines from the start of each body.
func New(name string, constants Constants, bodies ...string) driver.Source {
	parts := []string{prelude}
	if slices.ContainsFunc(slices.Collect(maps.Values(constants)), isFloat8) {
		parts = append(parts, float8s)
	}
	parts = append(parts, constants.Declare())
	for _, body := range bodies {
		parts = append(parts, "\n#line 1\n", body)
	}
	return driver.Source{Name: name, Code: strings.Join(parts, "")}
}

// Declare returns the constants as source.
func (c Constants) Declare() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(c)) {
		text.WriteString(declare(key, c[key]) + "\n")
	}
	return text.String()
}

func isFloat8(constant any) bool {
	t, _ := constant.(executor.DType)
	name, _ := constant.(Type)
	return t.IsFloat8() || float8.Named(string(name)) != nil
}

func declare(name string, value any) string {
	switch v := value.(type) {
	case executor.DType:
		return declare(name, TypeOf(v))
	case Type:
		return fmt.Sprintf("using %s = %s;", name, v)
	case bool, int:
		return fmt.Sprintf("[[maybe_unused]] constexpr auto %s = %v;", name, v)
	case []int:
		return fmt.Sprintf("[[maybe_unused]] constexpr i64 %s[] = {%s};", name, strings.ReplaceAll(strings.Trim(fmt.Sprint(v), "[]"), " ", ", "))
	case float32:
		return fmt.Sprintf("[[maybe_unused]] constexpr f32 %s = %xf;", name, v)
	case float64:
		return fmt.Sprintf("[[maybe_unused]] constexpr f64 %s = %x;", name, v)
	}
	return fmt.Sprintf("#error constant %s has the Go type %T", name, value)
}
