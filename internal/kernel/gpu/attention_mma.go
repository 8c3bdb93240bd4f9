package gpu

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

// tiledAttention is attention on the tile layer, for src/attention_mma.h.
type tiledAttention struct {
	joined.Attention
	family
	desc driver.Description
	// anyLength makes the source the same for any number of keys.
	anyLength bool
}

// walk is how a block works: each of its warps owns some rows or keys, and meets step of the other kind at a time.
type walk struct{ warpRows, step int }

const attentionWarps = 4

func (s walk) own() int { return attentionWarps * s.warpRows }

// attentionOnMatrixUnits lists the candidates, likeliest first, where the device, the type and the sizes allow.
func attentionOnMatrixUnits(desc driver.Description, p joined.Attention) (candidates []driver.Candidate) {
	f, ok := familyFor(desc, p.DType)
	if p.AllowTF32 {
		f, ok = familyForTF32(desc)
	}
	a, widest := tiledAttention{p, f, desc, false}, 256
	if p.Backward || !f.roomy {
		widest = 128
	}
	if p.Backward && !a.inChunks() {
		widest = 64
	}
	// Positions are counted in an i32, with room for sums of two.
	if !ok || !a.copiable() || a.width() > widest || max(a.rows(), p.Keys) > math.MaxInt32/4 {
		return nil
	}
	candidates = append(a.decoders(), a.windows()...)
	for _, s := range a.walks() {
		if a.shared(s) > desc.SharedMemory {
			continue
		}
		if splits := a.splits(s); splits > 1 {
			candidates = append(candidates, a.candidate(s, splits))
		}
		candidates = append(candidates, a.candidate(s, 1))
	}
	return candidates
}

func (a tiledAttention) rows() int  { return a.Queries * (a.Heads / a.KeyHeads) }
func (a tiledAttention) pairs() int { return a.Batch * a.KeyHeads }
func (a tiledAttention) width() int { return max(a.KeySize, a.ValueSize) }

// vec is the most elements of a head that one access can move.
func (a tiledAttention) vec() int { return packLength(a.DType, a.KeySize|a.ValueSize) }

// inChunks reports whether heads go straight to shared memory. Others pass through registers.
func (a tiledAttention) inChunks() bool { return a.vec()*a.DType.Size() == packBytes }

// copiable reports whether heads can be copied in chunks, or as pairs of halves.
func (a tiledAttention) copiable() bool {
	return min(a.KeySize, a.ValueSize) >= chunk && (a.inChunks() || a.DType.Size() == 2 && a.vec() > 1)
}

// merges reports whether the keys of a row can be shared out. Partials are merged four columns at a time.
func (a tiledAttention) merges() bool { return !a.Backward && a.vec() >= 4 }

func (a tiledAttention) blocks(s walk, length int) int { return a.pairs() * ceilDiv(length, s.own()) }

// walks lists those that fit the registers. Warps of 32 rows read shared memory half as much as those of 16, which
// make more blocks.
func (a tiledAttention) walks() []walk {
	small, tall := walk{16, 64}, walk{32, 64}
	if a.width() > 128 || !a.roomy || a.Backward && a.padded(a.width()) > 128 {
		small.step = 32
	}
	if a.Backward && !a.roomy {
		small.step = 16
	}
	if a.Backward || a.width() > 64 && a.Mask != 0 {
		tall.step = 32
	}
	switch blocks := a.blocks(tall, a.rows()); {
	case !a.roomy || !a.inChunks() || a.width() > 128 || a.Backward && a.width() > 64, a.rows() <= small.own() || blocks < a.desc.ComputeUnits/8:
		return []walk{small}
	case blocks < a.desc.ComputeUnits || a.AllowTF32:
		return []walk{small, tall}
	}
	return []walk{tall, small}
}

// rowBytes is the shared memory that a key and its value take.
func (a tiledAttention) rowBytes() int { return a.padded(a.KeySize) + a.padded(a.ValueSize) }

// padded is the shared memory that a vector takes.
func (a tiledAttention) padded(size int) int { return ceilDiv(size, side) * side * a.DType.Size() }

func (a tiledAttention) shared(s walk) int {
	key, value := a.padded(a.KeySize), a.padded(a.ValueSize)
	if a.Backward {
		return (s.own() + 2*s.step) * (key + value)
	}
	return s.own()*key + s.step*(key+value)
}

// splits returns how many blocks should share the keys of a row to fill the device.
func (a tiledAttention) splits(s walk) int {
	const fewestKeys, mostSplits = 128, 64
	if !a.merges() {
		return 1
	}
	return min(residentTiles*a.desc.ComputeUnits/a.blocks(s, a.rows()), a.Keys/fewestKeys, mostSplits)
}

