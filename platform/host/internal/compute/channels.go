package compute

import (
	"iter"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// channels walks a tensor in memory order, whatever its layout.
type channels dnndriver.Channels

func (c channels) elements() int { return c.Outer * c.Count * c.Inner }

// interleaved reports whether neighbouring elements belong to consecutive channels, rather than to the same one.
func (c channels) interleaved() bool { return c.Inner == 1 }

// runs cuts a piece into runs of one channel, or if interleaved of consecutive channels.
// It yields each run's place in the piece and its first channel.
func (c channels) runs(p span) iter.Seq2[span, int] {
	return func(yield func(span, int) bool) {
		channel, length, done := p.start/c.Inner%c.Count, c.Inner, p.start%c.Inner
		if c.interleaved() {
			length, done = c.Count, channel
		}
		for start := 0; start < p.len(); start, done = start+length-done, 0 {
			if !yield(span{start, min(start+length-done, p.len())}, channel) {
				return
			}
			if channel++; c.interleaved() || channel == c.Count {
				channel = 0
			}
		}
	}
}

// each visits the tensor a piece at a time, concurrently.
func (c channels) each(visit func(span, *scratch)) {
	parallel.For(c.elements(), elementGrain, func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for p := range (span{start, end}).pieces(pieceSize) {
			visit(p, s)
		}
	})
}

// moments are two sums over a channel.
type moments struct{ first, second float64 }

// sum is each for a visit that adds to every channel's moments. The order of addition depends only on the shape.
func (c channels) sum(visit func(span, *scratch, []moments)) []moments {
	const mostParts, leastRows = 256, 32
	size := max(elementGrain, leastRows*c.Count, ceilDiv(c.elements(), mostParts))
	parts := make([][]moments, ceilDiv(c.elements(), size))
	parallel.For(len(parts), 1, func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for i := start; i < end; i++ {
			parts[i] = make([]moments, c.Count)
			for p := range piece(i, size, c.elements()).pieces(pieceSize) {
				visit(p, s, parts[i])
			}
		}
	})
	total := parts[0]
	for _, part := range parts[1:] {
		for i, m := range part {
			total[i].add(m.first, m.second)
		}
	}
	return total
}

func (m *moments) add(first, second float64) {
	m.first += first
	m.second += second
}
