package attend

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// Settings has the fields of dnn.AttentionConfig, which describes them.
type Settings struct {
	Q, K, V    executor.Shape
	Layout     dnndriver.AttentionLayout
	Scale      float64
	Causal     bool
	Diagonal   int
	Mask       executor.Shape
	Lengths    executor.DType
	Pages      executor.Shape
	Statistics bool
	AllowTF32  bool
	Tuning     tuning.Options
}

func (c Config) plain(backward bool) (dnndriver.Attention, error) {
	p, err := c.sizes()
	if err != nil {
		return p, err
	}
	p.Backward, p.Statistics = backward, c.Statistics || backward
	p.AllowTF32 = c.AllowTF32 && p.DType == executor.F32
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

func (c Settings) sizes() (p dnndriver.Attention, err error) {
	if err := cmp.Or(plan.CheckFloat("Q", c.Q), plan.CheckFloat("K", c.K), plan.CheckFloat("V", c.V)); err != nil {
		return p, err
	}
	q, k, v := c.Q.Dims, c.K.Dims, c.V.Dims
	switch {
	case c.Layout > dnndriver.PackedQKV:
		return p, errs.Invalid("%v is not a layout", c.Layout)
	case len(q) != 4 || len(k) != 4 || len(v) != 4:
		return p, errs.Invalid("Q %v, K %v and V %v must each have 4 axes", q, k, v)
	case c.K.DType != c.Q.DType || c.V.DType != c.Q.DType:
		return p, errs.Invalid("Q is %v, K is %v and V is %v, but they must be of one type", c.Q.DType, c.K.DType, c.V.DType)
	}
	heads, sequence := 2, 1
	if c.Layout == dnndriver.HeadsFirst {
		heads, sequence = 1, 2
	}
	p = dnndriver.Attention{
		DType: c.Q.DType, Layout: c.Layout, Batch: q[0], Heads: q[heads], KeyHeads: k[heads],
		Queries: q[sequence], Keys: k[sequence], KeySize: q[3], ValueSize: v[3],
	}
	switch {
	case [3]int(k) != [3]int(v):
		return p, errs.Invalid("K %v and V %v may differ only in their last axis", k, v)
	case k[0] != q[0] && !c.paged() || k[3] != q[3]:
		return p, errs.Invalid("Q %v and K %v must agree in batch and in size", q, k)
	case p.KeySize == 0 || p.ValueSize == 0:
		return p, errs.Invalid("Q %v and V %v must have heads of at least one element", q, v)
	case p.KeyHeads == 0 || p.Heads%p.KeyHeads != 0:
		return p, errs.Invalid("the %d heads of Q are not a multiple of the %d of K (layout %v)", p.Heads, p.KeyHeads, c.Layout)
	case c.Layout == dnndriver.PackedQKV && p.Queries != p.Keys:
		return p, errs.Invalid("%d queries and %d keys cannot be packed in one tensor", p.Queries, p.Keys)
	case c.paged():
		p.Keys, err = c.pagedKeys(p)
	}
	return p, err
}

func (c Settings) paged() bool { return c.Pages.DType != 0 || c.Pages.Rank() > 0 }

// pagedKeys returns the most keys that a sequence can have, given a problem that has those of one page.
func (c Settings) pagedKeys(p dnndriver.Attention) (int, error) {
	switch table := c.Pages; {
	case c.Lengths == 0 || c.Layout == dnndriver.PackedQKV:
		return 0, errs.Invalid("Pages needs Lengths, and a layout other than PackedQKV")
	case table.Validate() != nil || table.DType != executor.I32 || table.Rank() != 2 || table.Dims[0] != p.Batch:
		return 0, errs.Invalid("Pages is %v, but must be i32 [%d, most pages]", table, p.Batch)
	case table.Dims[1] > math.MaxInt32/max(p.Keys, 1):
		return 0, errs.Invalid("%d pages of %d are more than 2^31 keys", table.Dims[1], p.Keys)
	}
	return c.Pages.Dims[1] * p.Keys, nil
}

func (c Config) maskDims(scores [4]int) ([4]int, error) {
	dims := [4]int{1, 1, 1, 1}
	if err := c.Mask.Validate(); err != nil {
		return dims, errs.In("mask", err)
	}
	if t := c.Mask.DType; t != c.Q.DType && t != executor.F32 {
		return dims, errs.Unsupported("mask is %v: want f32 or Q's type, %v", t, c.Q.DType)
	}
	copy(dims[max(4-c.Mask.Rank(), 0):], c.Mask.Dims)
	for axis, n := range dims {
		repeats := axis == 0 && c.Placed.IsSet() && n > 0 && scores[0]%n == 0
		if c.Mask.Rank() > 4 || n != 1 && n != scores[axis] && !repeats {
			return dims, errs.Invalid("mask %v does not broadcast to the scores, %v", c.Mask.Dims, scores)
		}
	}
	return dims, nil
}
