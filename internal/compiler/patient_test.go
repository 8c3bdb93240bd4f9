package compiler_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/compiler"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	_ "github.com/streamexec/streamexec/platform/host"
)

func TestOnlyAPatientFamilyTunesAtOnce(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	for _, patient := range []bool{false, true} {
		f, err := compiler.NewFamily(dev, compiler.Options{})
		require.NoError(t, err)
		f.Patient = patient
		var hasty []bool
		require.NoError(t, f.With(t.Context(), "", func(ctx context.Context) (*ir.Graph, error) {
			g := graph.New()
			g.Output("y", g.Relu(g.Input("x", executor.F32.Shape(4))))
			hasty = append(hasty, haste.On(ctx))
			return (*ir.Graph)(g), g.Err()
		}, nil))
		assert.Equal(t, []bool{!patient}, hasty)
		require.NoError(t, f.Close())
	}
}
