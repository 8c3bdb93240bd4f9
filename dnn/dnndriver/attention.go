package dnndriver

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
)

// AttentionLayout is the order of the axes of attention's queries, keys, values and output.
type AttentionLayout uint8

// The attention layouts.
const (
	HeadsFirst    AttentionLayout = iota // [batch, heads, sequence, size]
	SequenceFirst                        // [batch, sequence, heads, size]
	PackedQKV                            // SequenceFirst, with each position's Q, K and V side by side in one tensor
)

func (l AttentionLayout) String() string {
	return name("AttentionLayout", uint8(l), "HeadsFirst", "SequenceFirst", "PackedQKV")
}

// Attention is Y = softmax(Scale * Q Kᵀ + Mask) V for each head. No size is 0.
// A query whose scores are all -∞ has a Y of 0, and adds nothing to any gradient. Its LogSumExp is 0 or -∞, as vendors
// differ. A backward pass takes both, unless it is a vendor's whose own forward pass writes 0.
//
// The forward pass takes Q, K, V, Mask, Y and LogSumExp. The backward pass takes those and then DY, DQ, DK and DV.
// Under PackedQKV, Q and DQ hold all three parts, and K, V, DK and DV are absent.
type Attention struct {
	Backward bool
	// DType is F16, BF16 or F32.
	DType  executor.DType
	Layout AttentionLayout
	// Query head h uses key and value head h / (Heads / KeyHeads).
	Batch, Heads, KeyHeads int
	Queries, Keys          int
	KeySize, ValueSize     int
	Scale                  float64
	// Causal sets the score of query i and key j to -∞ where j > i + Diagonal. Diagonal is in [-Queries, Keys-1).
	Causal   bool
	Diagonal int
	// Mask is the mask's type, DType or F32, or 0 if there is none.
	// Each of MaskDims is 1 or the corresponding one of Batch, Heads, Queries and Keys.
	Mask     executor.DType
	MaskDims [4]int
	// Statistics says whether LogSumExp, which is F32 [Batch, Heads, Queries], is present, as it is when Backward.
	Statistics bool
	// AllowTF32 lets F32 products be rounded to TensorFloat-32.
	AllowTF32 bool
}

// AttentionProvider offers scaled dot-product attention.
type AttentionProvider interface {
	Attention(Attention) []driver.Candidate
}

// RaggedAttention is a forward pass in which each sequence of the batch has its own number of keys. It takes the
// operands of [Attention], and then those lengths, [Batch], each of which it clamps to [0, Keys].
// It must read no key or value past a sequence's length, since they may hold anything.
type RaggedAttention struct {
	// Under Causal, the score of query i and key j is -∞ where j > i + Diagonal + length - Queries.
	// Diagonal is in [-Keys, Queries-1).
	Attention
	// Lengths is their type, I32 or I64.
	Lengths executor.DType
}

// RaggedAttentionProvider offers attention that takes its lengths from device memory.
type RaggedAttentionProvider interface {
	RaggedAttention(RaggedAttention) []driver.Candidate
}

// HeadView places vectors of adjacent elements: that of batch b, head h and position i starts at element
// Offset + b*Batch + h*Head + i*Position of an operand.
type HeadView struct {
	// Operand is the index of the operand among Q, K and V, or among their gradients. For Y and DY it is 0.
	Operand                       int
	Offset, Batch, Head, Position int
}

// Views says where Q, K, V and Y are. Their gradients are laid out alike.
func (p Attention) Views() (q, k, v, y HeadView) {
	view := func(operand, heads, length, size int) HeadView {
		if p.Layout == HeadsFirst {
			return HeadView{Operand: operand, Batch: heads * length * size, Head: length * size, Position: size}
		}
		return HeadView{Operand: operand, Batch: heads * length * size, Head: size, Position: heads * size}
	}
	q, y = view(0, p.Heads, p.Queries, p.KeySize), view(0, p.Heads, p.Queries, p.ValueSize)
	k, v = view(1, p.KeyHeads, p.Keys, p.KeySize), view(2, p.KeyHeads, p.Keys, p.ValueSize)
	if p.Layout != PackedQKV {
		return q, k, v, y
	}
	width := q.Position + k.Position + v.Position
	part := func(offset, size int) HeadView {
		return HeadView{Offset: offset, Batch: p.Queries * width, Head: size, Position: width}
	}
	return part(0, p.KeySize), part(q.Position, p.KeySize), part(q.Position+k.Position, p.ValueSize), y
}

// MaskStrides returns the mask's strides along batch, head, query and key. Those of an axis that repeats are 0.
func (p Attention) MaskStrides() (strides [4]int) {
	for axis, step := 3, 1; axis >= 0; axis-- {
		if p.MaskDims[axis] > 1 {
			strides[axis], step = step, step*p.MaskDims[axis]
		}
	}
	return strides
}

// MaskLen returns the number of elements in the mask, or 0 if there is none.
func (p Attention) MaskLen() int { return executor.Shape{Dims: p.MaskDims[:]}.Len() }
