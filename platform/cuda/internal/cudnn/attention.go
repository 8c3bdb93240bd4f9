package cudnn

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

// The forms of attention's backward pass.
const (
	// atomic adds up DQ in float32 as its parts come.
	atomic form = "atomic/"
	// ordered is deterministic, at the price of more workspace.
	ordered form = "ordered/"
)

// Attention returns the likeliest fused engines, or else one candidate that says why there is none.
func (l *Library) Attention(p joined.Attention) []driver.Candidate {
	version, err := getVersion()
	if err == nil {
		err = cmp.Or(checkAttention(p, version), checkArchitecture(p, version, l.major))
	}
	if err != nil {
		return declined(err)
	}
	return l.offer(p, attentionRecipes(p, version, l.major)...)
}

func checkAttention(p joined.Attention, version uint64) error {
	switch {
	case version < 91200:
		return errs.Unsupported("fused attention needs cuDNN 9.12")
	case p.DType == executor.F32:
		return errs.Unsupported("cuDNN's fused attention takes only half types")
	case p.Cap != 0 || p.Lengths != 0 || p.MaskPeriod() != 0:
		return errs.Unsupported("cuDNN is given no cap on the scores, no lengths and no mask that repeats")
	case p.KeySize%8 != 0 || p.ValueSize%8 != 0 || max(p.KeySize, p.ValueSize) > 256:
		return errs.Unsupported("cuDNN takes only head sizes that are multiples of 8, up to 256")
	case p.Scale < 0:
		return errs.Unsupported("cuDNN's results are NaN under a negative scale")
	case p.Diagonal < 0:
		return errs.Unsupported("cuDNN takes no negative diagonal")
	case p.Keys == 1 || p.MaskDims[3] == 1:
		return errs.Unsupported("cuDNN's fused attention needs more than one key, in the mask too")
	case p.Backward && p.Mask != 0 && (p.MaskDims[0] > 1 || p.MaskDims[2] < p.Queries):
		return errs.Unsupported("cuDNN's backward pass is wrong under a mask like [batch, 1, 1, keys]")
	case p.Reach() > math.MaxInt32:
		return errs.Unsupported("not all of cuDNN's engines index past 2^31 elements")
	case max(p.Batch, p.Heads) > math.MaxUint16:
		// They are a grid's second and third axes. An engine builds, and then fails as it runs.
		return errs.Unsupported("cuDNN's fused attention takes at most 65535 batches and as many heads")
	}
	return nil
}

// The first parts of the compute capabilities.
const ampere, hopper, blackwell = 8, 9, 10

// checkArchitecture applies the limits that cuDNN leaves to its front end, which we do not use.
func checkArchitecture(p joined.Attention, version uint64, major int) error {
	narrow := max(p.KeySize, p.ValueSize) <= 128
	switch {
	case major < ampere:
		return errs.Unsupported("cuDNN's fused attention needs sm_80 or later")
	case !p.Backward || narrow:
		return nil
	case major == hopper:
		if version < 91300 && p.KeySize > 128 && p.KeySize < 192 && p.ValueSize > 64 && p.ValueSize < 128 {
			return errs.Unsupported("cuDNN's backward pass needs 9.13 for keys of %d with values of %d", p.KeySize, p.ValueSize)
		}
		return nil
	case major == blackwell && p.KeySize == 192 && p.ValueSize == 128:
		return nil
	}
	return errs.Unsupported("cuDNN's backward pass takes head sizes up to 128 on this GPU")
}

func attentionRecipes(p joined.Attention, version uint64, major int) []recipe {
	faithful := func(e engine) bool { return !slices.Contains(e.numerics, noteReducedPrecision) }
	if !p.Backward {
		return []recipe{{quota: quota{direct, 2, 3}, faithful: faithful, spell: func(n *network) { newAttentionGraph(n, p).forward() }}}
	}
	// Up to this version, a last block of keys that is not whole is handled rightly only under a padding mask.
	stateLengths := version <= 91500 && p.Keys%128 != 0
	in := func(f form, most int) recipe {
		return recipe{
			quota: quota{f, most, most}, faithful: faithful, nondeterministic: f == atomic,
			spell: func(n *network) { newAttentionGraph(n, p).backward(f, stateLengths) },
		}
	}
	if major != hopper {
		// Only there is the ordered form enough for determinism. Blackwell needs one engine with set knobs as well.
		return []recipe{in(atomic, 2)}
	}
	return []recipe{in(atomic, 2), in(ordered, 1)}
}
