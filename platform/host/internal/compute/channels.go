package compute

import (
	"iter"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// channels walks a tensor in memory order, whatever its layout.
type channels dnndriver.Channels

func (c channels) elements() int { return c.Outer * c.Count * c.Inner }

// interleaved reports whether neighbouring elements belong to consecutive channels, rather than to the same one.
func (c channels) interleaved() bool { return c.Inner == 1 }

// period is the number of interleaved elements in a run. If the channels are few it repeats them, to fill vectors.
func (c channels) period() int {
	const least = 512
	return c.Count * ceilDiv(least, c.Count)
}

// runs cuts a piece into runs of one channel, or if interleaved of consecutive channels. It yields each run's place in
// the piece, and its channel or its place in the period.
func (c channels) runs(p span) iter.Seq2[span, int] {
	return func(yield func(span, int) bool) {
		channel, length, done := p.start/c.Inner%c.Count, c.Inner, p.start%c.Inner
		if c.interleaved() {
			length = c.period()
			channel, done = p.start%length, p.start%length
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

// perChannel holds a value for each channel, or if they are interleaved, for each element of a period.
type perChannel struct {
	values      []float32
	interleaved bool
}

func (c channels) perChannel(value func(channel int) float32) perChannel {
	values := make([]float32, c.Count)
	for i := range values {
		values[i] = value(i)
	}
	if c.interleaved() {
		values = slices.Repeat(values, c.period()/c.Count)
	}
	return perChannel{values, c.interleaved()}
}

// of returns the value for each element of a run, in b if it must.
func (v perChannel) of(run span, channel int, b *buffer) []float32 {
	if v.interleaved {
		return v.values[channel:][:run.len()]
	}
	values := room[float32](b, run.len())
	vector.Fill(values, v.values[channel])
	return values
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

// sum returns for each channel Σg and Σgd, where terms gives those for a piece. Without d, the second sum is 0.
// The order of addition depends only on the shape.
func (c channels) sum(terms func(span, *scratch) (g, d []float32)) []moments {
	const mostParts, leastRows = 256, 32
	// Sums along the elements of a period are in float32, but take only so many terms.
	const mostTerms = 64
	size := roundUp(max(elementGrain, leastRows*c.Count, ceilDiv(c.elements(), mostParts)), pieceSize)
	parts := make([][]moments, ceilDiv(c.elements(), size))
	withScratch(len(parts), 1, func(i int, s *scratch) {
		sums, short := make([]moments, c.Count), dense[float32](&s.whole, 2, c.period())
		for stretch := range piece(i, size, c.elements()).pieces(roundUp(mostTerms*c.period(), pieceSize)) {
			clear(short.data)
			for p := range stretch.pieces(pieceSize) {
				g, d := terms(p, s)
				c.add(sums, short, p, g, d)
			}
			for j := 0; j < short.columns && c.interleaved(); j += c.Count {
				first, second := short.row(0)[j:], short.row(1)[j:]
				for channel := range sums {
					sums[channel].add(float64(first[channel]), float64(second[channel]))
				}
			}
		}
		parts[i] = sums
	})
	total := parts[0]
	for _, part := range parts[1:] {
		for i, m := range part {
			total[i].add(m.first, m.second)
		}
	}
	return total
}

// add adds the terms of a piece to sums, or if they are interleaved to the two rows of short.
func (c channels) add(sums []moments, short matrix[float32], p span, g, d []float32) {
	for run, channel := range c.runs(p) {
		g := g[run.start:run.end]
		if !c.interleaved() {
			if sums[channel].first += vector.Sum(g, 0); d != nil {
				sums[channel].second += vector.Dot(g, d[run.start:])
			}
			continue
		}
		first, second := short.row(0)[channel:][:len(g)], short.row(1)[channel:][:len(g)]
		if vector.Add.Apply(first, first, g); d != nil {
			vector.MulAdd(second, g, d[run.start:], second)
		}
	}
}

func (m *moments) add(first, second float64) {
	m.first += first
	m.second += second
}
