package gpu

import (
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// Layer offers kernels for a product with the work around it. Some layers get none, and run apart.
func Layer(desc driver.Description, l joined.Layer) (candidates []driver.Candidate) {
	if l.Conv != nil && !l.Epilogue.Gated {
		candidates = layerConv(l).thin(desc)
	}
	return slices.Concat(candidates, fewRows(desc, l), tiledLayer(desc, l))
}
