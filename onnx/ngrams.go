package onnx

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// tfIdf counts n-grams of integers, by comparing each run of the input with the whole pool.
func tfIdf(c *call) *value {
	x := c.cast(c.inputs[0], executor.I64)
	pool, starts, places := c.ints("pool_int64s"), c.ints("ngram_counts"), c.ints("ngram_indexes")
	shortest, longest, skips := c.int("min_gram_length", 0), c.int("max_gram_length", 0), c.int("max_skip_count", 0)
	if rank := x.shape.Rank(); rank < 1 || rank > 2 || len(places) == 0 || slices.Min(places) < 0 || shortest < 1 || skips < 0 {
		return c.invalid("%v must have 1 or 2 axes, with n-grams of 1 or more items to count and ngram_indexes for them", x.shape)
	}
	outer := x.shape.Dims[:x.shape.Rank()-1]
	x = c.matrix(x, len(outer))
	var counts []*value
	for i, start := range starts {
		n, end := i+1, append(starts, len(pool))[i+1]
		if start < 0 || end < start || end > len(pool) || (end-start)%n != 0 {
			return c.invalid("ngram_counts %v does not divide a pool of %d items into n-grams", starts, len(pool))
		}
		grams := c.indices(pool[start:end], (end-start)/n, n)
		if n < shortest || n > longest {
			counts = append(counts, c.full(executor.F32, 0, product(outer), (end-start)/n))
		} else {
			counts = append(counts, c.countGrams(x, grams, skips))
		}
	}
	if counts == nil {
		return c.invalid("it has no ngram_counts")
	}
	y := c.add(ir.Concat{Axis: 1}, counts...)
	mode := choice(c, "mode", "", map[string]struct{ once, weighted bool }{"TF": {}, "IDF": {true, true}, "TFIDF": {false, true}})
	if mode.once {
		y = c.with(expr.Min, y, 1)
	}
	if weights, ok := c.attribute("weights", ofFloats); ok && mode.weighted {
		y = c.apply(expr.Mul, y, literal(c, weights.Floats, len(weights.Floats)))
	}
	zeros := c.full(executor.F32, 0, product(outer), slices.Max(places)+1)
	y = c.add(ir.Scatter{Addressing: ir.Addressing{Axis: 1, Span: 1}, Op: expr.ReduceSum}, zeros, c.indices(places, len(places)), y)
	return c.reshape(y, append(slices.Clone(outer), slices.Max(places)+1)...)
}

// countGrams returns how often each row of x holds each row of grams, with equal gaps of up to skips between the items.
func (c *call) countGrams(x, grams *value, skips int) *value {
	if c.err != nil {
		return x
	}
	rows, length, n := x.shape.Dims[0], x.shape.Dims[1], grams.shape.Dims[1]
	total := c.full(executor.F32, 0, rows, grams.shape.Dims[0])
	if n == 1 {
		skips = 0
	}
	for step := 1; step-1 <= skips && (n-1)*step < length && c.err == nil; step++ {
		runs := length - (n-1)*step
		var same *value
		for i := range n {
			items := c.reshape(c.slice(x, 1, i*step, i*step+runs), rows, runs, 1)
			same = c.merge(expr.And, same, c.apply(expr.Equal, items, c.pick(grams, 1, i)))
		}
		total = c.apply(expr.Add, total, c.add(ir.Reduce{Op: expr.ReduceSum, Axes: []int{1}}, c.cast(same, executor.F32)))
	}
	return total
}
