package cudnn

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// The operands of attention that follow Q, K and V, in the problem's order.
const (
	attentionMask = 3 + iota
	attentionY
	attentionLogSumExp
	attentionDY
	attentionDQ
)

// attentionGraph spells attention. cuDNN's fused engines recognise it operation by operation, so no step may be
// moved, merged or dropped, not even a product with 1.
type attentionGraph struct {
	algebra
	joined.Attention
	half       dataType
	q, k, v, y placed
	// scores is the layout of the score matrices, and rows that of one number for each query.
	scores, rows matrices
	scale        term
	// queries and keys give the lengths of each batch's sequences, if the graph states them.
	queries, keys term
}

// placed is where one of Q, K, V and Y is.
type placed struct {
	matrices
	operand, offset int
}

func (p placed) transposed() placed {
	p.matrices = p.matrices.transposed()
	return p
}

func newAttentionGraph(n *network, p joined.Attention) *attentionGraph {
	g := &attentionGraph{
		algebra: algebra{n}, Attention: p, half: dataTypes[p.DType],
		scores: packed(dataFloat, p.Batch, p.Heads, p.Queries, p.Keys), rows: packed(dataFloat, p.Batch, p.Heads, p.Queries, 1),
	}
	place := func(v dnndriver.HeadView, heads, length, size int) placed {
		m := packed(g.half, p.Batch, heads, length, size)
		m.strides = [4]int64{int64(v.Batch), int64(v.Head), int64(v.Position), 1}
		return placed{m, v.Operand, v.Offset * p.DType.Size()}
	}
	q, k, v, y := p.Views()
	g.q, g.y = place(q, p.Heads, p.Queries, p.KeySize), place(y, p.Heads, p.Queries, p.ValueSize)
	g.k, g.v = place(k, p.KeyHeads, p.Keys, p.KeySize), place(v, p.KeyHeads, p.Keys, p.ValueSize)
	g.scale = g.float(p.Scale)
	return g
}

// at makes a tensor whose operand counts from first.
func (g *attentionGraph) at(first int, p placed) term {
	return g.stored(p.matrices, first+p.operand, p.offset)
}

// score gives Scale * Q Kᵀ + Mask.
func (g *attentionGraph) score(q, kT term) term {
	s := g.calc(opMul, g.matmul(g.virtual(g.scores), q, kT, extents{m: g.queries, n: g.keys}), g.scale)
	if g.Mask == 0 {
		return s
	}
	d := g.MaskDims
	return g.calc(opAdd, s, g.stored(packed(dataTypes[g.Mask], d[0], d[1], d[2], d[3]), attentionMask, 0))
}

func (g *attentionGraph) keepWhere(s, condition term) term {
	return g.calc(opSelect, s, g.float(math.Inf(-1)), condition)
}

func (g *attentionGraph) hideFuture(s term) term {
	if !g.Causal {
		return s
	}
	last, key := g.index(s, 2, dataFloat), g.index(s, 3, dataFloat)
	if g.Diagonal != 0 {
		last = g.apply(dataInt32, opAdd, last, g.scalar(dataInt32, uint32(g.Diagonal)))
	}
	return g.keepWhere(s, g.apply(dataBoolean, opAtLeast, last, key))
}

func (g *attentionGraph) hidePadding(s term) term {
	if g.keys.descriptor == 0 {
		return s
	}
	query, key := g.index(s, 2, dataInt32), g.index(s, 3, dataInt32)
	return g.keepWhere(s,
		g.apply(dataBoolean, opAnd, g.apply(dataBoolean, opLess, query, g.queries), g.apply(dataBoolean, opLess, key, g.keys)))
}

func (g *attentionGraph) forward() {
	s := g.hideFuture(g.score(g.at(0, g.q), g.at(0, g.k.transposed())))
	top := g.reduce(g.virtual(g.rows), reduceMax, s)
	powers := g.calc(opExp, g.calc(opSub, s, top))
	sum := g.reduce(g.virtual(g.rows), reduceAdd, powers)
	logSumExp := g.virtual(g.rows) // The pattern has it even where nothing reads it.
	if g.Statistics {
		logSumExp = g.stored(g.rows, attentionLogSumExp, 0)
	}
	g.into(logSumExp, opAdd, top, g.calc(opLog, sum))
	weights := g.into(g.virtual(g.scores.as(g.half)), opDiv, powers, sum)
	g.matmul(g.at(attentionY, g.y), weights, g.at(0, g.v), extents{})
}

// backward spells the gradients in one of the two forms. stateLengths adds a padding mask that hides nothing.
func (g *attentionGraph) backward(f form, stateLengths bool) {
	if stateLengths {
		g.queries, g.keys = g.repeated(g.Batch, g.Queries), g.repeated(g.Batch, g.Keys)
	}
	q, kT, vT, dy := g.at(0, g.q), g.at(0, g.k.transposed()), g.at(0, g.v.transposed()), g.at(attentionDY, g.y)
	products := g.into(g.virtual(packed(dataFloat, g.Batch, g.Heads, g.Queries, g.ValueSize)), opMul, dy, g.at(attentionY, g.y))
	mean := g.into(g.temporary(g.rows), opMul, g.reduce(g.virtual(g.rows), reduceAdd, products), g.float(1))

	s := g.calc(opSub, g.hidePadding(g.score(q, kT)), g.stored(g.rows, attentionLogSumExp, 0))
	weights := g.calc(opExp, g.hideFuture(s))
	g.sumOverQueries(g.v, weights, dy)

	dWeights := g.matmul(g.virtual(g.scores), dy, vT, extents{m: g.queries, n: g.keys})
	ds := g.calc(opMul, g.calc(opMul, g.calc(opSub, dWeights, mean), weights), g.scale)
	g.sumOverQueries(g.k, ds, q)

	k, dq, lengths := g.transpose(kT, g.half), g.at(attentionDQ, g.q), extents{m: g.queries, k: g.keys}
	if f == ordered {
		g.matmul(dq, ds, k, lengths)
		return
	}
	g.into(dq, opIdentity, g.matmul(g.temporary(packed(dataFloat, g.Batch, g.Heads, g.Queries, g.KeySize)), ds, k, lengths))
}

// sumOverQueries writes the gradient of K or V, which is aᵀ b summed over each group of heads.
func (g *attentionGraph) sumOverQueries(of placed, a, b term) {
	aT, gradient, lengths := g.transpose(a, g.half), g.at(attentionDQ, of), extents{m: g.keys, k: g.queries}
	if g.Heads == g.KeyHeads {
		g.matmul(gradient, aT, b, lengths)
		return
	}
	g.reduce(gradient, reduceAdd, g.matmul(g.virtual(packed(g.half, g.Batch, g.Heads, g.Keys, int(of.dims[3]))), aT, b, lengths))
}
