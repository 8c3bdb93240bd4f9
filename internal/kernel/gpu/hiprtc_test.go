package gpu

import (
	"maps"
	"slices"
	"testing"

	"github.com/streamexec/streamexec/internal/testing/amdtest"
)

func TestHIPRTCKeepsEveryKernelInRegisters(t *testing.T) {
	amdtest.WithCompiler(t, func(t *testing.T) {
		variants, all := amdtest.NewVariants(t, sources, "src"), problems()
		for _, name := range slices.Sorted(maps.Keys(all)) {
			for _, c := range offers(device, all[name]) {
				t.Run(name+"/"+c.Name, func(t *testing.T) {
					b := build(t, c)
					variants.Check(t, b.source, b.kernels...)
				})
			}
		}
	})
}
