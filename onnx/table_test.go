package onnx

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// operatorTable lists each operator with what its row says of its inputs.
func operatorTable() string {
	var table strings.Builder
	table.WriteString("# ONNX operators\n\n" +
		"[ONNX models](onnx.md) has their limits. A fixed input decides what is built, so it must be a constant, or follow from shapes,\n" +
		"or be given before the graph is built; else the model runs [in stages](onnx-control.md#stages). Inputs count from 1.\n" +
		"`go test ./onnx -run TestOperatorTable -update` writes this page.\n\n" +
		"| Operator | Inputs | Fixed inputs |\n|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(operators)) {
		op := operators[name]
		inputs := strconv.Itoa(op.inputs)
		if op.optional == variadic {
			inputs += " or more"
		} else if op.optional > 0 {
			inputs += fmt.Sprint(" to ", op.inputs+op.optional)
		}
		var fixed []string
		for _, i := range op.static {
			fixed = append(fixed, strconv.Itoa(i+1))
		}
		fmt.Fprintf(&table, "| %s | %s | %s |\n", name, inputs, strings.Join(fixed, ", "))
	}
	return table.String()
}

func TestOperatorTable(t *testing.T) {
	const path = "../docs/onnx-operators.md"
	if flag.Lookup("update").Value.String() == "true" {
		require.NoError(t, os.WriteFile(path, []byte(operatorTable()), 0o600))
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, operatorTable(), string(stored), "run the test with -update")
}
