package expr

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
)

func TestHIPRTCKeepsThemInRegisters(t *testing.T) {
	t.Parallel()
	amdtest.WithCompiler(t, func(t *testing.T) {
		const scalarRegisters = 102 // of which a pointer takes two
		variants, all := amdtest.NewVariants(t, sources, "source"), primitiveCases()
		for _, p := range compiledCases(t) {
			if 2*len(p.views()) <= scalarRegisters {
				all = append(all, p)
				continue
			}
			// Its pointers alone outnumber the scalar registers, so it need only compile.
			_, err := hiprtc.Compile("gfx942", firstKernel(t, p).Source)
			assert.NoError(t, err)
		}
		for i, p := range all {
			k := firstKernel(t, p)
			t.Run(fmt.Sprintf("%d/%s/%s", i, k.Source.Name, k.Name), func(t *testing.T) { variants.Check(t, k.Source) })
		}
	})
}
