package compute

import (
	"math"
	"runtime"

	"github.com/streamexec/streamexec/internal/base/parallel"
	"github.com/streamexec/streamexec/internal/base/vector"
)

const (
	// A block of B, of at most blockDepth rows and blockSize elements, stays in the second-level cache while at most
	// tileRows rows of A pass it.
	blockDepth, blockSize, tileRows = 256, 32 << 10, 264
	// With few rows, B is read once, and so should be read along its rows, only as many as the processor prefetches.
	streamDepth = 16
	// productGrain is the number of multiplications that pays for another goroutine.
	productGrain = 1 << 18
)

// product multiplies m×k by k×n. It reads A where it lies, and B in packed blocks.
type product[T float] struct {
	m, n, k int
	a, b    view[T]
	frozenB frozen
	// edges is set if A is a convolution's patches, parts of which lie outside the input.
	edges *edges
	// packed holds all of B's blocks, unless they are packed as they are needed.
	packed []T
}

// dots reports whether each result is best found on its own, from a row of A and a column of B that are both contiguous.
func (p *product[T]) dots() bool {
	_, single := any(T(0)).(float32)
	return single && p.thin() && p.b.rows == every(1)
}

// thin reports whether dots would suit the product, were B's columns contiguous.
func (p *product[T]) thin() bool {
	few := min(p.m, p.n) < 4 || p.m <= vector.TileRows && p.b.data.isHalf()
	return few && p.k >= 32 && p.edges == nil && p.a.columns == every(1)
}

// streams reports whether B is row-major, and is best read where it lies, since each element is loaded only once.
func (p *product[T]) streams() bool {
	packsOnce := p.frozenB.packs != nil && !p.b.data.isHalf()
	return p.m <= vector.TileRows && p.b.columns == every(1) && p.b.rows[0].count == 0 && !packsOnce && p.edges == nil
}

// blocking cuts the inner dimension into lines, and each line into blocks.
type blocking struct{ line, depth, perLine, count int }

func (p *product[T]) blocking() blocking {
	if p.k == 0 {
		return blocking{0, 1, 1, 1}
	}
	b := blocking{line: p.k}
	if p.edges != nil {
		b.line = p.edges.lineDepth()
	}
	if b.depth = evenly(b.line, blockDepth, 16); p.streams() {
		b.depth = streamDepth
	}
	b.perLine = ceilDiv(b.line, b.depth)
	b.count = p.k / b.line * b.perLine
	return b
}

func (b blocking) block(i int) span {
	return piece(i%b.perLine, b.depth, b.line).shift(i / b.perLine * b.line)
}

// widest returns the most columns in a block. One row uses each element once, so its block need not stay anywhere.
func (p *product[T]) widest() int {
	const forOneRow = 2048
	if p.m == 1 && p.frozenB.packs != nil {
		return forOneRow
	}
	panel, cuts, size := vector.PanelWidth[T](), p.blocking(), blockSize
	// Many short rows wait for memory, which serves whole rows best.
	if cuts.count == 1 && p.m > p.n {
		size *= 2
	}
	return size / max(cuts.depth, 16) / panel * panel
}

// origin is where one product of a batch finds its operands and its bias, and puts its results.
type origin struct{ a, b, bias, out int }

