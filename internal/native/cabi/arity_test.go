package cabi

import (
	"bytes"
	"flag"
	"go/format"
	"os"
	"strconv"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite arity.go")

// arities are the numbers of parameters that the bindings need.
var arities = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 19, 23, 24, 29}

func TestArities(t *testing.T) {
	list := func(n int, pattern, separator string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = strings.ReplaceAll(pattern, "#", strconv.Itoa(i))
		}
		return strings.Join(items, separator)
	}
	tmpl, err := template.New("arity.tmpl").Funcs(template.FuncMap{"list": list}).ParseFiles("arity.tmpl")
	require.NoError(t, err)
	var text bytes.Buffer
	require.NoError(t, tmpl.Execute(&text, arities))
	want, err := format.Source(text.Bytes())
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile("arity.go", want, 0o644))
	}
	got, err := os.ReadFile("arity.go")
	require.NoError(t, err)
	require.Equal(t, string(want), string(got), "run go test -run TestArities -update")
}
