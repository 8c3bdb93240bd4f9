package compute

import (
	"math/bits"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// philox is the state of a Philox4x32-10 generator.
type philox struct{ seed, sequence, offset uint64 }

// takeBlocks returns the generator at p as it is, and advances it.
func takeBlocks(p driver.Ptr, blocks int) philox {
	state := &hostmem.Slice[philox](p, 1)[0]
	taken := *state
	state.offset += uint64(blocks)
	return taken
}

// block returns the i'th block from the offset on.
func (g philox) block(i int) [4]uint32 {
	counter := g.offset + uint64(i)
	c0, c1, c2, c3 := uint32(counter), uint32(counter>>32), uint32(g.sequence), uint32(g.sequence>>32)
	key0, key1 := uint32(g.seed), uint32(g.seed>>32)
	for range 10 {
		high0, low0 := bits.Mul32(0xd2511f53, c0)
		high1, low1 := bits.Mul32(0xcd9e8d57, c2)
		c0, c1, c2, c3 = high1^c1^key0, low1, high0^c3^key1, low0
		key0, key1 = key0+0x9e3779b9, key1+0xbb67ae85
	}
	return [4]uint32{c0, c1, c2, c3}
}

// eachRandomPiece visits the pieces of [0, n) concurrently, for work of which a random word is a part.
func eachRandomPiece(n int, visit func(span, *scratch)) {
	const cost = 8
	withScratch(ceilDiv(n, pieceSize), elementGrain/(pieceSize*cost), func(i int, s *scratch) { visit(piece(i, pieceSize, n), s) })
}

// Dropout is the forward pass of dropout.
func Dropout(p dnndriver.Dropout, args Args) {
	g := takeBlocks(args.Operands[0], ceilDiv(p.Count, 4))
	x, y := floats(p.DType, args.Operands[1], p.Count), floats(p.DType, args.Operands[2], p.Count)
	var mask []bool
	if p.Mask {
		mask = hostmem.Slice[bool](args.Operands[3], p.Count)
	}
	eachRandomPiece(p.Count, func(part span, s *scratch) {
		out := y.target(part, &s.y)
		var words [4]uint32
		for i, v := range x.view(part, &s.x) {
			if i%4 == 0 {
				words = g.block((part.start + i) / 4)
			}
			keep := int64(words[i%4]) >= p.Threshold
			if out[i] = zeroIf(!keep, v*p.Factor); p.Mask {
				mask[part.start+i] = keep
			}
		}
		y.store(part.start, out)
	})
}
