package compute

import (
	"math/cmplx"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

type (
	complexNumber interface{ complex64 | complex128 }
	number        interface{ float | complexNumber }
)

// factor returns the i'th of a call's complex scalars.
func (a Args) factor(i int) complex128 { return complex(a.Scalars[2*i], a.Scalars[2*i+1]) }

// times is a product in which a factor of 0 hides NaN, and a real one does not turn an infinite part into NaN.
func times(factor, x complex128) complex128 {
	switch {
	case factor == 0:
		return 0
	case imag(factor) == 0:
		return complex(real(factor)*real(x), real(factor)*imag(x))
	}
	return factor * x
}

// complexFactor is A, whose lines are its rows, or B, whose lines are its columns.
type complexFactor[T complexNumber] struct {
	data              []T
	leading           int
	across, conjugate bool // across says that a line's terms are leading apart
}

// pack copies some terms of some lines into dst, a line to a row.
func (f complexFactor[T]) pack(dst []complex128, start int, lines, terms span) []complex128 {
	lineStep, termStep := f.leading, 1
	if f.across {
		lineStep, termStep = 1, f.leading
	}
	dst = dst[:0]
	for line := lines.start; line < lines.end; line++ {
		for term := terms.start; term < terms.end; term++ {
			v := complex128(f.data[start+line*lineStep+term*termStep])
			if f.conjugate {
				v = cmplx.Conj(v)
			}
			dst = append(dst, v)
		}
	}
	return dst
}

func complexGEMM[T complexNumber](p blasdriver.GEMM, args Args) {
	const side, depth = 32, 256
	spanA, spanB, spanC := p.Spans()
	a := complexFactor[T]{hostmem.Slice[T](args.Operands[0], spanA), p.LeadingA, p.TransposeA, p.ConjugateA}
	b := complexFactor[T]{hostmem.Slice[T](args.Operands[1], spanB), p.LeadingB, !p.TransposeB, p.ConjugateB}
	c, bias, residual := hostmem.Slice[T](args.Operands[2], spanC), hostmem.Slice[T](args.Operands[3], p.N), hostmem.Slice[T](args.Operands[4], spanC)
	down, across := ceilDiv(p.M, side), ceilDiv(p.N, side)
	parallel.For(p.Products()*down*across, ceilDiv(productGrain, side*side*(p.K+8)), func(start, end int) {
		var left, right []complex128
		sums := make([]complex128, side*side)
		for tile := start; tile < end; tile++ {
			startA, startB, startC := p.Offsets(tile / across / down)
			rows, columns := piece(tile/across%down, side, p.M), piece(tile%across, side, p.N)
			clear(sums)
			for terms := range (span{0, p.K}).pieces(depth) {
				left, right = a.pack(left, startA, rows, terms), b.pack(right, startB, columns, terms)
				for i := range rows.len() * columns.len() {
					sums[i] += gonum.Implementation{}.Zdotu(terms.len(), left[i/columns.len()*terms.len():], 1, right[i%columns.len()*terms.len():], 1)
				}
			}
			for i, sum := range sums[:rows.len()*columns.len()] {
				column := columns.start + i%columns.len()
				at := startC + (rows.start+i/columns.len())*p.LeadingC + column
				sum = times(args.factor(0), sum) + times(args.factor(1), complex128(c[at]))
				if p.Bias {
					sum += complex128(bias[column])
				}
				if p.Residual {
					sum += complex128(residual[at])
				}
				c[at] = T(sum)
			}
		}
	})
}
