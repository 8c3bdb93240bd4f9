package dnn

import (
	"cmp"
	"context"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const attentionName = "dnn: attention"

var errUnplannedLengths = errs.Invalid("%s: Lengths was given, but the plan was configured without it", attentionName)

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
	// and broadcasts to [batch, heads, queries, keys] in every layout. It has no gradient.
	Mask executor.Shape
	// Lengths, if it is I32 or I64, is the type of a tensor, [batch], that says how many keys each sequence has. K and V
	// are then room for a cache: what lies past a length is not read, costs nothing, and need not be finite.
	// Each length is clamped to that room. Under Causal, a Diagonal of 0 then aligns the last query with the sequence's
	// last key. There is no backward pass.
	Lengths executor.DType
	// Statistics makes the forward pass write LogSumExp, which the backward pass needs.
	// That of a query that sees no key is 0 or -∞.
	Statistics bool
	Tuning     tuning.Options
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
	Lengths            *executor.Tensor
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
		ragged bool
	}
	// AttentionGrad is its planned backward pass.
	AttentionGrad struct {
		planned
		layout AttentionLayout
		ragged bool
	}
)

// Shapes checks the config and returns the shapes of the other operands.
func (c AttentionConfig) Shapes() (AttentionShapes, error) {
	p, err := c.problem(false)
	if err != nil {
		return AttentionShapes{}, errs.In(attentionName, err)
	}
	return c.shapes(p), nil
}

func (c AttentionConfig) shapes(p dnndriver.Attention) AttentionShapes {
	s := AttentionShapes{
		Y:         p.DType.Shape(p.Batch, c.Q.Dims[1], c.Q.Dims[2], p.ValueSize),
		LogSumExp: executor.F32.Shape(p.Batch, p.Heads, p.Queries),
	}
	if p.Layout == PackedQKV {
		s.QKV = p.DType.Shape(p.Batch, p.Queries, p.Heads*p.KeySize+p.KeyHeads*(p.KeySize+p.ValueSize))
	}
	return s
}

func (c AttentionConfig) problem(backward bool) (dnndriver.Attention, error) {
	p, err := c.sizes()
	if err != nil {
		return p, err
	}
	p.Backward, p.Statistics = backward, c.Statistics || backward
	p.Scale = cmp.Or(c.Scale, 1/math.Sqrt(float64(p.KeySize)))
	switch {
	case !(math.Abs(p.Scale) <= math.MaxFloat32):
		return p, errs.Invalid("scale %v must be finite", c.Scale)
	case c.Diagonal != 0 && !c.Causal:
		return p, errs.Invalid("Diagonal is %d, but Causal is not set", c.Diagonal)
	case c.Lengths != 0 && c.Lengths != executor.I32 && c.Lengths != executor.I64:
		return p, errs.Invalid("the lengths are %v, but must be i32 or i64", c.Lengths)
	case c.Lengths != 0 && backward:
		return p, errs.Unsupported("there is no backward pass with Lengths: hide the keys with a Mask")
	}
	// From the highest diagonal on, no key is hidden.
	lowest, highest := -p.Queries, p.Keys-1
	if c.Lengths != 0 {
		lowest, highest = -p.Keys, p.Queries-1
	}
	if c.Causal && c.Diagonal < highest {
		p.Causal, p.Diagonal = true, max(c.Diagonal, lowest)
	}
	if c.Mask.DType != 0 || c.Mask.Rank() > 0 {
		p.Mask = c.Mask.DType
		p.MaskDims, err = c.maskDims([4]int{p.Batch, p.Heads, p.Queries, p.Keys})
	}
	return p, err
}

func (c AttentionConfig) sizes() (p dnndriver.Attention, err error) {
	if err := cmp.Or(checkFloat("Q", c.Q), checkFloat("K", c.K), checkFloat("V", c.V)); err != nil {
		return p, err
	}
	q, k, v := c.Q.Dims, c.K.Dims, c.V.Dims
	switch {
	case c.Layout > PackedQKV:
		return p, errs.Invalid("%v is not a layout", c.Layout)
	case len(q) != 4 || len(k) != 4 || len(v) != 4:
		return p, errs.Invalid("Q %v, K %v and V %v must each have 4 axes", q, k, v)
	case c.K.DType != c.Q.DType || c.V.DType != c.Q.DType:
		return p, errs.Invalid("Q is %v, K is %v and V is %v, but they must be of one type", c.Q.DType, c.K.DType, c.V.DType)
	}
	heads, sequence := 2, 1
	if c.Layout == HeadsFirst {
		heads, sequence = 1, 2
	}
	p = dnndriver.Attention{
		DType: c.Q.DType, Layout: c.Layout, Batch: q[0], Heads: q[heads], KeyHeads: k[heads],
		Queries: q[sequence], Keys: k[sequence], KeySize: q[3], ValueSize: v[3],
	}
	switch {
	case [3]int(k) != [3]int(v):
		return p, errs.Invalid("K %v and V %v may differ only in their last axis", k, v)
	case k[0] != q[0] || k[3] != q[3]:
		return p, errs.Invalid("Q %v and K %v must agree in batch and in size", q, k)
	case p.KeySize == 0 || p.ValueSize == 0:
		return p, errs.Invalid("Q %v and V %v must have heads of at least one element", q, v)
	case p.KeyHeads == 0 || p.Heads%p.KeyHeads != 0:
		return p, errs.Invalid("the %d heads of Q are not a multiple of the %d of K (layout %v)", p.Heads, p.KeyHeads, c.Layout)
	case c.Layout == PackedQKV && p.Queries != p.Keys:
		return p, errs.Invalid("%d queries and %d keys cannot be packed in one tensor", p.Queries, p.Keys)
	}
	return p, nil
}

