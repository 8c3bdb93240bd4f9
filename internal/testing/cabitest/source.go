package cabitest

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strings"
)

// source is what a package's comments say about C.
type source struct {
	cTypes    map[string]string // by Go name
	constants []constant
}

type constant struct{ name, goType, value, cName string }

var (
	typeComment     = regexp.MustCompile(`^(\w+) is (\w+)\.`)
	constantComment = regexp.MustCompile(`^\w+$`)
)

func readSource(importPath, dir string) (*source, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	pkg, err := build.Import(importPath, dir, 0)
	if err != nil {
		return nil, err
	}
	s := &source{cTypes: map[string]string{}}
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, parser.ParseComments)
		if err != nil {
			return nil, fmt.Errorf("reading the declarations: %w", err)
		}
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok {
				s.read(group)
			}
		}
	}
	return s, nil
}

func (s *source) read(group *ast.GenDecl) {
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			doc := spec.Doc
			if doc == nil {
				doc = group.Doc
			}
			if match := typeComment.FindStringSubmatch(doc.Text()); match != nil && match[1] == spec.Name.Name {
				s.cTypes[match[1]] = match[2]
			}
		case *ast.ValueSpec:
			if group.Tok != token.CONST || len(spec.Values) != 1 {
				continue
			}
			c := constant{
				name:  spec.Names[0].Name,
				value: types.ExprString(spec.Values[0]),
				cName: constantComment.FindString(strings.TrimSpace(spec.Comment.Text())),
			}
			if spec.Type != nil {
				c.goType = types.ExprString(spec.Type)
			}
			s.constants = append(s.constants, c)
		}
	}
}
