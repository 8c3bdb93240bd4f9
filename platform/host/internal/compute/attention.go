package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// heads is one of attention's operands that hold a vector for each batch, head and position.
type heads struct {
	*array[float32]
	dnndriver.HeadView
	size int
}

func (h heads) start(batch, head int) int { return h.Offset + batch*h.Batch + head*h.Head }

// from views a head's vectors from some position on.
func (h heads) from(batch, head, first int) view[float32] {
	return h.strided(h.start(batch, head)+first*h.Position, h.Position)
}

func (h heads) write(batch, head, first int, m matrix[float32]) {
	for i := range m.rows {
		h.store(h.start(batch, head)+(first+i)*h.Position, m.row(i))
	}
}

// tileQueries is the number of queries that share the cost of packing keys and values.
const tileQueries = 96

// attender takes tileQueries queries at a time, and holds the scores of only those.
type attender struct {
	joined.Attention
	q, k, v, y, dy, dq, dk, dv heads
	mask                       *array[float32]
	logSumExp                  []float32
	spans                      []joined.Span
	// pages is the table, with a row for each sequence.
	pages []int32
}

func newAttender(p joined.Attention, args Args) *attender {
	const mask, y, logSumExp, pages, dy, dq = 3, 4, 5, 8, 6, 7
	spans := 7
	if p.Backward {
		spans = 10
	}
	const q, k, v, out = 0, 1, 2, 3
	views, reaches := [...]dnndriver.HeadView{p.Q, p.K, p.V, p.Y}, p.Reaches()
	open := func(first, which, size int) heads {
		return heads{floats(p.DType, args.Operands[first+views[which].Operand], reaches[which]), views[which], size}
	}
	a := &attender{
		Attention: p, q: open(0, q, p.KeySize), k: open(0, k, p.KeySize), v: open(0, v, p.ValueSize), y: open(y, out, p.ValueSize),
		mask: floats(p.Mask, args.Operands[mask], p.MaskLen()),
	}
	if p.Statistics {
		a.logSumExp = hostmem.Slice[float32](args.Operands[logSumExp], p.Batch*p.Heads*p.Queries)
	}
	if p.Pages > 0 {
		a.pages = hostmem.Slice[int32](args.Operands[pages], p.Batch*p.Keys/p.PageSize)
	}
	if p.Spans {
		a.spans = hostmem.Slice[joined.Span](args.Operands[spans], p.MaskLen()/p.MaskDims[3])
	}
	if p.Backward {
		a.dy, a.dq, a.dk, a.dv = open(dy, out, p.ValueSize), open(dq, q, p.KeySize), open(dq, k, p.KeySize), open(dq, v, p.ValueSize)
	}
	return a
}

// Attention computes scaled dot-product attention, or its gradients.
func Attention(p joined.Attention, args Args) {
	switch a := newAttender(p, args); {
	case p.Backward:
		a.each(p.Batch*p.KeyHeads, p.Queries*a.group(), a.backward)
	case p.Lengths != 0:
		raggedAttention(a, args)
	default:
		a.each(p.Batch*a.jobsPerSequence(), min(p.Queries, tileQueries), a.forward)
	}
}

// raggedAttention gives each sequence an attender that has only its keys.
func raggedAttention(all *attender, args Args) {
	const lengths = 6
	p, longest := all.Attention, 1
	sequences, length := make([]attender, p.Batch), integers(p.Lengths, args.Operands[lengths], p.Batch)
	for batch := range sequences {
		a := &sequences[batch]
		*a = *all
		a.Keys = min(max(length(batch), 0), p.Keys)
		a.Diagonal += a.Keys - p.Queries
		longest = max(longest, a.Keys)
	}
	all.Keys = longest
	jobs := all.jobsPerSequence()
	all.each(p.Batch*jobs, min(p.Queries, tileQueries), func(job int, long, short *scratch) {
		sequences[job/jobs].forward(job, long, short)
	})
}

func (a *attender) jobsPerSequence() int { return a.Heads * ceilDiv(a.Queries, tileQueries) }

func (a *attender) group() int { return a.Heads / a.KeyHeads }

// each runs jobs that each take a number of queries. Their first scratch is for keys, and their second for queries.
func (a *attender) each(jobs, queries int, run func(job int, long, short *scratch)) {
	parallel.For(jobs, ceilDiv(productGrain, queries*a.Keys*(a.KeySize+a.ValueSize)), func(start, end int) {
		long, short := borrowScratch(), borrowScratch()
		defer long.release()
		defer short.release()
		for job := start; job < end; job++ {
			run(job, long, short)
		}
	})
}

