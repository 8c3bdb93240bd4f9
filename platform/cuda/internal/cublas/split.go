package cublas

import (
	"cmp"
	"math/bits"
	"unsafe"

	"github.com/streamexec/streamexec/internal/native/cabi"
)

var (
	algorithmCan = cabi.Func5[*algorithm, capability, unsafe.Pointer, uint64, *uint64](LtAPI, "cublasLtMatmulAlgoCapGetAttribute")
	algorithmSet = cabi.Func4[*algorithm, algorithmAttribute, unsafe.Pointer, uint64](LtAPI, "cublasLtMatmulAlgoConfigSetAttribute")

	algorithmCheck = cabi.Func8[
		ltHandle, matmulDesc,
		layout, layout, layout, layout, // A, B, C, D
		*algorithm, *suggestion,
	](LtAPI, "cublasLtMatmulAlgoCheck")
)

// splits returns the numbers of blocks worth sharing each tile's terms among, if the tiles alone are too few for a
// large device. They are powers of two around the number that would fill it.
func (p product) splits() (splits []int32) {
	const (
		blocksToFill = 128
		fewestTerms  = 256 // for each block
	)
	tiles := p.batch * ((p.m + 127) / 128) * ((p.n + 63) / 64)
	filling := 1 << bits.Len(uint(blocksToFill/tiles))
	for split := min(2*filling, 1<<bits.Len(uint(p.k/fewestTerms))/2); split >= 2 && tiles < blocksToFill && len(splits) < 3; split /= 2 {
		// The library's own check passes an uneven split, whose result is then wrong (cuBLASLt 13.1, 4104 terms in 16).
		if p.k%(split*termsInBlock) == 0 {
			splits = append(splits, int32(split))
		}
	}
	return splits
}

// termsInBlock is how many terms the kernels take at a time.
const termsInBlock = 64

// splitVariants returns the likeliest algorithms that can split their terms, split in other ways than the heuristic
// chose. Their partial sums are in the type of the arithmetic, and are added in a fixed order.
func splitVariants(h ltHandle, d *description, p product, suggestions []suggestion) (variants []suggestion) {
	const mostBases = 2
	splits, bases := p.splits(), 0
	for _, base := range suggestions {
		if len(splits) == 0 || bases == mostBases {
			break
		}
		if base.State != 0 || !base.Algorithm.canSplit() {
			continue
		}
		bases++
		for _, split := range splits {
			var v suggestion
			a := base.Algorithm
			// A failure means only that this variant does not exist.
			err := cmp.Or(set(algorithmSet, &a, algorithmSplit, split), set(algorithmSet, &a, algorithmReduction, uint32(reduceInComputeType)),
				algorithmCheck(h, d.desc, d.left, d.right, d.out, d.out, &a, &v))
			if v.Algorithm = a; err == nil && v.Workspace <= largeWorkspace {
				variants = append(variants, v)
			}
		}
	}
	return variants
}

func (a *algorithm) canSplit() bool {
	var supported, reductions uint32
	err := cmp.Or(algorithmCan(a, canSplit, unsafe.Pointer(&supported), 4, new(uint64)),
		algorithmCan(a, canReduce, unsafe.Pointer(&reductions), 4, new(uint64)))
	return err == nil && supported != 0 && reductions&reduceInComputeType != 0
}
