package hopper

import (
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// Layer offers kernels for a product with the work around it.
func Layer(desc driver.Description, l joined.Layer) []driver.Candidate {
	return withStreamed(desc, l, append(products(desc, l, productsOffered), convLayer(desc, l)...))
}
