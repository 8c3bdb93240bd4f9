package joined

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
)

// Attention is a forward pass with all that our own kernels can do. Its operands are Q, K, V, Mask, Y, LogSumExp,
// Lengths, Spans and Pages. Lengths is absent if its type is 0, and Diagonal is then that of a plain [dnndriver.Attention].
type Attention struct {
	dnndriver.RaggedAttention
	// Q, K, V and Y say where those lie, whatever the Layout. Several may lie in one operand, and Q lies in the first.
	// Their numbers are multiples of the largest power of two, up to 16 bytes, that divides both head sizes.
	Q, K, V, Y dnndriver.HeadView
	// Cap, unless it is 0, turns each scaled score s into Cap * tanh(s / Cap), before the mask is added.
	Cap float64
	// Spans says that there is a summary of the mask, of I32, with the mask's first three dimensions and then four
	// numbers for each row: how many keys it hides at its start, how many at its end, whether it adds anything but one
	// finite constant to the keys between, and that constant's bits as an F32. A row that hides all keys has Keys for
	// its first number. So a summary of zeros hides nothing and adds nothing.
	Spans bool
	// Pages, unless it is 0, counts the pages of PageSize positions that K and V have in place of a batch. There are then
	// Lengths, and a table of I32, [Batch, Keys/PageSize], whose entries are clamped to those pages.
	Pages, PageSize int
	// Hasty asks for the same kernels at all lengths, so that none is compiled for a new one. It is no part of the problem.
	Hasty bool
}

// PlainAttention returns the problem that says no more than a driver's does.
func PlainAttention(p dnndriver.RaggedAttention) Attention {
	q, k, v, y := p.Views()
	return Attention{RaggedAttention: p, Q: q, K: k, V: v, Y: y}
}

// InPages returns a problem whose views are its layout's, with K and V in pools of pages.
func (p Attention) InPages(pages, size int) Attention {
	page := p.Attention
	page.Keys, p.Pages, p.PageSize = size, pages, size
	_, p.K, p.V, _ = page.Views()
	return p
}

// IsPlain reports whether the driver's problem that it embeds says all.
func (p Attention) IsPlain() bool {
	return p == PlainAttention(p.RaggedAttention) && p.MaskPeriod() == 0
}

// MaskPeriod is 0, unless the mask's first dimension is a proper divisor of Batch. It then repeats after so many sequences.
func (p Attention) MaskPeriod() int {
	if p.MaskDims[0] == 1 || p.MaskDims[0] == p.Batch {
		return 0
	}
	return p.MaskDims[0]
}

// SpanStrides returns the strides of the mask's rows along batch, head and query, counted in rows.
func (p Attention) SpanStrides() [3]int {
	p.MaskDims[3] = 1
	strides := p.MaskStrides()
	return [3]int(strides[:3])
}

// Views returns Q, K, V and Y.
func (p Attention) Views() (q, k, v, y dnndriver.HeadView) { return p.Q, p.K, p.V, p.Y }

// Through returns the problem with other views, or with the layout that places the same elements.
func (p Attention) Through(q, k, v, y dnndriver.HeadView) Attention {
	p.Q, p.K, p.V, p.Y = q, k, v, y
	for _, layout := range []dnndriver.AttentionLayout{p.Layout, dnndriver.HeadsFirst, dnndriver.SequenceFirst, dnndriver.PackedQKV} {
		laid := p
		laid.Layout = layout
		laid.Q, laid.K, laid.V, laid.Y = laid.Attention.Views()
		if laid.farthest() == p.farthest() && (layout != dnndriver.PackedQKV || p.Queries == p.Keys) {
			return laid
		}
	}
	return p
}

// farthest returns the views, with each stride multiplied by the last index along its axis.
func (p Attention) farthest() [4]dnndriver.HeadView {
	of := func(v dnndriver.HeadView, batch, heads, length int) dnndriver.HeadView {
		v.Batch, v.Head, v.Position = v.Batch*(batch-1), v.Head*(heads-1), v.Position*(length-1)
		return v
	}
	pages, keys := cmp.Or(p.Pages, p.Batch), cmp.Or(p.PageSize, p.Keys)
	return [...]dnndriver.HeadView{
		of(p.Q, p.Batch, p.Heads, p.Queries), of(p.K, pages, p.KeyHeads, keys), of(p.V, pages, p.KeyHeads, keys), of(p.Y, p.Batch, p.Heads, p.Queries),
	}
}

// Reaches returns how many elements of their operands Q, K, V and Y each need.
func (p Attention) Reaches() (all [4]int) {
	sizes := [...]int{p.KeySize, p.KeySize, p.ValueSize, p.ValueSize}
	for i, v := range p.farthest() {
		all[i] = v.Offset + v.Batch + v.Head + v.Position + sizes[i]
	}
	return all
}

// Reach returns the most elements of any operand that it needs.
func (p Attention) Reach() int {
	all := p.Reaches()
	return max(all[0], all[1], all[2], all[3], p.MaskLen())
}

// AttentionLibrary is implemented by a device whose library takes more than a plain problem says. It may ignore Spans.
type AttentionLibrary interface {
	AnyAttention(Attention) []driver.Candidate
}

// AttentionProvider is implemented by a device that has kernels of its own for attention.
type AttentionProvider interface {
	JoinedAttention(Attention) []driver.Candidate
}
