package gpu

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
)

func TestWhichConvolutionsGoAheadOfAVendors(t *testing.T) {
	const vendor = "vendor"
	for name, c := range map[string]struct {
		architecture string
		problem      dnndriver.Conv
		first        string
	}{
		"depthwise":       {"sm_90", fusedConv(f16, nhwc, 32, 96, 96, 96, square(56, 7, 1, 3)), "portable/depthwise"},
		"groups":          {"sm_80", fusedConv(bf16, nhwc, 32, 408, 408, 17, square(14, 3, 1, 1)), "portable/mma-bundled"},
		"three filters":   {"sm_90", fusedConv(f16, nhwc, 1, 128, 3, 1, square(512, 3, 1, 1)), "portable/mma-bundled"},
		"many filters":    {"sm_90", fusedConv(f16, nhwc, 32, 64, 64, 1, square(56, 3, 1, 1)), vendor},
		"channels second": {"sm_90", fusedConv(f16, nchw, 32, 96, 96, 96, square(56, 3, 1, 1)), vendor},
		"another vendor":  {"gfx942", fusedConv(f16, nhwc, 32, 96, 96, 96, square(56, 3, 1, 1)), vendor},
	} {
		desc := card(c.architecture)
		all := slices.Concat([]driver.Candidate{{Name: vendor}}, Conv(desc, c.problem))
		ordered := ThinFirst(desc, all)
		assert.Len(t, ordered, len(all), name)
		assert.Contains(t, ordered[0].Name, c.first, name)
	}
}