// maskRow returns which of the mask's rows a query has.
func (a *attender) maskRow(batch, head, query int) int {
	d := a.MaskDims
	return (batch%d[0]*d[1]+head%d[1])*d[2] + query%d[2]
}

// shown returns the keys of a row's span.
func (a *attender) shown(s joined.Span) span {
	return span{int(s.Before), a.MaskDims[3] - int(s.After)}
}

// seen returns the keys that any of some queries may see. It is never empty.
func (a *attender) seen(batch, head int, queries span) span {
	keys := span{0, a.Keys}
	if a.Spans {
		keys = span{a.Keys, 0}
		for query := queries.start; query < queries.end; query++ {
			if row := a.shown(a.spans[a.maskRow(batch, head, query)]); row.len() > 0 {
				keys = span{min(keys.start, row.start), max(keys.end, row.end)}
			}
		}
	}
	if a.Causal {
		keys.end = min(keys.end, queries.end+a.Diagonal)
	}
	end := min(max(keys.end, 1), a.Keys)
	return span{min(keys.start, end-1), end}
}

// multiply returns, in b, the product of m×k by k×n.
func multiply(m, n, k int, left, right view[float32], b *buffer, s *scratch) matrix[float32] {
	sums := roomForSums[float32](b, m, n)
	product[float32]{m: m, n: n, k: k, a: left, b: right}.into(sums, false, s)
	return sums
}

// cached views some keys or values of a query's head. Those in pages are copied to b.
func (a *attender) cached(h heads, batch, head int, keys span, b *buffer) view[float32] {
	if head /= a.group(); a.Pages == 0 {
		return h.from(batch, head, keys.start)
	}
	table, m := a.pages[batch*len(a.pages)/a.Batch:], dense[float32](b, keys.len(), h.size)
	for key := keys.start; key < keys.end; key++ {
		page := min(max(int(table[key/a.PageSize]), 0), a.Pages-1)
		h.load(m.row(key-keys.start), h.start(page, head)+key%a.PageSize*h.Position)
	}
	return m.view()
}

// dotProducts returns those of some queries with some keys, in s.y.
func (a *attender) dotProducts(batch, head int, queries, keys span, long, s *scratch) matrix[float32] {
	q, k := a.q.from(batch, head, queries.start), a.cached(a.k, batch, head, keys, &long.x)
	return multiply(queries.len(), keys.len(), a.KeySize, q, k.transposed(), &s.y, s)
}

// score scales and masks the dot products of the queries from first on with some keys.
func (a *attender) score(m matrix[float32], batch, head, first int, keys span, b *buffer) {
	together, scale := m.rows, float32(a.Scale)
	for i := 0; i < m.rows && a.Cap != 0; i++ {
		vector.Rescale(m.row(i), m.row(i), 0, float32(a.Scale/a.Cap))
		vector.Tanh.Apply(m.row(i), m.row(i))
		scale = float32(a.Cap)
	}
	if a.Mask != 0 && (a.MaskDims[2] > 1 || a.MaskDims[3] == 1) {
		together = 1
	}
	for i := 0; i < m.rows; i += together {
		ending := vector.Ending[float32]{Scale: scale, Low: float32(math.Inf(-1)), High: float32(math.Inf(1))}
		if a.Mask != 0 {
			row := a.maskRow(batch, head, first+i)
			if a.MaskDims[3] == 1 {
				ending.RowBias = a.mask.view(span{row, row + 1}, b)
			} else {
				ending.ColumnBias = a.mask.view(keys.shift(row*a.MaskDims[3]), b)
			}
		}
		ending.Apply(m.data[i*m.stride:], m.stride, m.data[i*m.stride:], m.stride, together, m.columns)
	}
	for i := 0; i < m.rows && a.Causal; i++ {
		vector.Fill(m.row(i)[min(max(first+i+a.Diagonal+1-keys.start, 0), m.columns):], float32(math.Inf(-1)))
	}
}

// exponentiate replaces scores by exp(score - origin). An origin of -∞, that of a row that is all hidden, counts as 0.
func exponentiate(scores []float32, origin float32) {
	if math.IsInf(float64(origin), -1) {
		origin = 0
	}
	vector.Rescale(scores, scores, origin, 1)
	vector.Exp.Apply(scores, scores)
}

