package gpu

import (
	"cmp"
	"fmt"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// Attention offers attention that keeps no score matrix in memory. With Lengths it offers one candidate that is no
// fallback, since a trial, whose lengths are 0, could not tell two apart.
func Attention(desc driver.Description, p joined.Attention) []driver.Candidate {
	tiles := attentionTiles(desc, p.Attention)
	if p.Lengths == 0 {
		return withPlainAttention(attentionOnMatrixUnits(desc, p), p, tiles...)
	}
	p.Diagonal -= p.Queries // The kernel adds the length.
	tiled := attentionOnMatrixUnits(desc, p)
	return withPlainAttention(tiled[:min(len(tiled), 1)], p, tiles[0])
}

// withPlainAttention adds the kernels that leave the matrix units idle, as fallbacks if others use them.
// They take the dot products again for each part of a wide head, where stored scores do better.
func withPlainAttention(candidates []driver.Candidate, p joined.Attention, tiles ...int) []driver.Candidate {
	const widest = 256
	outdone := len(candidates) > 0 || p.ValueSize > widest
	for _, own := range tiles {
		prog := attention(p, own)
		prog.fallback = outdone
		candidates = append(candidates, prog.candidate())
	}
	return candidates
}

// attentionTiles lists how many queries or keys a block might own, likeliest first.
func attentionTiles(desc driver.Description, p dnndriver.Attention) []int {
	const short, tall = 16, 64
	switch {
	case p.Queries <= short:
		return []int{short}
	case p.Batch*p.Heads*ceilDiv(p.Queries, tall) >= desc.ComputeUnits: // Tall tiles read less, and short ones make more blocks.
		return []int{tall, short}
	}
	return []int{short, tall}
}

// attention is the program in which each block owns a number of queries or keys.
func attention(p joined.Attention, own int) program {
	const span = 128 // SPAN in src/attention.h
	over := func(kernel string, heads, length, width int) launch {
		return launch{kernel, p.Batch * heads * ceilDiv(length, own) * ceilDiv(width, span), blockSize}
	}
	prog := program{
		name: fmt.Sprintf("flash%d", own), files: []string{"attention_scores.h", "attention.h", "attention_forward.cu"}, signature: signature{operands: 9},
		constants: merge(attentionConstants(p), csource.Constants{
			"ROWS": own / 16, "RAGGED": p.Lengths != 0, "Length": cmp.Or(p.Lengths, executor.I32),
		}),
		launches: []launch{over("attend", p.Heads, p.Queries, p.ValueSize)},
	}
	if p.Backward {
		prog.files[2], prog.signature.operands = "attention_backward.cu", 10
		prog.launches = []launch{
			over("query_gradients", p.Heads, p.Queries, p.KeySize), over("key_gradients", p.KeyHeads, p.Keys, max(p.KeySize, p.ValueSize)),
		}
	}
	prog.general = func() program {
		general := attention(p, map[bool]int{true: 16, false: 64}[p.Queries == 1]).withSizes(
			"BATCH", "QUERIES", "KEYS", "AHEAD", "BEHIND", "MASK_BATCH", "MASK_HEAD", "MASK_QUERY", "MASK_KEY")
		for _, name := range []string{"Q", "K", "V", "Y"} {
			general = general.withSizes(name+"_OFFSET", name+"_BATCH", name+"_HEAD")
		}
		return general
	}
	return prog
}

func attentionConstants(p joined.Attention) csource.Constants {
	q, k, v, y := p.Views()
	mask := p.MaskStrides()
	constants := csource.Constants{
		"T": p.DType, "Mask": cmp.Or(p.Mask, p.DType), "VEC": min(packLength(p.DType, p.KeySize|p.ValueSize), 4),
		"Index": csource.Index(p.Reach(), 2*(p.Queries+p.Keys)),
		"BATCH": p.Batch, "HEADS": p.Heads, "KEY_HEADS": p.KeyHeads, "QUERIES": p.Queries, "KEYS": p.Keys,
		"KEY_SIZE": p.KeySize, "VALUE_SIZE": p.ValueSize, "SCALE": p.Scale,
		"K_OPERAND": k.Operand, "V_OPERAND": v.Operand, "CAP": p.Cap, "STATISTICS": p.Statistics,
		// Index may be unsigned, so the diagonal is given as a difference.
		"CAUSAL": p.Causal, "AHEAD": max(p.Diagonal, 0), "BEHIND": max(-p.Diagonal, 0),
		"PAGES": p.Pages, "PAGE_SIZE": max(p.PageSize, 1),
		"MASKED": p.Mask != 0, "MASK_PERIOD": p.MaskPeriod(), "MASK_BATCH": mask[0], "MASK_HEAD": mask[1], "MASK_QUERY": mask[2], "MASK_KEY": mask[3],
	}
	for name, view := range map[string]dnndriver.HeadView{"Q": q, "K": k, "V": v, "Y": y} {
		constants[name+"_OFFSET"], constants[name+"_BATCH"] = view.Offset, view.Batch
		constants[name+"_HEAD"], constants[name+"_POSITION"] = view.Head, view.Position
	}
	return constants
}
