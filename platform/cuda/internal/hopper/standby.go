package hopper

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// StandbyGEMM offers one kernel for any number of rows times a matrix of half-precision weights. A single row is left to
// the library, since that is a decoder's step and would leave most multiprocessors idle.
func StandbyGEMM(desc driver.Description, g blasdriver.GEMM) []driver.Candidate {
	rows := g.M
	g.M = max(rows, leastRows)
	p, ok := newProduct(desc, joined.LayerOf(g))
	if !ok || !g.ConstantB || g.DType.Size() != 2 || g.TransposeA || rows < 2 {
		return nil
	}
	p.M = rows
	k, ok := p.forAnyRows()
	if !ok {
		return nil
	}
	return []driver.Candidate{{Name: k.name(), Build: k.buildExactly}}
}
