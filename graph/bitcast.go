package graph

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// Bitcast reads the bytes of x as another type, which is not Bool. A narrower type adds a last axis for the parts of
// each element, least significant first, and a wider type takes such an axis away.
func (g *Graph) Bitcast(x Value, to executor.DType) Value { return g.add(ir.Bitcast{To: to}, x) }
