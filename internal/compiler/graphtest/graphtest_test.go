package graphtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
)

func TestEverySpellingIsRecognised(t *testing.T) {
	opts := fusion.Options{Enable: fusion.On}
	for _, setting := range Switches(&opts) {
		*setting = fusion.On
	}
	for name := range Switches(&opts) {
		for seed := range uint64(30) {
			g, _ := Pattern(name, seed, []executor.DType{executor.F32, executor.F16, executor.BF16}[seed%3])
			fused, report, err := fusion.Apply(g, opts)
			require.NoError(t, err)
			assert.Contains(t, report.Fusions, name, "seed %d", seed)
			if name == "attention" {
				assert.NotContains(t, fused.String(), "= Transpose(", "seed %d", seed)
			}
		}
	}
}
