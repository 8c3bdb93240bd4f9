package graph

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// AttentionOptions shapes scaled dot-product attention.
type AttentionOptions struct {
	// SequenceFirst makes the operands and the result [batch, sequence, heads, size], as projections leave them,
	// and not [batch, heads, sequence, size].
	SequenceFirst bool
	// Scale is 1/sqrt(size of q) if it is 0.
	Scale float64
	// Causal lets query i see only keys 0 to i + Diagonal.
	Causal   bool
	Diagonal int
	// Mask, if it is set, is added to the scores, so -∞ hides a key. It is F32 or of the type of q, and broadcasts to
	// [batch, heads, queries, keys].
	Mask Value
	// Lengths, if it is set, is I32 or I64 [batch], and says how many keys each sequence has. Keys and values past that
	// are not read, so k and v can be a cache with room to spare. Under Causal, a Diagonal of 0 then aligns the last
	// query with the sequence's last key. Attention with Lengths has no gradient.
	Lengths Value
	// Pages, if it is set, is I32 [batch, most pages], and lists each sequence's pages in order. k and v are then pools:
	// their first axis counts pages, and their sequence is the positions of one page. It needs Lengths, and entries past
	// a length are not used. Others are clamped to the pool.
	Pages Value
}

// Attention returns softmax(Scale * q kᵀ + Mask) v for each head, without storing the scores. k and v may have fewer
// heads than q: then each serves an equal run of adjacent heads. A query that sees no key gets zeros.
func (g *Graph) Attention(q, k, v Value, opts AttentionOptions) Value {
	c := dnn.AttentionConfig{Scale: opts.Scale, Causal: opts.Causal, Diagonal: opts.Diagonal}
	if opts.SequenceFirst {
		c.Layout = dnn.SequenceFirst
	}
	c.Lengths, c.Pages.DType = opts.Lengths.shape().DType, opts.Pages.shape().DType
	args := withOptional(opts.Pages, withOptional(opts.Lengths, q, k, v)...)
	return g.add(ir.Attention{AttentionConfig: c}, withOptional(opts.Mask, args...)...)
}
