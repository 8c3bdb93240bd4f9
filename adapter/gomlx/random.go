package gomlx

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// generator makes blocks of words, each block on its own.
type generator struct {
	// words counts the U32 of a block, or is 0 for one U64.
	words int
	// draw returns a column for each word, with a row for each block, and the next state.
	draw func(g lowering, state graph.Value, blocks int) (words []graph.Value, next graph.Value)
}

var generators = map[compute.RNGAlgorithm]generator{
	compute.RNGDefault:    {4, lowering.philox},
	compute.RNGPhilox:     {4, lowering.philox},
	compute.RNGThreeFry:   {2, lowering.threeFry},
	compute.RNGChaCha8:    {16, lowering.chaCha8},
	compute.RNGSplitMix64: {0, lowering.splitMix},
	compute.RNGPCG:        {0, lowering.pcg},
}

// RNGBitGenerator gives the bits that GoMLX's Go back end does. An element takes one word, or a U64 two that are U32.
func (f *function) RNGBitGenerator(state compute.Value, shape shapes.Shape, algorithm compute.RNGAlgorithm,
) (next, values compute.Value, err error) {
	shape = shape.Clone()
	next, values, _, err = f.build3(compute.OpTypeRNGBitGenerator, func(tr *translation) (_, _, _ graph.Value) {
		stateShape := must(f.builder.backend.Capabilities().RNGStateShape(algorithm))
		stateShape, drawn, err := shapeinference.RNGBitGenerator(stateShape, tr.shape(state), tr.resolve(shape))
		check(invalid(err))
		tr.yields(stateShape, drawn)
		g, out, gen := tr.g, must(toShape(drawn)), generators[algorithm]
		joins, perBlock := out.DType == executor.U64 && gen.words > 0, max(gen.words, 1)
		if joins {
			perBlock /= 2
		}
		blocks := (out.Len() + perBlock - 1) / perBlock
		words, next := gen.draw(g, tr.node(state), blocks)
		if joins {
			words = each(span(0, perBlock), func(i int) graph.Value { return g.join(words[2*i], words[2*i+1]) })
		}
		all := g.Concat(1, each(words, func(w graph.Value) graph.Value { return g.cast(w, out.DType) })...)
		return next, g.reshape(g.columns(g.Reshape(all, blocks*perBlock), 0, out.Len()), out.Dims), absent
	})
	return next, values, err
}

// split and join convert between a U64 and its two halves, which are U32.
func (g lowering) split(x graph.Value) (low, high graph.Value) {
	return g.Cast(x, executor.U32), g.Cast(g.above(x, 32), executor.U32)
}

func (g lowering) join(low, high graph.Value) graph.Value {
	return g.Or(g.Cast(low, executor.U64), g.times(g.Cast(high, executor.U64), math.MaxUint32+1))
}

func (g lowering) rotateLeft(x graph.Value, n int) graph.Value {
	return g.Or(g.times(x, math.Ldexp(1, n)), g.above(x, 32-n))
}

// counters numbers some blocks from a state's last element on, and returns the state that follows them.
func (g lowering) counters(state graph.Value, blocks int) (counters, next graph.Value) {
	last := g.dims(state)[0] - 1
	start := g.columns(state, last, last+1)
	return g.Add(start, g.Iota(executor.U64.Shape(blocks, 1), 0)), g.Concat(0, g.columns(state, 0, last), g.Add(start, g.word(state, uint64(blocks))))
}

// wideSum adds numbers of 128 bits, each as its low and its high half.
func (g lowering) wideSum(aLow, aHigh, bLow, bHigh graph.Value) (low, high graph.Value) {
	low = g.Add(aLow, bLow)
	return low, g.Add(g.Add(aHigh, bHigh), g.Cast(g.Less(low, aLow), executor.U64))
}

// philox is Philox-4x32-10, of Salmon and others. The state is a key and the two halves of a counter.
func (g lowering) philox(state graph.Value, blocks int) ([]graph.Value, graph.Value) {
	advance := func(n graph.Value) (low, high graph.Value) {
		return g.wideSum(g.columns(state, 1, 2), g.columns(state, 2, 3), n, g.number(n, 0))
	}
	key := g.columns(state, 0, 1)
	low, high := advance(g.Iota(executor.U64.Shape(blocks, 1), 0))
	k0, k1 := g.split(key)
	c0, c1 := g.split(low)
	c2, c3 := g.split(high)
	for range 10 {
		low0, high0 := g.split(g.times(g.Cast(c0, executor.U64), 0xD2511F53))
		low2, high2 := g.split(g.times(g.Cast(c2, executor.U64), 0xCD9E8D57))
		c0, c1, c2, c3 = g.Xor(g.Xor(high2, c1), k0), low2, g.Xor(g.Xor(high0, c3), k1), low0
		k0, k1 = g.plus(k0, 0x9E3779B9), g.plus(k1, 0xBB67AE85)
	}
	low, high = advance(g.word(state, uint64(blocks)))
	return []graph.Value{c0, c1, c2, c3}, g.Concat(0, key, low, high)
}

