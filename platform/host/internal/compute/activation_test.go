package compute

import (
	"testing"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

func TestActivationsAndGradientsAtTheEdges(t *testing.T) {
	for a, want := range map[dnndriver.Activation]struct{ y, dx []float64 }{
		dnndriver.Relu:    {[]float64{0, 0, inf, nan}, []float64{0, 0, 2, 2}},
		dnndriver.Relu6:   {[]float64{0, 0, 6, nan}, []float64{0, 0, 0, 2}},
		dnndriver.Sigmoid: {[]float64{0, 0.5, 1, nan}, []float64{0, 0.5, 0, nan}},
		dnndriver.Tanh:    {[]float64{-1, 0, 1, nan}, []float64{0, 2, 0, nan}},
	} {
		t.Run(a.String(), func(t *testing.T) {
			y, dy := given(-inf, 0, inf, nan), given(2, 2, 2, 2)
			p := argsOf(y, dy).Operands
			activate(a, hostmem.Slice[float32](p[0], 4))
			g := hostmem.Slice[float32](p[1], 4)
			activationGradient(a, g, g, hostmem.Slice[float32](p[0], 4))
			requireClose(t, want.y, y)
			requireClose(t, want.dx, dy)
		})
	}
}
