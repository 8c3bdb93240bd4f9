package gpu

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

func selfAttention(batch, length, size int) dnndriver.Attention {
	return dnndriver.Attention{
		DType: f16, Batch: batch, Heads: 12, KeyHeads: 4, Queries: length, Keys: length, KeySize: size, ValueSize: size, Scale: 0.125,
	}
}

func plainly(p dnndriver.Attention) joined.Attention {
	return joined.PlainAttention(dnndriver.RaggedAttention{Attention: p})
}

func addAttentionProblems(all map[string]problem) {
	masked, wide := selfAttention(32, 512, 128), selfAttention(4096, 1000, 200)
	masked.Layout, masked.Mask, masked.MaskDims = dnndriver.PackedQKV, f32, [4]int{32, 1, 1, 512}
	wide.DType, wide.Backward, wide.Statistics, wide.Causal = bf16, true, true, true
	all["attention/masked"], all["attention/huge-backward"] = masked, wide
	all["attention/spans"] = joined.Spans{DType: f16, Rows: 8000, Keys: 1000}
	spanned := plainly(masked)
	spanned.Spans, spanned.Cap, spanned.MaskDims = true, 50, [4]int{8, 1, 512, 512}
	all["attention/spanned"] = spanned
	window := selfAttention(128, 49, 32)
	window.KeyHeads, window.Mask, window.MaskDims = 12, f16, [4]int{4, 12, 49, 49}
	all["attention/window"] = window
	cached := selfAttention(4, 2048, 64)
	cached.Queries, cached.Causal = 3, true
	all["attention/ragged"] = joined.PlainAttention(dnndriver.RaggedAttention{Attention: cached, Lengths: executor.I64}).InPages(999, 16)
}

func TestShortTilesComeFirstWhileTallOnesWouldLeaveUnitsIdle(t *testing.T) {
	assert.Equal(t, "portable/flash16", Attention(device, plainly(selfAttention(1, 128, 64)))[0].Name)
	assert.Equal(t, "portable/flash64", Attention(device, plainly(selfAttention(32, 128, 64)))[0].Name)
	assert.Len(t, Attention(device, plainly(selfAttention(32, 1, 64))), 1)
}

func TestVeryWideHeadsHaveOnlyFallbacks(t *testing.T) {
	assert.False(t, Attention(device, plainly(selfAttention(1, 128, 256)))[0].Fallback)
	assert.True(t, Attention(device, plainly(selfAttention(1, 128, 512)))[0].Fallback)
}
