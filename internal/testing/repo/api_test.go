package repo_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/apirecord"
)

func TestAPI(t *testing.T) {
	var offered []string
	for path, p := range typeCheck(t, "linux", "amd64") {
		if name, ours := strings.CutPrefix(path, module); ours && p.Name() != "main" && !isInternal(path) {
			offered = append(offered, name)
			for _, line := range describe(p) {
				assert.NotContains(t, line, "internal/", "users of %s cannot name this type", name)
				offered = append(offered, name+": "+line)
			}
		}
	}
	apirecord.Check(t, "api/go.txt", offered)
}

// describe returns lines that all remain true after any compatible change to a package.
func describe(p *types.Package) []string {
	d := describer{pkg: p}
	for _, name := range p.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch o := p.Scope().Lookup(name).(type) {
		case *types.Const:
			d.add("const %s %s = %s", name, d.spell(o.Type()), o.Val().ExactString())
		case *types.Var:
			d.add("var %s %s", name, d.spell(o.Type()))
		case *types.Func:
			d.add("func %s%s", name, d.signature(o))
		case *types.TypeName:
			d.addType(name, o.Type())
		}
	}
	return d.lines
}

type describer struct {
	pkg   *types.Package
	lines []string
}

func (d *describer) add(format string, args ...any) {
	d.lines = append(d.lines, fmt.Sprintf(format, args...))
}

func (d *describer) addType(name string, t types.Type) {
	if _, ok := t.(*types.Alias); ok {
		d.add("type %s = %s", name, d.spell(types.Unalias(t)))
		return
	}
	switch under := t.Underlying().(type) {
	case *types.Struct:
		d.add("type %s struct", name)
		if d.addFields(name, under) && types.Comparable(t) {
			d.add("type %s is comparable", name)
		}
	case *types.Interface:
		d.addInterface(name, under)
		return
	default:
		d.add("type %s %s", name, d.spell(under))
	}
	ofValue := types.NewMethodSet(t)
	for method := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if f := method.Obj().(*types.Func); f.Exported() {
			d.add("method (*%s) %s%s", name, f.Name(), d.signature(f))
			if ofValue.Lookup(f.Pkg(), f.Name()) != nil {
				d.add("method (%s) %s", name, f.Name())
			}
		}
	}
}

// addFields reports whether any field is exported. A struct with none is only a handle.
func (d *describer) addFields(name string, s *types.Struct) (exported bool) {
	for i := range s.NumFields() {
		field := s.Field(i)
		if field.Exported() {
			d.add("field %s.%s %s", name, field.Name(), strings.TrimSpace(d.spell(field.Type())+" "+s.Tag(i)))
			exported = true
		} else if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			exported = d.addFields(name, inner) || exported
		}
	}
	return exported
}

// addInterface puts the methods' names on one line too, since a further one would break those who implement it.
func (d *describer) addInterface(name string, i *types.Interface) {
	if !i.IsMethodSet() {
		d.add("type %s %s", name, d.spell(i))
		return
	}
	var names []string
	for method := range i.Methods() {
		if method.Exported() {
			names = append(names, method.Name())
			d.add("method (%s) %s%s", name, method.Name(), d.signature(method))
		}
	}
	if len(names) < i.NumMethods() {
		names = []string{"sealed"}
	}
	d.add("type %s interface {%s}", name, strings.Join(names, ", "))
}

func (d *describer) signature(f *types.Func) string {
	var generic []string
	for p := range f.Signature().TypeParams().TypeParams() {
		generic = append(generic, p.Obj().Name()+" "+d.spell(p.Constraint()))
	}
	text := strings.TrimPrefix(d.spell(f.Signature()), "func")
	if len(generic) > 0 {
		return "[" + strings.Join(generic, ", ") + "]" + text
	}
	return text
}

func (d *describer) spell(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic())
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == d.pkg {
			return ""
		}
		return strings.TrimPrefix(p.Path(), module)
	})
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range tuple.Variables() {
		vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(vars...)
}

func TestOnlyIncompatibleChangesLoseALine(t *testing.T) {
	const before = `type S struct{ A int }; func (S) M(x int) {}; type I interface{ F() }; const C = 1; func F(int) {}`
	lines := func(source string) []string {
		set := token.NewFileSet()
		file, err := parser.ParseFile(set, "p.go", "package p; "+source, 0)
		require.NoError(t, err)
		p, err := new(types.Config).Check("p", set, []*ast.File{file}, nil)
		require.NoError(t, err)
		return describe(p)
	}
	changes := map[[2]string]bool{
		{"A int", "A, B int"}: true, {"x int", "y int"}: true, {"const", "var V int; const"}: true,
		{"A int", "B int"}: false, {"A int", "A int; B []int"}: false, {"(S)", "(*S)"}: false, {"F() }", "F(); G() }"}: false,
		{"C = 1", "C = 2"}: false, {"F(int)", "F(...int)"}: false,
	}
	for change, compatible := range changes {
		after := lines(strings.Replace(before, change[0], change[1], 1))
		kept := !slices.ContainsFunc(lines(before), func(line string) bool { return !slices.Contains(after, line) })
		assert.Equal(t, compatible, kept, change)
	}
}
