package hopper

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

func maskedAttention() joined.Attention {
	p := joined.PlainAttention(dnndriver.RaggedAttention{Attention: dnndriver.Attention{
		DType: executor.BF16, Batch: 2, Heads: 8, KeyHeads: 2, Queries: 300, Keys: 500, KeySize: 64, ValueSize: 40, Scale: 0.125,
		Causal: true, Mask: executor.F32, MaskDims: [4]int{2, 1, 300, 500}, Statistics: true,
	}})
	p.Cap, p.Spans, p.Lengths = 30, true, executor.I64
	return p
}

func TestDeclinesAttentionThatItCannotDo(t *testing.T) {
	require.NotEmpty(t, Attention(h100, maskedAttention()))
	for name, change := range map[string]func(*joined.Attention){
		"f32":              func(p *joined.Attention) { p.DType = executor.F32 },
		"the gradient":     func(p *joined.Attention) { p.Backward = true },
		"pages":            func(p *joined.Attention) { p.Lengths, p.Pages, p.PageSize = executor.I32, 9, 100 },
		"few queries":      func(p *joined.Attention) { p.Queries = 4 },
		"wide heads":       func(p *joined.Attention) { p.ValueSize = 264 },
		"ragged heads":     func(p *joined.Attention) { p.KeySize = 60 },
		"a misaligned row": func(p *joined.Attention) { p.V.Position += 4 },
	} {
		p := maskedAttention()
		change(&p)
		assert.Empty(t, Attention(h100, p), name)
	}
}

func TestAttentionsSourceIsTheSameAtAnyLength(t *testing.T) {
	short := attention{maskedAttention(), paces[1][0], h100.ComputeUnits, h100.SharedMemory}
	long := short
	long.Batch, long.Queries, long.Keys, long.Diagonal, long.MaskDims = 7, 901, 903, 2, [4]int{7, 1, 901, 903}
	assert.Equal(t, short.source(), long.source())
	assert.Equal(t, [3]int64{901, 0, 1}, long.sizes().spans)
}
