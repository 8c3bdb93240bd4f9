package rocblas

import (
	"math"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// dataTypes gives the type of the elements and that of their sum.
var dataTypes = map[executor.DType]struct{ data, compute dataType }{
	executor.F16:  {dataF16, dataF32},
	executor.BF16: {dataBF16, dataF32},
	executor.F32:  {dataF32, dataF32},
	executor.F64:  {dataF64, dataF64},
	executor.C64:  {dataC64, dataC64},
	executor.C128: {dataC128, dataC128},
}

// product is a GEMM in rocBLAS's terms. Its matrices are column-major, so a row-major matrix reads as its own
// transpose, and C = A * B is computed as Cᵀ = Bᵀ * Aᵀ: left is the problem's B, and right is its A.
type product struct {
	m, n, k, batch   int32
	left, right, out matrix
	data, compute    dataType
}

type matrix struct {
	op      operation
	leading int32
	stride  int64
}

func stored(leading, stride int, transpose, conjugate bool) matrix {
	return matrix{operationOf(transpose, conjugate), int32(leading), int64(stride)}
}

func operationOf(transpose, conjugate bool) operation {
	switch {
	case conjugate:
		return adjoint
	case transpose:
		return transposed
	}
	return asStored
}

var errConjugate = errs.Unsupported("rocBLAS conjugates only a matrix that it transposes")

// newProduct takes a problem with at most one batch axis.
func newProduct(g blasdriver.GEMM) (*product, error) {
	batch := blasdriver.Axis{Count: 1}
	if len(g.Batch) > 0 {
		batch = g.Batch[0]
	}
	switch {
	case g.K == 0 || max(g.M, g.N, g.K, batch.Count, g.LeadingA, g.LeadingB, g.LeadingC) > math.MaxInt32:
		return nil, errs.Unsupported("rocBLAS takes dimensions from 1 to %d", math.MaxInt32)
	case (g.ConjugateA && !g.TransposeA) || (g.ConjugateB && !g.TransposeB):
		return nil, errConjugate
	}
	return &product{
		m: int32(g.N), n: int32(g.M), k: int32(g.K), batch: int32(batch.Count),
		left:  stored(g.LeadingB, batch.B, g.TransposeB, g.ConjugateB),
		right: stored(g.LeadingA, batch.A, g.TransposeA, g.ConjugateA),
		out:   stored(g.LeadingC, batch.C, false, false),
		data:  dataTypes[g.DType].data, compute: dataTypes[g.DType].compute,
	}, nil
}
