package cabitest

import (
	_ "embed"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/cabi"
)

//go:embed prelude.hpp
var prelude string

// generator writes C++ that compiles only if the declarations are right.
type generator struct {
	strings.Builder
	dir     string
	sources map[string]*source // by import path
	seen    map[reflect.Type]bool
	pending []reflect.Type // named types whose layout is still to be asserted
	err     error
}

func assertions(h Headers, dir string, apis []*cabi.API) (string, error) {
	g := &generator{dir: dir, sources: map[string]*source{}, seen: map[reflect.Type]bool{}}
	for _, header := range h.Files {
		g.line("#include <%s>", header)
	}
	g.line("%s", prelude)
	for _, api := range apis {
		for _, d := range api.Declarations() {
			if !slices.Contains(h.Except, d.Name) {
				g.function(d, api.Status)
			}
		}
	}
	for _, t := range h.Types {
		g.cName(t)
	}
	for i := 0; i < len(g.pending); i++ { // A layout may reach further types.
		g.layout(g.pending[i])
	}
	g.constants(g.source("."), h.Except)
	return g.String(), g.err
}

func (g *generator) line(format string, args ...any) { _, _ = fmt.Fprintf(g, format+"\n", args...) }

func (g *generator) assert(condition, format string, args ...any) {
	g.line("static_assert(%s, %q);", condition, fmt.Sprintf(format, args...))
}

func (g *generator) fail(format string, args ...any) {
	g.err = errors.Join(g.err, fmt.Errorf(format, args...))
}

func (g *generator) source(importPath string) *source {
	if g.sources[importPath] == nil {
		s, err := readSource(importPath, g.dir)
		if err != nil {
			g.err, s = errors.Join(g.err, err), new(source)
		}
		g.sources[importPath] = s
	}
	return g.sources[importPath]
}

// function deduces the C parameters from the function's address. Those of named types are spelled out,
// which also picks among C++ overloads.
func (g *generator) function(d cabi.Declaration, status string) {
	deduced, params := []string{"class R"}, make([]string, len(d.Params))
	for i, t := range d.Params {
		if params[i] = g.cName(t); params[i] == "" {
			params[i] = fmt.Sprintf("P%d", i)
			deduced = append(deduced, "class "+params[i])
		}
	}
	g.assert(fmt.Sprintf("EXPANDED(%s) == %[1]q", d.Name), "%s is a macro for another symbol", d.Name)
	g.line("template <%s> constexpr bool check_%s(R (*)(%s)) {", strings.Join(deduced, ", "), d.Name, strings.Join(params, ", "))
	switch {
	case d.ReturnsStatus:
		g.assert(fmt.Sprintf("same<R, %s> && size<R> == 4", status), "%s does not return a status", d.Name)
	case d.Result == nil:
		g.assert("std::is_void_v<R>", "%s has a result", d.Name)
	default:
		g.assert(g.matches("R", d.Result), "the result of %s is not %v", d.Name, d.Result)
	}
	for i, t := range d.Params {
		g.assert(g.matches(params[i], t), "parameter %d of %s is not %v", i, d.Name, t)
	}
	g.line("return true; }\nstatic_assert(check_%s(&%[1]s));", d.Name)
}

var devicePointer = reflect.TypeFor[driver.Ptr]()

// cName returns the C type that a named Go type stands for, or "" for a built-in or unnamed one.
func (g *generator) cName(t reflect.Type) string {
	if t.PkgPath() == "" || t.PkgPath() == "unsafe" || t == devicePointer {
		return ""
	}
	name := g.source(t.PkgPath()).cTypes[t.Name()]
	if !g.seen[t] {
		g.seen[t] = true
		if name == "" {
			g.fail("the doc comment of %v does not name its C type", t)
		} else {
			g.pending = append(g.pending, t)
		}
	}
	return name
}

// matches returns the condition that the C type c is what t stands for.
func (g *generator) matches(c string, t reflect.Type) string {
	if name := g.cName(t); name != "" {
		return fmt.Sprintf("same<%s, %s>", c, name)
	}
	switch zero := reflect.Zero(t); {
	case t == devicePointer:
		return fmt.Sprintf("(std::is_pointer_v<%s> || integer<%[1]s, 8, false>)", c)
	case t.Kind() == reflect.Uintptr || t.Kind() == reflect.UnsafePointer:
		return fmt.Sprintf("std::is_pointer_v<%s>", c)
	case t.Kind() == reflect.String:
		return fmt.Sprintf("std::is_same_v<%s, const char*>", c)
	case t.Kind() == reflect.Bool:
		return fmt.Sprintf("same<%s, bool>", c)
	case t.Kind() == reflect.Pointer:
		return fmt.Sprintf("std::is_pointer_v<%s> && %s", c, g.matches("std::remove_pointer_t<"+c+">", t.Elem()))
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("std::extent_v<%s> == %d && %s", c, t.Len(), g.matches("std::remove_extent_t<"+c+">", t.Elem()))
	case zero.CanFloat():
		return fmt.Sprintf("std::is_floating_point_v<%s> && size<%[1]s> == %d", c, t.Size())
	case zero.CanInt() || zero.CanUint():
		return fmt.Sprintf("integer<%s, %d, %t>", c, t.Size(), zero.CanInt())
	}
	g.fail("%v has no counterpart in C", t)
	return "false"
}

func (g *generator) layout(t reflect.Type) {
	name := g.cName(t)
	g.assert(fmt.Sprintf("sizeof(%s) == %d", name, t.Size()), "%v is not the size of %s", t, name)
	if t.Kind() != reflect.Struct {
		g.assert(fmt.Sprintf("std::is_scalar_v<%s> && std::is_floating_point_v<%[1]s> == %t", name, reflect.Zero(t).CanFloat()),
			"%v is not passed as %s is", t, name)
		return
	}
	for field := range t.Fields() {
		switch member := field.Tag.Get("c"); {
		case field.Name == "_":
		case member == "":
			g.fail("%v.%s has no c tag", t, field.Name)
		default:
			g.assert(fmt.Sprintf("offsetof(%s, %s) == %d", name, member, field.Offset), "%v.%s is misplaced", t, field.Name)
			g.assert(g.matches(fmt.Sprintf("decltype(%s::%s)", name, member), field.Type), "%v.%s has the wrong type", t, field.Name)
		}
	}
}

func (g *generator) constants(s *source, except []string) {
	for _, c := range s.constants {
		if slices.Contains(except, c.cName) {
			continue
		}
		cType := s.cTypes[c.goType]
		if c.cName == "" {
			if cType != "" {
				g.fail("the constant %s does not give its C name", c.name)
			}
			continue
		}
		g.assert(fmt.Sprintf("%s == %s", c.cName, c.value), "%s is not %s", c.name, c.cName)
		if cType != "" {
			g.assert(fmt.Sprintf("!std::is_enum_v<%s> || same<decltype(%s), %[1]s>", cType, c.cName), "%s is not a %s", c.cName, cType)
		}
	}
}
