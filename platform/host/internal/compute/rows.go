package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// rowSet views a tensor as rows of count elements. A row is runs of adjacent elements, and inner rows interleave theirs.
type rowSet struct{ rows, count, inner, run int }

// rowsAlong views the middle axis as rows.
func rowsAlong(c dnndriver.Channels) rowSet {
	if c.Inner == 1 {
		return rowSet{c.Outer, c.Count, 1, c.Count}
	}
	return rowSet{c.Outer * c.Inner, c.Count, c.Inner, 1}
}

func (r rowSet) array(t executor.DType, p driver.Ptr) *array[float32] {
	return optional(t, p, r.rows*r.count)
}

// optional returns nil for an operand that is absent.
func optional(t executor.DType, p driver.Ptr, n int) *array[float32] {
	if p == 0 {
		return nil
	}
	return floats(t, p, n)
}

func (r rowSet) start(row int) int { return row/r.inner*r.count*r.inner + row%r.inner*r.run }

// read copies a row into b.
func (r rowSet) read(a *array[float32], row int, b *buffer) []float32 {
	values := room[float32](b, r.count)
	for i, start := 0, r.start(row); i < r.count; i += r.run {
		a.load(values[i:i+r.run], start+i*r.inner)
	}
	return values
}

// view is read for a caller that changes nothing, and so may need no copy.
func (r rowSet) view(a *array[float32], row int, b *buffer) []float32 {
	if r.run < r.count {
		return r.read(a, row, b)
	}
	return a.view(span{0, r.count}.shift(r.start(row)), b)
}

// target returns room in which to compute a row that is then written.
func (r rowSet) target(a *array[float32], row int, b *buffer) []float32 {
	if r.run < r.count {
		return room[float32](b, r.count)
	}
	return a.target(span{0, r.count}.shift(r.start(row)), b)
}

func (r rowSet) write(a *array[float32], row int, values []float32) {
	for i, start := 0, r.start(row); i < r.count; i += r.run {
		a.store(start+i*r.inner, values[i:i+r.run])
	}
}

// each visits the rows concurrently.
func (r rowSet) each(visit func(row int, s *scratch)) {
	const cost = 4 // of an element, beside simple arithmetic
	withScratch(r.rows, ceilDiv(elementGrain, r.count*cost), visit)
}

// withScratch visits the numbers up to n concurrently.
func withScratch(n, grain int, visit func(i int, s *scratch)) {
	parallel.For(n, grain, func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for i := start; i < end; i++ {
			visit(i, s)
		}
	})
}

// integers returns a reader of an I32 or I64 operand.
func integers(t executor.DType, p driver.Ptr, n int) func(i int) int {
	if t == executor.I32 {
		values := hostmem.Slice[int32](p, n)
		return func(i int) int { return int(values[i]) }
	}
	values := hostmem.Slice[int64](p, n)
	return func(i int) int { return int(values[i]) }
}

// SoftmaxGrad is the backward pass of Softmax.
func SoftmaxGrad(p dnndriver.SoftmaxGrad, args Args) {
	r := rowsAlong(p.Channels)
	dy, y, dx := r.array(p.DType, args.Operands[0]), r.array(p.DType, args.Operands[1]), r.array(p.DType, args.Operands[2])
	r.each(func(row int, s *scratch) {
		g, values := r.read(dy, row, &s.x), r.view(y, row, &s.y)
		if p.Log {
			shares := room[float32](&s.y, len(g))
			vector.Exp.Apply(shares, values)
			vector.Rescale(shares, shares, 0, float32(vector.Sum(g, 0)))
			vector.Sub.Apply(g, g, shares)
		} else {
			vector.Rescale(g, g, float32(vector.Dot(g, values)), 1)
			vector.Mul.Apply(g, g, values)
		}
		r.write(dx, row, g)
	})
}
