// Package apirecord holds tests to a record of what releases have offered.
package apirecord

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var record = flag.Bool("record", false, "add what is new to the record of the API")

// Check compares what is offered with a file that has a line for each thing. Under -record the file gains lines, but
// it never loses one.
func Check(t testing.TB, path string, offered []string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	assert.Empty(t, strings.Join(without(recorded, offered), "\n"), "programs may rely on these lines of %s", path)

	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(recorded, offered))))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o666))
		return
	}
	assert.Empty(t, strings.Join(without(offered, recorded), "\n"), "these are new: to keep them for good, run this test with -record")
}

func without(lines, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}
