package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// Softmax normalises exponentials along an axis.
func Softmax(p dnndriver.Softmax, args Args) {
	const cacheLine, expCost = 16, 4
	outer, count, inner := p.Channels.Outer, p.Channels.Count, p.Channels.Inner
	x, y := floats(p.DType, args.Operands[0], outer*count*inner), floats(p.DType, args.Operands[1], outer*count*inner)
	width := min(max(pieceSize/count, cacheLine), inner)
	across := ceilDiv(inner, width)
	withScratch(outer*across, ceilDiv(elementGrain, count*width*expCost), func(i int, s *scratch) {
		lanes := piece(i%across, width, inner)
		offset := i/across*count*inner + lanes.start
		if inner == 1 {
			at := span{offset, offset + count}
			results := y.target(at, &s.y)
			softmax(results, x.view(at, &s.x), p.Log, &s.extra)
			y.store(offset, results)
			return
		}
		// A tile is transposed, so that the axis lies along its rows, and then transposed back.
		source := x.strided(offset, inner).transposed()
		tile := source.block(span{0, lanes.len()}, span{0, count}, &s.x, &s.aTables)
		for lane := range tile.rows {
			softmax(tile.row(lane), tile.row(lane), p.Log, &s.extra)
		}
		source = tile.view().transposed()
		tile = source.block(span{0, count}, span{0, lanes.len()}, &s.y, &s.aTables)
		for r := range count {
			y.store(offset+r*inner, tile.row(r))
		}
	})
}

// softmax writes to y, which may be x.
func softmax(y, x []float32, logarithm bool, b *buffer) {
	temporary := room[float32](b, 2+len(y))
	top, sum, powers := temporary[:1], temporary[1:2], temporary[2:]
	if !logarithm {
		vector.Exponentiate(y, x, 0, len(y), top, sum)
		vector.Rescale(y, y, 0, 1/sum[0])
		return
	}
	vector.Exponentiate(powers, x, 0, len(y), top, sum)
	vector.Rescale(y, x, top[0], 1)
	vector.Rescale(y, y, float32(math.Log(float64(sum[0]))), 1)
}
