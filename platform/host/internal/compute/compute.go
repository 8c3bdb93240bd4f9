// Package compute solves the libraries' problems on the CPU.
//
// Each operation works on pieces that stay in cache: it widens half types as it reads a piece, does all that is fused
// into it, and narrows as it writes. No result depends on the number of processors.
package compute

import (
	"iter"

	"github.com/streamexec/streamexec/executor/driver"
)

// Args holds the operands and scalars of one call, in the order that its problem documents.
type Args struct {
	Operands []driver.Ptr
	Scalars  []float64
	// Packs is the same in all calls of one plan.
	Packs *Packs
}

// frozenIf returns an operand as one that never changes, if that is so.
func (a Args) frozenIf(promised bool, operand int) frozen {
	if !promised {
		return frozen{}
	}
	return frozen{a.Packs, a.Operands[operand]}
}

const (
	// pieceSize is a number of elements of which a few slices fit in the first-level cache.
	pieceSize = 2048
	// elementGrain is the number of elements whose simple arithmetic pays for another goroutine.
	elementGrain = 1 << 16
)

// span is the indices from start up to end.
type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

func (s span) shift(by int) span { return span{s.start + by, s.end + by} }

// within returns the part of s that lies in bounds.
func (s span) within(bounds span) span {
	start := min(max(s.start, bounds.start), bounds.end)
	return span{start, max(min(s.end, bounds.end), start)}
}

// pieces cuts s into spans of at most size.
func (s span) pieces(size int) iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := s.start; start < s.end; start += size {
			if !yield(span{start, min(start+size, s.end)}) {
				return
			}
		}
	}
}

// piece returns the i'th of the pieces of [0, n).
func piece(i, size, n int) span { return span{i * size, min((i+1)*size, n)} }

// ceilDiv rounds up for any a and a positive b.
func ceilDiv(a, b int) int {
	if a > 0 {
		a += b - 1
	}
	return a / b
}

func fill[T any](values []T, value T) {
	for i := range values {
		values[i] = value
	}
}
