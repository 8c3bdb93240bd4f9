package onnxtest

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
	_ "github.com/streamexec/streamexec/platform/rocm"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

func TestACaseOfEachOperatorPassesOnROCm(t *testing.T) {
	dir := testenv.Data(t, "onnx/node")
	amdtest.Run(t, amdtest.Portable, func(t *testing.T) {
		cases := plainestCases(t, dir)
		require.Len(t, cases, 104)
		dev, err := executor.Open("rocm")
		require.NoError(t, err)
		// Timing would compile every candidate.
		opts := program.Options{Tuning: tuning.Options{Autotune: tuning.Off}}
		for _, operator := range slices.Sorted(maps.Keys(cases)) {
			t.Run(operator, func(t *testing.T) {
				assert.NoError(t, cases[operator].Run(t.Context(), dev, opts), cases[operator].Name())
			})
		}
		require.NoError(t, dev.Close())
	})
}

// plainestCases maps each operator to the case with the shortest name among those that have no other node.
// It passes over the empty sets, which need no arithmetic.
func plainestCases(t *testing.T, dir string) map[string]Case {
	all, err := Cases(dir)
	require.NoError(t, err)
	slices.SortStableFunc(all, func(a, b Case) int { return cmp.Compare(len(b), len(a)) })
	chosen := map[string]Case{}
	for _, c := range all {
		file, err := os.Open(filepath.Join(string(c), modelFile))
		require.NoError(t, err)
		model, err := onnxpb.ReadModel(file, os.DirFS(string(c)))
		require.NoError(t, cmp.Or(err, file.Close()))
		if nodes := model.Graph.Nodes; len(nodes) == 1 && !strings.Contains(c.Name(), "empty") {
			chosen[nodes[0].Op] = c
		}
	}
	return chosen
}