// threeFry is their Threefry-2x32-20. The state is a key and a counter.
func (g lowering) threeFry(state graph.Value, blocks int) ([]graph.Value, graph.Value) {
	counters, next := g.counters(state, blocks)
	k0, k1 := g.split(g.columns(state, 0, 1))
	keys := []graph.Value{k0, k1, g.Xor(g.Xor(k0, k1), g.word(k0, 0x1BD11BDA))}
	a, b := g.split(counters)
	a, b = g.Add(a, k0), g.Add(b, k1)
	for injection := 1; injection <= 5; injection++ {
		for _, turn := range [2][4]int{{17, 29, 16, 24}, {13, 15, 26, 6}}[injection%2] {
			a = g.Add(a, b)
			b = g.Xor(g.rotateLeft(b, turn), a)
		}
		a, b = g.Add(a, keys[injection%3]), g.plus(g.Add(b, keys[(injection+1)%3]), float64(injection))
	}
	return []graph.Value{a, b}, next
}

// chaCha8 is Bernstein's cipher with eight rounds and a nonce of 0. The state is four words of key, and a counter.
func (g lowering) chaCha8(state graph.Value, blocks int) ([]graph.Value, graph.Value) {
	counters, next := g.counters(state, blocks)
	var start []graph.Value
	for _, word := range slices.Concat(
		[]graph.Value{g.word(state, 0x3320646e61707865), g.word(state, 0x6b20657479622d32)}, // "expand 32-byte k"
		each(span(0, 4), func(i int) graph.Value { return g.columns(state, i, i+1) }),
		[]graph.Value{counters, g.number(state, 0)},
	) {
		low, high := g.split(word)
		start = append(start, low, high)
	}
	x := slices.Clone(start)
	mix := func(sum, addend, turned, turn int) {
		x[sum] = g.Add(x[sum], x[addend])
		x[turned] = g.rotateLeft(g.Xor(x[turned], x[sum]), turn)
	}
	for round := range 8 {
		// Even rounds take the columns of a square of words, and odd ones its diagonals.
		for a, slant := 0, round%2; a < 4; a++ {
			b, c, d := 4+(a+slant)%4, 8+(a+2*slant)%4, 12+(a+3*slant)%4
			mix(a, b, d, 16)
			mix(c, d, b, 12)
			mix(a, b, d, 8)
			mix(c, d, b, 7)
		}
	}
	return each(span(0, len(x)), func(i int) graph.Value { return g.Add(x[i], start[i]) }), next
}

// splitMix is SplitMix64, of Steele, Lea and Flood. The state is a key and a counter.
func (g lowering) splitMix(state graph.Value, blocks int) ([]graph.Value, graph.Value) {
	counters, next := g.counters(state, blocks)
	z := g.Add(g.columns(state, 0, 1), g.Mul(g.plus(counters, 1), g.word(state, 0x9e3779b97f4a7c15)))
	z = g.Mul(g.stir(z, 30), g.word(z, 0xbf58476d1ce4e5b9))
	z = g.Mul(g.stir(z, 27), g.word(z, 0x94d049bb133111eb))
	return []graph.Value{g.stir(z, 31)}, next
}

func (g lowering) stir(x graph.Value, n int) graph.Value { return g.Xor(x, g.above(x, n)) }

// pcg is PCG-DXSM, as in math/rand/v2. The state is the high and the low half of a number, and each step multiplies it and
// adds to it. So do any number of steps, whose factors and addends are constants here.
func (g lowering) pcg(state graph.Value, blocks int) ([]graph.Value, graph.Value) {
	type number struct{ low, high uint64 }
	factor, addend := number{4865540595714422341, 2549297995355413924}, number{1442695040888963407, 6364136223846793005}
	step := func(x, plus number) number {
		high, low := bits.Mul64(x.low, factor.low)
		low, carry := bits.Add64(low, plus.low, 0)
		return number{low, high + x.low*factor.high + x.high*factor.low + plus.high + carry}
	}
	var table []uint64
	for n, a, c := 0, (number{low: 1}), (number{}); n <= blocks; n, a, c = n+1, step(a, number{}), step(c, addend) {
		table = append(table, a.low, a.high, c.low, c.high)
	}
	jumps := graph.Constant(g.Graph, table, blocks+1, 4)
	column := func(i int) graph.Value { return g.columns(jumps, i, i+1) }
	high, low := g.columns(state, 0, 1), g.columns(state, 1, 2)
	high = g.AddN(g.upperProduct(low, column(0)), g.Mul(low, column(1)), g.Mul(high, column(0)))
	low, high = g.wideSum(g.Mul(low, column(0)), high, column(2), column(3))

	drawn := g.Mul(g.stir(g.Mul(g.stir(high, 32), g.word(state, 0xda942042e4dd58b5)), 48), g.Or(low, g.number(low, 1)))
	from := func(x graph.Value, row int) graph.Value { return g.Slice(x, graph.Range{Start: row, End: blocks + 1}) }
	return []graph.Value{from(drawn, 1)}, g.Reshape(from(g.Concat(1, high, low), blocks), 2)
}

// upperProduct is the high half of the product of two U64.
func (g lowering) upperProduct(a, b graph.Value) graph.Value {
	mask := g.word(a, math.MaxUint32)
	a0, a1, b0, b1 := g.And(a, mask), g.above(a, 32), g.And(b, mask), g.above(b, 32)
	middle := g.Add(g.Mul(a1, b0), g.above(g.Mul(a0, b0), 32))
	return g.AddN(g.Mul(a1, b1), g.above(middle, 32), g.above(g.Add(g.And(middle, mask), g.Mul(a0, b1)), 32))
}
