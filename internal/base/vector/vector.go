// Package vector holds the host's inner loops, in assembly for AVX2, AVX-512 and NEON and in plain Go. It uses the best
// instruction set that the processor has. The plain Go is the reference, and serves other processors.
//
// No kernel touches memory outside the elements that it is given. Functions check the lengths of slices, but trust
// tables of offsets. NaN and infinity propagate as they do in Go.
package vector

//go:generate go run ../../../tools/vectorgen

import (
	"sync"
	"sync/atomic"
)

// kernels is the inner loops of one instruction set.
type kernels struct {
	name string
	// vectorBytes is the size of a vector, and panelBytes the width of a product's panel.
	vectorBytes, panelBytes int
	// multipliesBytes says that the processor can run byteTiles.
	multipliesBytes bool

	tiles32, byteTiles    tiles[float32]
	tiles64               tiles[float64]
	gather                func(dst []float32, stride int, src []float32, rows []int, n int)
	gatherF16, gatherBF16 func(dst []float32, stride int, src []uint16, rows []int, n int)
	transpose             func(dst []float32, stride int, src []float32, columns []int, n int)
	toF16, toBF16         func(dst []uint16, x []float32)
	stream                func(dst, src []byte)
	finish                func(dst []float32, dstStride int, src []float32, srcStride, rows, columns int,
		rowBias, columnBias, residual []float32, scale, low, high float32)
	slides [folds]slideKernel

	unary                     [functions]func(dst, x []float32)
	binary                    [operators]func(dst, x, y []float32)
	rescale                   func(dst, x []float32, centre, scale float32)
	mulAdd                    func(dst, x, y, z []float32)
	fill                      func(dst []float32, value float32)
	gradient                  [gradients]func(dst, dy, x []float32)
	accumulate                func(totals []float64, x []float32)
	fourDotsF16, fourDotsBF16 func(dst, x []float32, y []uint16, starts []int, ahead int)
	fourDots                  func(dst, x, y []float32, starts []int, ahead int)
	exponentiate              func(dst, x []float32, stride, n int, tops, sums []float32)
	largest, least            func(x []float32) float32
	sum, squares              func(x []float32, centre float32) float32
	dot                       func(x, y []float32) float32

	normalise       func(n, mask int, centre, factor, offset, dst, x, bounds []float32, streams int)
	moments         func(n, mask int, centre, factor, offset, first, second, x []float32)
	gradientMoments func(n, mask int, centre, factor, offset, first, second, x, dy []float32, gate float32)
	inputGradient   func(n, mask int, centre, factor, offset, dst, x, dy, slope, shift []float32, streams int, gate float32)

	// These are by the width of the codes, and then 1 if they are signed.
	decode      [9][2]decodeKernel
	codeDots    [9][2]dotsKernel
	addMultiple func(dst, x []int32, factor int32)
	scaleSums   func(dst []float32, sums []int32, scale, bias []float32, low, high float32)
	toBytes     func(dst []byte, x []float32, zero int32)
}

var (
	found   []*kernels
	finding sync.Once
	forced  atomic.Pointer[kernels]
)

// sets lists those that this processor can run, from the slowest. A program that never asks links none of them.
func sets() []*kernels {
	finding.Do(func() {
		plain := newSet("go", usePlainElements, usePlainGradients, usePlainMoves, usePlainProducts, usePlainSlides, usePlainNorms, usePlainCodes)
		found = append([]*kernels{plain}, processorSets()...)
	})
	return found
}

func newSet(name string, fillers ...func(*kernels)) *kernels {
	k := &kernels{name: name}
	for _, fill := range fillers {
		fill(k)
	}
	return k
}

func withByteProducts(present bool) func(*kernels) {
	return func(k *kernels) { k.multipliesBytes = present }
}

func active() *kernels {
	if k := forced.Load(); k != nil {
		return k
	}
	all := sets()
	return all[len(all)-1]
}

// Set names the instruction set in use.
func Set() string { return active().name }

// EachSet yields the name of each instruction set that this processor can run, and meanwhile forces the whole process
// to use it. It is for tests. No work may be under way between turns, and panels packed in one turn fit no other.
func EachSet(yield func(name string) bool) {
	defer forced.Store(forced.Load())
	for _, k := range sets() {
		if forced.Store(k); !yield(k.name) {
			return
		}
	}
}