// runBatch computes a batch of such products on all processors. The rows of results lie stride apart.
func (p product[T]) runBatch(batch int, originOf func(i int) origin, e *epilogue[T], stride int) {
	if batch == 0 || p.m == 0 || p.n == 0 {
		return
	}
	if batch == 1 && p.frozenB.packs != nil && p.b.data.isHalf() && p.thin() && !p.dots() {
		at := originOf(0)
		p.b, at.b = p.halvesByColumn(at.b), 0
		originOf = func(int) origin { return at }
	}
	shared := borrowScratch()
	defer shared.release()
	packs, g := p.packAhead(batch, originOf, &shared.whole), p.grid(batch)
	tiles := g.down * g.across
	parallel.For(batch*tiles, ceilDiv(productGrain, max(g.height, vector.TileRows)*g.width*(p.k+8)), func(start, end int) {
		s, p := borrowScratch(), p
		defer s.release()
		for t := start; t < end; t++ {
			at := originOf(t / tiles)
			p.a.start, p.b.start, p.packed = at.a, at.b, packs[at.b]
			rows, columns := g.tile(t % tiles)
			_, next := g.tile((t + 1) % tiles)
			offset, firstBias := at.out+rows.start*stride+columns.start, at.bias+columns.start
			if e.biasByRow {
				firstBias = at.bias + rows.start
			}
			job := tile[T]{rows: rows, columns: columns, next: next, sums: roomForSums[T](&s.y, rows.len(), columns.len())}
			if p.dots() || !e.fitsKernel(columns.len()) {
				p.compute(&job, s)
				e.store(job.sums, offset, stride, firstBias, &s.extra)
				continue
			}
			job.ending = e.inKernel(offset, stride, firstBias)
			p.compute(&job, s)
			e.activate(matrix[T]{job.out.Data, rows.len(), columns.len(), stride})
		}
	})
}

// grid cuts an m×n result into tiles. No sum depends on it.
type grid struct{ m, n, height, width, down, across int }

func newGrid(m, n, height, width int) grid {
	return grid{m, n, height, width, ceilDiv(m, height), ceilDiv(n, width)}
}

// tile numbers the tiles so that neighbours share their part of the larger operand.
func (g *grid) tile(i int) (rows, columns span) {
	if g.m > g.n {
		return piece(i/g.across, g.height, g.m), piece(i%g.across, g.width, g.n)
	}
	return piece(i%g.down, g.height, g.m), piece(i/g.down, g.width, g.n)
}

// grid returns the one with which the busiest processor should finish first.
func (p *product[T]) grid(batch int) (best grid) {
	// Bringing an element into the cache takes about as long as this many multiplications.
	const loadCost = 16
	panel := vector.PanelWidth[T]()
	tallest := tileRows
	if p.frozenB.packs == nil {
		tallest *= 2
	}
	leastDown, leastAcross := ceilDiv(p.m, tallest), ceilDiv(p.n, p.widest())
	processors := min(runtime.GOMAXPROCS(0), ceilDiv(batch*max(p.m, vector.TileRows)*p.n*(p.k+8), productGrain))
	least := math.MaxInt
	for across := leastAcross; across <= min(leastAcross+processors-1, ceilDiv(p.n, panel)); across++ {
		width := roundUp(ceilDiv(p.n, across), panel)
		turns := ceilDiv(batch*leastDown*across, processors)
		for _, turns := range [...]int{turns, 2 * turns} {
			down := turns * processors / (batch * across)
			g := newGrid(p.m, p.n, roundUp(ceilDiv(p.m, down), vector.TileRows), width)
			height, width := min(g.height, p.m), min(width, p.n)
			// A processor that runs late delays the others by a part of a tile.
			cost := (8*ceilDiv(batch*g.down*g.across, processors) + min(processors-1, 1)) * (height*width + loadCost*(height+width))
			if cost < least {
				best, least = g, cost
			}
		}
	}
	return best
}

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }

// evenly returns a multiple of unit that cuts n into as few pieces as most does, with no runt.
func evenly(n, most, unit int) int { return roundUp(ceilDiv(n, ceilDiv(n, most)), unit) }

// roomForSums pads each row to whole vectors, which the kernels fill.
func roomForSums[T float](b *buffer, rows, columns int) matrix[T] {
	m := dense[T](b, rows, roundUp(columns, vector.Lanes[T]()))
	m.columns = columns
	return m
}

// into computes the whole product on this goroutine, in a matrix from roomForSums. With adds, it adds to what is there.
func (p product[T]) into(sums matrix[T], adds bool, s *scratch) {
	for columns := range (span{0, p.n}).pieces(p.widest()) {
		part := matrix[T]{sums.data[columns.start:], p.m, columns.len(), sums.stride}
		p.compute(&tile[T]{rows: span{0, p.m}, columns: columns, sums: part, adds: adds}, s)
	}
}
