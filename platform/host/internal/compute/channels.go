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
	const least = 1024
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

// of returns the values for a run, as vector.Norm takes them. It may put them in spare.
func (v perChannel) of(channel int, spare *[vector.Spread]float32) []float32 {
	if v.interleaved {
		return v.values[channel:]
	}
	vector.Fill(spare[:], v.values[channel])
	return spare[:]
}

// normaliser is (x - mean) * factor + offset. Folding the mean into the offset would lose the digits that matter.
type normaliser struct {
	mean, factor, offset perChannel
	streams              bool
	gate                 float32
}

// centredOn returns a normaliser that serves only to find distances.
func centredOn(mean perChannel) *normaliser {
	return &normaliser{mean: mean, factor: mean, offset: mean}
}

// of returns the arithmetic of a run, in s.norm. It uses the first three of s.spreads.
func (n *normaliser) of(channel int, s *scratch) *vector.Norm {
	m := &s.norm
	m.Centre, m.Factor, m.Offset = n.mean.of(channel, &s.spreads[0]), n.factor.of(channel, &s.spreads[1]), n.offset.of(channel, &s.spreads[2])
	m.Uniform, m.Streams, m.Gate = !n.mean.interleaved, n.streams, n.gate
	return m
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

// sum returns for each channel Σg and Σgd, where d is the distance of x from the mean. terms gives x for a piece, and
// dy, of which g is what passes the gate. Without dy, g is d. The order of addition depends only on the shape.
func (c channels) sum(n *normaliser, terms func(span, *scratch) (x, dy []float32)) []moments {
	const mostParts, leastRows = 64, 32
	// Sums along the elements of a period are in float32, but take only so many terms.
	const mostTerms = 128
	size := roundUp(max(elementGrain, leastRows*c.Count, ceilDiv(c.elements(), mostParts)), pieceSize)
	parts := make([][]moments, ceilDiv(c.elements(), size))
	withScratch(len(parts), 1, func(i int, s *scratch) {
		sums, short := make([]moments, c.Count), dense[float32](&s.whole, 2, c.period())
		for stretch := range piece(i, size, c.elements()).pieces(roundUp(mostTerms*c.period(), pieceSize)) {
			clear(short.data)
			for p := range stretch.pieces(pieceSize) {
				x, dy := terms(p, s)
				c.add(sums, short, n, p, x, dy, s)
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
func (c channels) add(sums []moments, short matrix[float32], n *normaliser, p span, x, dy []float32, s *scratch) {
	for run, channel := range c.runs(p) {
		first, second := short.row(0)[:vector.Spread], short.row(1)[:vector.Spread]
		if c.interleaved() {
			first, second = short.row(0)[channel:], short.row(1)[channel:]
		}
		if norm := n.of(channel, s); dy == nil {
			norm.AddMoments(first, second, x[run.start:run.end])
		} else {
			norm.AddGradientMoments(first, second, x[run.start:run.end], dy[run.start:])
		}
		if !c.interleaved() {
			sums[channel].add(vector.Sum(first, 0), vector.Sum(second, 0))
			clear(first)
			clear(second)
		}
	}
}

func (m *moments) add(first, second float64) {
	m.first += first
	m.second += second
}
