package kernels

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// signature returns the parameters of a kernel.
func (u *unit) signature(name string) (params []executor.Param, err error) {
	if !identifier.MatchString(name) {
		return nil, errs.Invalid("Name must be that of a function in Code")
	}
	found, externC := false, false
	for _, d := range u.declarations {
		at := slices.Index(d.tokens, name)
		if at < 0 || at+1 == len(d.tokens) || d.tokens[at+1] != "(" {
			continue
		}
		specifiers := u.specifiers(d.tokens[:at])
		if !slices.Contains(specifiers, "__global__") {
			continue
		}
		externC = externC || d.externC || slices.Contains(specifiers, `"C"`)
		again, err := u.parameters(d.tokens[at+2:])
		if err != nil {
			return nil, err
		}
		if found && !slices.EqualFunc(params, again, func(a, b executor.Param) bool { return describe(a) == describe(b) }) {
			return nil, errs.Invalid("it is declared twice, with different parameters")
		}
		params, found = again, true
	}
	switch {
	case !found:
		return nil, errs.Invalid("Code has no __global__ function of that name outside namespaces and macros")
	case !externC:
		return nil, errs.Invalid(`declare it extern "C", which a template cannot be`)
	}
	return params, nil
}

// specifiers adds to the words before a function's name all that their macros may stand for.
func (u *unit) specifiers(tokens []string) []string {
	words := slices.Clone(tokens)
	for _, token := range tokens {
		words = append(words, slices.Concat(u.aliases[token]...)...)
	}
	return words
}

// parameters reads the list that follows an opening parenthesis.
func (u *unit) parameters(tokens []string) (params []executor.Param, err error) {
	if slices.Contains(tokens, directive) {
		return nil, errs.Invalid("cannot check a signature that holds a preprocessor line")
	}
	tokens, doubtful := u.expand(tokens)
	if doubtful != "" {
		return nil, errs.Invalid("cannot check %s, which has more than one meaning: write the type out", doubtful)
	}
	start, depth := 0, 0
	for i, token := range tokens {
		if depth == 0 && (token == "," || token == ")") {
			if text := strings.Join(tokens[:i], " "); token == ")" && (text == "" || text == "void") {
				return nil, nil
			}
			p, err := u.parameter(tokens[start:i])
			if err != nil {
				return nil, fmt.Errorf("parameter %d (%s): %w", len(params), strings.Join(tokens[start:i], " "), err)
			}
			if params, start = append(params, p), i+1; token == ")" {
				return params, nil
			}
		}
		depth += nesting[token]
	}
	return nil, errs.Invalid("cannot find the end of its parameters")
}

var (
	nesting    = map[string]int{"(": 1, "<": 1, "[": 1, ")": -1, ">": -1, "]": -1}
	qualifiers = strings.Fields("const volatile struct __restrict__ __restrict __grid_constant__")
	keywords   = strings.Fields("void bool char short int long signed unsigned float double")
)

func (u *unit) parameter(tokens []string) (p executor.Param, err error) {
	words, levels := []string{}, 0
	for i := 0; i < len(tokens) && tokens[i] != "="; i++ {
		switch token := tokens[i]; {
		case token == "&" || token == "(" || token == ".":
			return p, errs.Invalid("cannot check this form: pass a plain pointer or number")
		case token == "*":
			levels++
		case token == "[":
			levels, i = levels+1, i+max(slices.Index(tokens[i:], "]"), 0)
		case !slices.Contains(qualifiers, token):
			words = append(words, token)
		}
	}
	if last := len(words) - 1; last > 0 && identifier.MatchString(words[last]) && !slices.Contains(keywords, words[last]) {
		p.Name, words = words[last], words[:last]
	}
	// A name that the source still defines, now that aliases are gone, is a struct.
	if p.Pointer = levels > 0; levels <= 1 && len(words) > 0 && !u.defined[words[0]] {
		p.DType = cType(words)
	}
	if !p.Pointer && (p.DType == 0 || p.DType.IsComplex()) {
		return p, errs.Invalid("cannot check this type: pass a pointer, a bool or a real number")
	}
	return p, nil
}

// cType returns the type that some words spell, or 0.
func cType(words []string) executor.DType {
	var rest []string
	unsigned := slices.Contains(words, "unsigned")
	for _, word := range words {
		if word != "unsigned" && word != "signed" && word != "int" {
			rest = append(rest, word)
		}
	}
	name := strings.Join(rest, " ")
	if name == "long" && runtime.GOOS == "windows" {
		name = ""
	}
	if bits, ok := map[string]int{"char": 8, "short": 16, "": 32, "long": 64, "long long": 64}[name]; ok {
		if name = fmt.Sprintf("int%d_t", bits); unsigned {
			name = "u" + name
		}
	}
	for _, t := range elementTypes {
		if name == string(csource.TypeOf(t)) {
			return t
		}
	}
	return max(fixedWidth[name], otherTypes[name])
}

var otherTypes = map[string]executor.DType{
	"float": executor.F32, "double": executor.F64, "size_t": executor.U64, "ptrdiff_t": executor.I64,
}

var elementTypes = map[reflect.Type]executor.DType{
	reflect.TypeFor[bool](): executor.Bool,
	reflect.TypeFor[int8](): executor.I8, reflect.TypeFor[uint8](): executor.U8,
	reflect.TypeFor[int16](): executor.I16, reflect.TypeFor[uint16](): executor.U16,
	reflect.TypeFor[int32](): executor.I32, reflect.TypeFor[uint32](): executor.U32,
	reflect.TypeFor[int64](): executor.I64, reflect.TypeFor[uint64](): executor.U64,
	reflect.TypeFor[executor.Float16](): executor.F16, reflect.TypeFor[executor.BFloat16](): executor.BF16,
	reflect.TypeFor[float32](): executor.F32, reflect.TypeFor[float64](): executor.F64,
	reflect.TypeFor[complex64](): executor.C64, reflect.TypeFor[complex128](): executor.C128,
}

// describe returns the Go type that stands for a parameter.
func describe(p executor.Param) string {
	for goType, t := range elementTypes {
		if t == p.DType && p.Pointer {
			return "[]" + goType.String()
		} else if t == p.DType {
			return goType.String()
		}
	}
	return "a slice of sized numbers"
}

// matchGo checks a Go version against the kernel's parameters. It gives each untyped pointer the type of its slice,
// so that every platform accepts the same arguments.
func matchGo(params []executor.Param, fn any) error {
	t := reflect.TypeOf(fn)
	if t.Kind() != reflect.Func || reflect.ValueOf(fn).IsNil() || t.NumOut() > 0 || t.IsVariadic() {
		return errs.Invalid("Go must be a function with fixed parameters and no results, but is %v", t)
	}
	if t.NumIn() != len(params) {
		return errs.Invalid("the kernel has %d parameters, but its Go version has %d", len(params), t.NumIn())
	}
	for i, p := range params {
		element, slice := t.In(i), t.In(i).Kind() == reflect.Slice
		if slice {
			element = element.Elem()
		}
		got := elementTypes[element]
		if got == 0 || slice != p.Pointer || p.DType != 0 && got != p.DType {
			return errs.Invalid("parameter %d (%s) must be %s in the Go version, but is %v", i, p.Name, describe(p), t.In(i))
		}
		params[i].DType = got
	}
	return nil
}
