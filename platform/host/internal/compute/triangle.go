package compute

import (
	"math/cmplx"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// TRSM solves triangular systems.
func TRSM(p blasdriver.TRSM, args Args) {
	switch impl, alpha := (gonum.Implementation{}), args.factor(0); p.DType {
	case executor.F32:
		trsm(p, args, float32(real(alpha)), impl.Strsm)
	case executor.F64:
		trsm(p, args, real(alpha), impl.Dtrsm)
	case executor.C64:
		trsm(p, args, complex64(alpha), conjugating(p, impl.Ctrsm))
	default:
		trsm(p, args, alpha, conjugating(p, impl.Ztrsm))
	}
}

type solver[T number] func(_ blas.Side, _ blas.Uplo, _ blas.Transpose, _ blas.Diag, m, n int, alpha T, a []T, lda int, b []T, ldb int)

// conjugating makes a solver conjugate A if the problem says so. BLAS cannot without also transposing, but conjugating
// everything else comes to the same.
func conjugating[T complexNumber](p blasdriver.TRSM, solve solver[T]) solver[T] {
	if !p.Conjugate {
		return solve
	}
	conj := func(v T) T { return T(cmplx.Conj(complex128(v))) }
	return func(side blas.Side, uplo blas.Uplo, transpose blas.Transpose, diag blas.Diag, m, n int, alpha T, a []T, lda int, b []T, ldb int) {
		conjugateB := func() {
			for i := range m * n {
				b[i/n*ldb+i%n] = conj(b[i/n*ldb+i%n])
			}
		}
		conjugateB()
		solve(side, uplo, transpose, diag, m, n, conj(alpha), a, lda, b, ldb)
		conjugateB()
	}
}

func trsm[T number](p blasdriver.TRSM, args Args, alpha T, solve solver[T]) {
	const group = 64 // systems, which are B's columns, or on the right, its rows
	side, uplo, transpose, diag, systems := blas.Left, blas.Lower, blas.NoTrans, blas.NonUnit, p.N
	if p.Right {
		side, systems = blas.Right, p.M
	}
	if p.Upper {
		uplo = blas.Upper
	}
	if p.Transpose {
		transpose = blas.Trans
	}
	if p.UnitDiagonal {
		diag = blas.Unit
	}
	order := p.Order()
	a, b := hostmem.Slice[T](args.Operands[0], (order-1)*p.LeadingA+order), hostmem.Slice[T](args.Operands[1], (p.M-1)*p.LeadingB+p.N)
	parallel.For(ceilDiv(systems, group), ceilDiv(productGrain, order*order*group), func(start, end int) {
		for i := start; i < end; i++ {
			if s := piece(i, group, systems); p.Right {
				solve(side, uplo, transpose, diag, s.len(), p.N, alpha, a, p.LeadingA, b[s.start*p.LeadingB:], p.LeadingB)
			} else {
				solve(side, uplo, transpose, diag, p.M, s.len(), alpha, a, p.LeadingA, b[s.start:], p.LeadingB)
			}
		}
	})
}

// SYRK updates a triangle as products: it halves the triangle into a rectangle and two smaller ones, down to single elements.
func SYRK(p blasdriver.SYRK, args Args) {
	a, c, size := args.Operands[0], args.Operands[1], p.DType.Size()
	lineStep := p.LeadingA
	if p.Transpose {
		lineStep = 1
	}
	// rectangles multiplies count pairs of lines, each of which starts step after the last.
	rectangles := func(rows, columns span, count, step int) {
		if p.Upper {
			rows, columns = columns, rows
		}
		g := p.Product()
		g.M, g.N = rows.len(), columns.len()
		g.Batch = []blasdriver.Axis{{Count: count, A: step * lineStep, B: step * lineStep, C: step * (p.LeadingC + 1)}}
		operands := []driver.Ptr{0, 0, c + driver.Ptr((rows.start*p.LeadingC+columns.start)*size), 0, 0}
		if p.K > 0 {
			operands[0], operands[1] = a+driver.Ptr(rows.start*lineStep*size), a+driver.Ptr(columns.start*lineStep*size)
		}
		GEMM(g, Args{Operands: operands, Scalars: args.Scalars})
	}
	rectangles(span{0, 1}, span{0, 1}, p.N, 1)
	for side := 1; side < p.N; side *= 2 {
		whole := p.N / (2 * side)
		if whole > 0 {
			rectangles(span{side, 2 * side}, span{0, side}, whole, 2*side)
		}
		if corner := whole * 2 * side; corner+side < p.N {
			rectangles(span{corner + side, p.N}, span{corner, corner + side}, 1, 0)
		}
	}
}