// candidate builds, in haste, a form that does not depend on the sizes: small warps, with split keys for one query.
func (a tiledAttention) candidate(s walk, splits int) driver.Candidate {
	c := a.exactly(s, splits)
	exact := c.Build
	c.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		if !haste.On(ctx) {
			return exact(ctx, load)
		}
		general, small, splits := a, slices.MinFunc(a.walks(), func(x, y walk) int { return x.warpRows - y.warpRows }), 1
		if general.anyLength = true; a.Queries == 1 && a.merges() {
			splits = max(a.splits(small), 2)
		}
		return general.exactly(small, splits).Build(haste.AnySize(ctx), load)
	}
	return c
}

func (a tiledAttention) exactly(s walk, splits int) driver.Candidate {
	prog := a.program(fmt.Sprintf("mma%dx%d", s.own(), s.step), a.constantsFor(s, attentionWarps, a.shared(s)))
	threads := attentionWarps * a.lanes
	if a.Backward {
		prog.files, prog.signature.operands = append(prog.files, "attention_mma_backward.cu"), 11
		prog.workspace = a.pairs() * a.rows() * 8
		return prog.candidateOf([]launcher.Launch{
			prog.sized(launch{"mma_query_gradients", a.blocks(s, a.rows()), threads}, a.shared(s), a.sizes(splits)...),
			prog.sized(launch{"mma_key_gradients", a.blocks(s, a.Keys), threads}, a.shared(s), a.sizes(splits)...),
		})
	}
	prog.files, prog.constants["SPLIT"] = append(prog.files, "attention_mma_softmax.h", "attention_mma_forward.cu"), splits > 1
	attend := prog.sized(launch{"mma_attend", a.blocks(s, a.rows()) * splits, threads}, a.shared(s), a.sizes(splits)...)
	if splits == 1 {
		return prog.candidateOf([]launcher.Launch{attend})
	}
	prog.name += "-split"
	return a.merging(prog, attend, splits)
}

func (a tiledAttention) program(name string, constants csource.Constants) program {
	return program{
		name: name, files: append(a.files(), "attention_scores.h", "attention_mma.h"),
		signature: signature{operands: 9, workspace: true}, constants: constants,
	}
}

// sizes returns the kernels' last arguments.
func (a tiledAttention) sizes(splits int) []int {
	mask, spans := a.MaskStrides(), a.SpanStrides()
	sizes := []int{a.Batch, a.Queries, a.Keys, a.Diagonal, mask[0], mask[1], mask[2]}
	for _, view := range []dnndriver.HeadView{a.Q, a.K, a.V, a.Y} {
		sizes = append(sizes, view.Offset, view.Batch, view.Head)
	}
	if sizes = append(sizes, spans[:]...); a.Backward {
		return sizes
	}
	return append(sizes, splits)
}

// partial is the size in bytes of what a split leaves for a row, PARTIAL in the kernels.
func (a tiledAttention) partial() int { return (a.ValueSize + 8) * 4 }

// merging follows a launch whose splits leave their partials in the workspace with one that merges them.
func (a tiledAttention) merging(prog program, attend launcher.Launch, splits int) driver.Candidate {
	rows, threads := a.pairs()*a.rows(), attend.Dims.Block.X
	merge := prog.sized(launch{"mma_attend_merge", ceilDiv(rows*a.ValueSize/4, threads), threads}, 0, a.sizes(splits)...)
	prog.workspace, merge.Options.Programmatic = splits*rows*a.partial(), attend.Options.Programmatic
	return prog.candidateOf([]launcher.Launch{attend, merge})
}

func (a tiledAttention) constantsFor(s walk, warps, shared int) csource.Constants {
	q, k, v, y := a.Views()
	mask := a.MaskStrides()
	constants := merge(a.constants(shared), csource.Constants{
		"T": a.DType, "Index": csource.Index(a.Reach()),
		"HEADS": a.Heads, "KEY_HEADS": a.KeyHeads, "KEY_SIZE": a.KeySize, "VALUE_SIZE": a.ValueSize, "SCALE": a.Scale,
		"K_OPERAND": k.Operand, "V_OPERAND": v.Operand, "CAP": a.Cap,
		"CAUSAL": a.Causal, "STATISTICS": a.Statistics, "RAGGED": a.Lengths != 0, "Length": cmp.Or(a.Lengths, executor.I32),
		"PAGES": a.Pages, "PAGE_SIZE": max(a.PageSize, 1), "SPANS": a.Spans, "MASK_PERIOD": a.MaskPeriod(),
		"MASKED": a.Mask != 0, "Mask": cmp.Or(a.Mask, a.DType), "MASK_ROWS": mask[1]|mask[2] != 0, "MASK_KEYS": mask[3] != 0, "MASK_VEC": 1,
		"WARPS": warps, "WARP_ROWS": s.warpRows, "STEP": s.step, "RESIDENT": residentTiles, "HEAD_VEC": a.vec(),
	})
	if mask[3] != 0 && !a.anyLength {
		constants["MASK_VEC"] = min(packLength(a.Mask, a.Keys), 2)
	}
	for name, view := range map[string]dnndriver.HeadView{"Q": q, "K": k, "V": v, "Y": y} {
		constants[name+"_POSITION"] = view.Position
	}
	return constants
}