// forward divides by the sum of the weights last, when the rows are shorter.
func (a *attender) forward(job int, long, s *scratch) {
	tiles := ceilDiv(a.Queries, tileQueries)
	batch, head, queries := job/tiles/a.Heads, job/tiles%a.Heads, piece(job%tiles, evenly(a.Queries, tileQueries, vector.TileRows), a.Queries)
	if a.Keys == 0 {
		zeros := roomForSums[float32](&s.x, queries.len(), a.ValueSize)
		clear(zeros.data)
		a.y.write(batch, head, queries.start, zeros)
		if a.Statistics {
			clear(a.logSumExp[job/tiles*a.Queries:][queries.start:queries.end])
		}
		return
	}
	keys := a.seen(batch, head, queries)
	weights, statistics := a.dotProducts(batch, head, queries, keys, long, s), dense[float32](&s.extra, 2, queries.len())
	tops, sums := statistics.row(0), statistics.row(1)
	for rows := range (span{0, weights.rows}).pieces(ceilDiv(2*pieceSize, weights.columns)) {
		m := matrix[float32]{weights.data[rows.start*weights.stride:], rows.len(), weights.columns, weights.stride}
		a.score(m, batch, head, queries.start+rows.start, keys, &s.spare)
		vector.Exponentiate(m.data, m.data, m.stride, m.columns, tops[rows.start:rows.end], sums[rows.start:])
	}
	y := multiply(weights.rows, a.ValueSize, weights.columns, weights.view(), a.cached(a.v, batch, head, keys, &long.x), &s.x, s)
	for i, sum := range sums {
		if sum == 0 {
			tops[i], sum = 0, 1
		}
		at := span{0, a.ValueSize}.shift(a.y.start(batch, head) + (queries.start+i)*a.y.Position)
		row := a.y.target(at, &s.spare)
		vector.Rescale(row, y.row(i), 0, 1/sum)
		a.y.store(at.start, row)
		if a.Statistics {
			a.logSumExp[job/tiles*a.Queries+queries.start+i] = tops[i] + float32(math.Log(float64(sum)))
		}
	}
}

// backward takes all that uses one head of keys, so that no sum depends on the number of processors.
func (a *attender) backward(job int, long, short *scratch) {
	batch, keyHead := job/a.KeyHeads, job%a.KeyHeads
	dk, dv := roomForSums[float32](&long.y, a.Keys, a.KeySize), roomForSums[float32](&long.extra, a.Keys, a.ValueSize)
	clear(dk.data)
	clear(dv.data)
	for head := keyHead * a.group(); head < (keyHead+1)*a.group(); head++ {
		for queries := range (span{0, a.Queries}).pieces(tileQueries) {
			q, y, dy := a.q.from(batch, head, queries.start), a.y.from(batch, head, queries.start), a.dy.from(batch, head, queries.start)
			seen := a.seen(batch, head, queries)
			weights := a.dotProducts(batch, head, queries, seen, long, short)
			a.score(weights, batch, head, queries.start, seen, &short.spare)
			rows, keys := weights.rows, weights.columns
			k, v := a.k.from(batch, keyHead, seen.start), a.v.from(batch, keyHead, seen.start)
			from := func(m matrix[float32]) matrix[float32] {
				return matrix[float32]{m.data[seen.start*m.stride:], keys, m.columns, m.stride}
			}
			ds := multiply(rows, keys, a.ValueSize, dy, v.transposed(), &short.extra, short)
			block := func(v view[float32], b *buffer) matrix[float32] {
				return v.block(span{0, rows}, span{0, a.ValueSize}, b, &short.aTables)
			}
			a.derive(weights, ds, block(y, &short.x), block(dy, &short.w), a.logSumExp[(batch*a.Heads+head)*a.Queries+queries.start:])

			product[float32]{m: keys, n: a.ValueSize, k: rows, a: weights.view().transposed(), b: dy}.into(from(dv), true, short)
			product[float32]{m: keys, n: a.KeySize, k: rows, a: ds.view().transposed(), b: q}.into(from(dk), true, short)
			a.dq.write(batch, head, queries.start, multiply(rows, a.KeySize, keys, ds.view(), k, &short.x, short))
		}
	}
	a.dk.write(batch, keyHead, 0, dk)
	a.dv.write(batch, keyHead, 0, dv)
}

// derive turns scores into weights, and the weights' gradients into those of the dot products.
func (a *attender) derive(scores, gradients, y, dy matrix[float32], logSumExp []float32) {
	for i := range scores.rows {
		weights, row := scores.row(i), gradients.row(i)
		exponentiate(weights, logSumExp[i])
		vector.Rescale(row, row, float32(vector.Dot(y.row(i), dy.row(i))), float32(a.Scale))
		vector.Mul.Apply(row, row, weights)
	}
}
