package gomlx

import (
	"math"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

func (f *function) Bitcast(x compute.Value, t dtypes.DType) (compute.Value, error) {
	return f.build(compute.OpTypeBitcast, func(tr *translation) graph.Value {
		g, out := tr.g, tr.infer(shapeinference.Bitcast(tr.shape(x), t))
		from, to := tr.inBuffer(x), must(storedShape(out))
		if ratio := to.DType.Size() / g.typeOf(from).Size(); ratio > 1 {
			from = g.reshape(from, to.Dims, []int{ratio})
		}
		if g.typeOf(from) != to.DType {
			from = g.Bitcast(from, to.DType)
		}
		return tr.fromStored(g.reshape(from, to.Dims), out)
	})
}

func (g lowering) width(x graph.Value) int { return 8 * g.typeOf(x).Size() }

func (g lowering) unsigned(x graph.Value) graph.Value { return g.cast(x, unsigned[g.typeOf(x).Size()]) }

func (g lowering) complement(x graph.Value) graph.Value { return g.Xor(x, g.word(x, math.MaxUint64)) }

// powerOfTwo is unsigned. It is 0 once n reaches the width, and a product with 0 or a quotient by it is 0,
// which is what so long a shift should give.
func (g lowering) powerOfTwo(n graph.Value) graph.Value {
	n = g.unsigned(n)
	return g.Pow(g.number(n, 2), g.Min(n, g.number(n, float64(g.width(n)))))
}

func (g lowering) shiftLeft(x, n graph.Value) graph.Value {
	return g.cast(g.Mul(g.unsigned(x), g.powerOfTwo(n)), g.typeOf(x))
}

func (g lowering) shiftRight(x, n graph.Value) graph.Value {
	return g.cast(g.Div(g.unsigned(x), g.powerOfTwo(n)), g.typeOf(x))
}

func (g lowering) shiftRightSigned(x, n graph.Value) graph.Value {
	negative := g.Less(x, g.number(x, 0))
	return g.Select(negative, g.complement(g.shiftRight(g.complement(x), n)), g.shiftRight(x, n))
}

// above shifts an unsigned x right by a fixed count.
func (g lowering) above(x graph.Value, n int) graph.Value {
	return g.Div(x, g.number(x, math.Ldexp(1, n)))
}

// bitCount adds neighbouring fields of 1 bit, then of 2, and so on.
func (g lowering) bitCount(x graph.Value) graph.Value {
	u := g.unsigned(x)
	for n := 1; n < g.width(x); n *= 2 {
		even := g.word(u, math.MaxUint64/(uint64(1)<<n+1))
		u = g.Add(g.And(u, even), g.And(g.above(u, n), even))
	}
	return g.cast(u, g.typeOf(x))
}

// leadingZeros sets all bits below the highest, and counts those still clear.
func (g lowering) leadingZeros(x graph.Value) graph.Value {
	u := g.unsigned(x)
	for n := 1; n < g.width(x); n *= 2 {
		u = g.Or(u, g.above(u, n))
	}
	return g.cast(g.bitCount(g.complement(u)), g.typeOf(x))
}

// totalKey maps floats to integers that sort in IEEE 754's total order.
func (g lowering) totalKey(x graph.Value) graph.Value {
	if !g.typeOf(x).IsFloat() {
		return x
	}
	bits := g.Bitcast(x, signed[g.typeOf(x).Size()])
	return g.Select(g.Less(bits, g.number(bits, 0)), g.Xor(bits, g.bound(bits, 1)), bits)
}

// totally makes a comparison follow that order.
func totally(compare binaryOp) binaryOp {
	return func(g lowering, a, b graph.Value) graph.Value { return compare(g, g.totalKey(a), g.totalKey(b)) }
}

// counted makes numbers of Bools.
func (g lowering) counted(x graph.Value) graph.Value {
	if g.typeOf(x) != executor.Bool {
		return x
	}
	return g.Cast(x, executor.U8)
}

// eachBit turns a reduction of numbers into one of each bit position. A sum leaves the position's parity in it.
func eachBit(reduce reduction) reduction {
	return func(g lowering, x graph.Value, opts graph.ReduceOptions) graph.Value {
		t := g.typeOf(x)
		need(t.IsSigned() || t.IsUnsigned(), "the operand is %v, but must be of integers", t)
		u := g.unsigned(x)
		masks := g.powerOfTwo(g.Cast(g.count(g.width(x)), g.typeOf(u)))
		bits := reduce(g, g.And(g.reshape(u, g.dims(u), ones(1)), masks), opts)
		return g.cast(g.sum(g.And(bits, masks), []int{-1}), t)
	}
}

// logical turns a reduction of numbers into one of Bools. A sum gives their parity.
func logical(reduce reduction) reduction {
	return func(g lowering, x graph.Value, opts graph.ReduceOptions) graph.Value {
		need(g.typeOf(x) == executor.Bool, "the operand is %v, but must be bool", g.typeOf(x))
		n := reduce(g, g.counted(x), opts)
		return g.Cast(g.And(n, g.number(n, 1)), executor.Bool)
	}
}
