package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// Embedding is either pass of looking up a table's rows.
func Embedding(p dnndriver.Embedding, args Args) {
	index := integers(p.Indices, args.Operands[1], p.Count)
	if p.Backward {
		embeddingGrad(p, args, index)
		return
	}
	size := p.Width * p.DType.Size()
	table, y := hostmem.Slice[byte](args.Operands[0], p.Rows*size), hostmem.Slice[byte](args.Operands[2], p.Count*size)
	withScratch(p.Count, ceilDiv(elementGrain, p.Width), func(i int, _ *scratch) {
		if row := index(i); row >= 0 && row < p.Rows {
			copy(y[i*size:][:size], table[row*size:])
		} else {
			clear(y[i*size:][:size])
		}
	})
}

func embeddingGrad(p dnndriver.Embedding, args Args, index func(int) int) {
	// Each row's uses form a linked list, in order.
	first, next := make([]int, p.Rows), make([]int, p.Count)
	fill(first, -1)
	for i := p.Count - 1; i >= 0; i-- {
		if row := index(i); row >= 0 && row < p.Rows {
			first[row], next[i] = i, first[row]
		}
	}
	dy, dTable := floats(p.DType, args.Operands[0], p.Count*p.Width), floats(p.DType, args.Operands[2], p.Rows*p.Width)
	withScratch(p.Rows, ceilDiv(elementGrain, p.Width), func(row int, s *scratch) {
		sum := room[float32](&s.y, p.Width)
		clear(sum)
		for i := first[row]; i >= 0; i = next[i] {
			for j, v := range dy.view(span{0, p.Width}.shift(i*p.Width), &s.x) {
				sum[j] += v
			}
		}
		dTable.store(row*p.Width, sum)
	})
}
