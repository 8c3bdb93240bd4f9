package rocblas

import (
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

// GEMM returns rocBLAS's own choice for a matrix product, after any routine that is made for its shape.
func (l *Library) GEMM(g blasdriver.GEMM) []driver.Candidate {
	if g.Epilogue != (blasdriver.Epilogue{}) || len(g.Batch) > 1 {
		return nil // Package blas asks again without them.
	}
	p, err := newProduct(g)
	if err != nil {
		return append(l.matrixVector(g), gpuhost.Declined(name, err)...)
	}
	return slices.Concat(l.matrixVector(g), l.rankOne(g, p), []driver.Candidate{l.candidate("standard", p.multiply)})
}

func (p *product) multiply(s *session, call *driver.Call) error {
	a, b, c := call.Operands[0], call.Operands[1], call.Operands[2]
	alpha, beta := s.scalars(p.compute, call.Scalars)
	if p.batch == 1 {
		return gemmEx(s.handle, p.left.op, p.right.op, p.m, p.n, p.k,
			alpha, b, p.data, p.left.leading, a, p.data, p.right.leading,
			beta, c, p.data, p.out.leading, c, p.data, p.out.leading,
			p.compute, standardAlgorithm, 0, 0)
	}
	return gemmStridedBatchedEx(s.handle, p.left.op, p.right.op, p.m, p.n, p.k,
		alpha, b, p.data, p.left.leading, p.left.stride, a, p.data, p.right.leading, p.right.stride,
		beta, c, p.data, p.out.leading, p.out.stride, c, p.data, p.out.leading, p.out.stride,
		p.batch, p.compute, standardAlgorithm, 0, 0)
}