func (c AttentionConfig) maskDims(scores [4]int) ([4]int, error) {
	dims := [4]int{1, 1, 1, 1}
	if err := c.Mask.Validate(); err != nil {
		return dims, errs.In("mask", err)
	}
	if t := c.Mask.DType; t != c.Q.DType && t != executor.F32 {
		return dims, errs.Unsupported("mask is %v: want f32 or Q's type, %v", t, c.Q.DType)
	}
	copy(dims[max(4-c.Mask.Rank(), 0):], c.Mask.Dims)
	for axis, n := range dims {
		if c.Mask.Rank() > 4 || n != 1 && n != scores[axis] {
			return dims, errs.Invalid("mask %v does not broadcast to the scores, %v", c.Mask.Dims, scores)
		}
	}
	return dims, nil
}

func (c AttentionConfig) operands(p dnndriver.Attention) []plan.Operand {
	s := c.shapes(p)
	inputs := func(prefix string, output bool) []plan.Operand {
		of := func(name string, shape executor.Shape) plan.Operand {
			return plan.Operand{Name: prefix + name, Shape: shape, Output: output}
		}
		if p.Layout == PackedQKV {
			return []plan.Operand{of("QKV", s.QKV), of("K", executor.Shape{}), of("V", executor.Shape{})}
		}
		return []plan.Operand{of("Q", c.Q), of("K", c.K), of("V", c.V)}
	}
	operands := append(inputs("", false), plan.In("Mask", c.Mask),
		plan.Operand{Name: "Y", Shape: s.Y, Output: !p.Backward},
		plan.Operand{Name: "LogSumExp", Shape: s.LogSumExp, Output: !p.Backward}.If(p.Statistics))
	if p.Backward {
		operands = append(append(operands, plan.In("DY", s.Y)), inputs("D", true)...)
	}
	return operands
}

// NewAttention plans the forward pass.
func NewAttention(ctx context.Context, dev *executor.Device, c AttentionConfig) (*Attention, error) {
	return c.plan(ctx, dev, false)
}

// NewAttentionGrad plans the backward pass.
func NewAttentionGrad(ctx context.Context, dev *executor.Device, c AttentionConfig) (*AttentionGrad, error) {
	p, err := c.plan(ctx, dev, true)
	return (*AttentionGrad)(p), err
}

func (c AttentionConfig) plan(ctx context.Context, dev *executor.Device, backward bool) (*Attention, error) {
	p, err := c.problem(backward)
	if err != nil {
		return nil, errs.In(attentionName, err)
	}
	problem := plan.Problem{
		Name: attentionName, Key: p, Operands: c.operands(p),
		Candidates: plan.Offers(dev, p, dnndriver.AttentionProvider.Attention, gpu.Attention),
	}
	if c.Lengths != 0 {
		ragged := dnndriver.RaggedAttention{Attention: p, Lengths: c.Lengths}
		problem.Key = ragged
		problem.Operands = append(problem.Operands, plan.In("Lengths", c.Lengths.Shape(p.Batch)))
		problem.Candidates = plan.Offers(dev, ragged, dnndriver.RaggedAttentionProvider.RaggedAttention, gpu.RaggedAttention)
	}
	if all := problem.Candidates; haste.On(ctx) && c.Lengths == 0 {
		// The vendors compile their attention for each shape, and take milliseconds even to offer it.
		problem.Candidates = func() []driver.Candidate {
			if _, compiles := dev.Driver().(driver.Compiler); compiles {
				return gpu.Attention(dev.Description(), p)
			}
			return all()
		}
	}
	built, err := plan.New(ctx, dev, clearedIfEmpty(c.K, clearedIfEmpty(c.Q, problem)), c.Tuning)
	if err != nil {
		return nil, err
	}
	return &Attention{planned{built}, c.Layout, c.Lengths != 0}, nil
}

// eitherOf returns whichever of Q and QKV, or of their gradients, the layout has.
func eitherOf(layout AttentionLayout, prefix string, q, qkv *executor.Tensor) (*executor.Tensor, error) {
	name := "QKV"
	if layout == PackedQKV {
		q, qkv, name = qkv, q, "Q"
	}
	if qkv != nil {
		return nil, errs.Invalid("%s: %s%s was given, but the layout is %v", attentionName, prefix, name, layout)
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
	switch {
	case p.ragged:
		return p.run(s, q, a.K, a.V, a.Mask, a.Y, a.LogSumExp, a.Lengths)
	case a.Lengths != nil:
		return errUnplannedLengths
	}
	return p.run(s, q, a.K, a.V, a.Mask, a.Y, a.LogSumExp)
}

// Close releases the plan, once the work that uses it has finished.
func (p *Attention) Close() error { return plan.OrZero(p).plan.Close() }

// Backward enqueues the backward pass.
func (p *AttentionGrad) Backward(s *executor.Stream, a AttentionGradArgs) error {
	p = plan.OrZero(p)
	f := a.Forward
	if f.Lengths != nil {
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
