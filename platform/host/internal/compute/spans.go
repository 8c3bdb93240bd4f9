package compute

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// Spans summarises the rows of attention's mask.
func Spans(p joined.Spans, args Args) {
	mask, spans := floats(p.DType, args.Operands[0], p.Rows*p.Keys), hostmem.Slice[joined.Span](args.Operands[1], p.Rows)
	parallel.For(p.Rows, ceilDiv(4*pieceSize, p.Keys), func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for row := start; row < end; row++ {
			spans[row] = summarise(mask.view(span{0, p.Keys}.shift(row*p.Keys), &s.spare), p.Prefixes)
		}
	})
}

func summarise(row []float32, prefixes bool) joined.Span {
	infinity, top := float32(math.Inf(1)), slices.Max(row)
	switch {
	case !(top < infinity):
		return joined.Span{Uneven: 1}
	case top == -infinity:
		return joined.Span{Before: int32(len(row))}
	}
	first, end := 0, len(row)
	for row[first] == -infinity || !prefixes && top-row[first] >= joined.HiddenBelow {
		first++
	}
	for top-row[end-1] >= joined.HiddenBelow {
		end--
	}
	s := joined.Span{Before: int32(first), After: int32(len(row) - end)}
	if top != 0 {
		s.Constant = top
	}
	if max(top, -top) >= joined.Absorbing || slices.ContainsFunc(row[first:end], func(x float32) bool { return x != top }) {
		s.Uneven = 1
	}
	return s
}
