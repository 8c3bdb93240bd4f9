package dnn

import (
	"context"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/attend"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

var errUnplannedLengths = errs.Invalid("%s: Lengths or Pages was given, but the backward pass takes neither", attend.Name)

// AttentionLayout is the order of the axes of attention's queries, keys, values and output.
type AttentionLayout = dnndriver.AttentionLayout

// The attention layouts.
const (
	HeadsFirst    = dnndriver.HeadsFirst    // [batch, heads, sequence, size]
	SequenceFirst = dnndriver.SequenceFirst // [batch, sequence, heads, size]
	// PackedQKV is configured as SequenceFirst is, but takes the output of one projection, QKV, in place of Q, K and V.
	// That is [batch, sequence, width], and each row holds all heads of Q, then those of K, then those of V.
	PackedQKV = dnndriver.PackedQKV
)

// AttentionConfig describes Y = softmax(Scale * Q Kᵀ + Mask) V for each head. It serves the forward and the backward
// pass. A query that may see no key gets zeros, and adds nothing to any gradient. With half types, the weights may be
// rounded to that type before they multiply V. Keys and values that are masked must still be finite.
type AttentionConfig struct {
	// K and V may have fewer heads than Q: then each serves an equal run of adjacent query heads.
	// V's size may differ from that of Q and K.
	Q, K, V executor.Shape
	Layout  AttentionLayout
	// Scale is 1/sqrt(size of Q) if it is 0.
	Scale float64
	// Causal lets query i see only keys 0 to i + Diagonal. A Diagonal of 0 aligns the first query with the first key,
	// as PyTorch does. For queries that follow cached keys, set it to the number of keys less the number of queries.
	Causal   bool
	Diagonal int
	// Mask is the shape of a tensor that is added to the scores, if it is set; -∞ hides a key. It is F32 or of Q's type,
	// and broadcasts to [batch, heads, queries, keys] in every layout. It has no gradient. To train, hide with -∞: the
	// backward pass cannot recover the weights of a row that is all one very low number.
	Mask executor.Shape
	// Lengths, if it is I32 or I64, is the type of a tensor, [batch], that says how many keys each sequence has. K and V
	// are then room for a cache: what lies past a length is not read, costs nothing, and need not be finite.
	// Each length is clamped to that room. Under Causal, a Diagonal of 0 then aligns the last query with the sequence's
	// last key. There is no backward pass.
	Lengths executor.DType
	// Pages, if it is set, is the shape of a table, I32 [batch, most pages], that lists each sequence's pages in order.
	// K and V are then pools: their first axis counts pages, and their sequence is the positions of one page. It needs
	// Lengths, and entries past a length are not used. Others are clamped to the pool. Sequences may share pages.
	Pages executor.Shape
	// Statistics makes the forward pass write LogSumExp, which the backward pass needs.
	// That of a query that sees no key is 0 or -∞.
	Statistics bool
	// AllowTF32 lets F32 products be rounded to 10 bits of mantissa, which tensor cores run several times faster.
	AllowTF32 bool
	Tuning    tuning.Options
}

// AttentionShapes are the shapes that follow from an attention's config.
type AttentionShapes struct {
	// Y is Q's shape with V's size. LogSumExp is F32 [batch, heads, queries]. QKV is set only under PackedQKV.
	Y, LogSumExp, QKV executor.Shape
}

// AttentionArgs holds the operands of the forward pass: either Q, K and V, or under PackedQKV just QKV.
type AttentionArgs struct {
	Q, K, V, QKV, Mask *executor.Tensor
	Y, LogSumExp       *executor.Tensor
	Lengths, Pages     *executor.Tensor
}

// AttentionGradArgs holds the operands of the backward pass.
type AttentionGradArgs struct {
	// Forward is what the forward pass took and wrote, under Statistics.
	Forward AttentionArgs
	DY      *executor.Tensor
	// Under PackedQKV, DQKV takes the place of the other three.
	DQ, DK, DV, DQKV *executor.Tensor
}

type (
	// Attention is planned scaled dot-product attention.
	Attention struct {
		planned
		layout AttentionLayout
	}
	// AttentionGrad is its planned backward pass.
	AttentionGrad struct {
		planned
		layout AttentionLayout
	}
)

// Shapes checks the config and returns the shapes of the other operands.
func (c AttentionConfig) Shapes() (AttentionShapes, error) {
	s, err := c.whole().Shapes()
	return AttentionShapes(s), err
}

func (c AttentionConfig) whole() attend.Config { return attend.Config{Settings: attend.Settings(c)} }

// NewAttention plans the forward pass.
func NewAttention(ctx context.Context, dev *executor.Device, c AttentionConfig) (*Attention, error) {
	built, err := attend.New(ctx, dev, c.whole())
	if err != nil {
		return nil, err
	}
	return &Attention{planned{built}, c.Layout}, nil
}

// NewAttentionGrad plans the backward pass.
func NewAttentionGrad(ctx context.Context, dev *executor.Device, c AttentionConfig) (*AttentionGrad, error) {
	built, err := attend.NewGrad(ctx, dev, c.whole())
	if err != nil {
		return nil, err
	}
	return &AttentionGrad{planned{built}, c.Layout}, nil
}

// eitherOf returns whichever of Q and QKV, or of their gradients, the layout has.
func eitherOf(layout AttentionLayout, prefix string, q, qkv *executor.Tensor) (*executor.Tensor, error) {
	name := "QKV"
	if layout == PackedQKV {
		q, qkv, name = qkv, q, "Q"
	}
	if qkv != nil {
		return nil, errs.Invalid("%s: %s%s was given, but the layout is %v", attend.Name, prefix, name, layout)
	}
	return q, nil
}

// Forward enqueues the attention.
func (p *Attention) Forward(s *executor.Stream, a AttentionArgs) error {
	p = plan.OrZero(p)
	q, err := eitherOf(p.layout, "", a.Q, a.QKV)
	if err != nil {
		return err
	}
	return p.run(s, q, a.K, a.V, a.Mask, a.Y, a.LogSumExp, a.Lengths, nil, a.Pages)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Attention) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the backward pass.
func (p *AttentionGrad) Backward(s *executor.Stream, a AttentionGradArgs) error {
	p = plan.OrZero(p)
	f := a.Forward
	if f.Lengths != nil || f.Pages != nil {
		return errUnplannedLengths
	}
	q, err := eitherOf(p.layout, "", f.Q, f.QKV)
	if err != nil {
		return err
	}
	dq, err := eitherOf(p.layout, "D", a.DQ, a.DQKV)
	if err != nil {
		return err
	}
	return p.run(s, q, f.K, f.V, f.Mask, f.Y, f.LogSumExp, a.DY, dq, a.DK, a.DV)
}

// Close releases the plan, once the work that uses it has finished.
func (p *AttentionGrad) Close() error { return plan.OrZero(p).plan.Close() }
