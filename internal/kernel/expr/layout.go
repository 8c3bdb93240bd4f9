package expr

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/csource"
)

// accessBytes is the widest access that a GPU thread can make, and the alignment of every operand.
const accessBytes = 16

// layout shares a simplified program's points among threads.
type layout struct {
	name            string
	walk            string // the file that defines walk
	constants       csource.Constants
	threads, blocks int
	pack            int
	// rowAxis and staged are set for a tiled walk. staged has the pack width of each input that is turned.
	rowAxis int
	staged  map[int]int
}

// axesOf returns a view's own dimensions, innermost first. They may merge where another operand's do not.
func (p *Program) axesOf(v View) (axes []Axis) {
	for d, size := range slices.Backward(p.Dims) {
		if last := len(axes) - 1; last >= 0 && v.Strides[d] == axes[last].Size*axes[last].Stride {
			axes[last].Size *= size
		} else {
			axes = append(axes, Axis{size, v.Strides[d]})
		}
	}
	return axes
}

// linear reports whether each pack of n points lies along the view's innermost axis.
func (p *Program) linear(v View, n int) bool {
	axes := p.axesOf(v)
	return len(axes) == 1 || axes[0].Size%n == 0
}

// whole reports whether each pack of n points is contiguous and aligned.
func (p *Program) whole(v View, n int) bool {
	axes := p.axesOf(v)
	alignment := min(n, accessBytes/v.Shape.DType.Size())
	return p.linear(v, n) && axes[0].Stride == 1 && v.Offset%alignment == 0 &&
		!slices.ContainsFunc(axes[1:], func(a Axis) bool { return a.Stride%alignment != 0 })
}

// streams reports whether a view has an element for each point, so that it comes from memory and not from a cache.
func (v View) streams() bool { return !slices.Contains(v.Strides, 0) }

// packWidth returns the points that a thread takes at once. It suits the widest operand, since a pack longer than
// one access would leave gaps between the accesses of neighbouring threads.
func (p *Program) packWidth() int {
	n := p.widestPack()
	for n > 1 && !p.whole(p.Outputs[0].View, n) {
		n /= 2
	}
	return n
}

func (p *Program) widestPack() int {
	n := accessBytes
	for _, v := range p.Operands() {
		if v.streams() {
			n = min(n, accessBytes/v.Shape.DType.Size())
		}
	}
	return n
}

// pointBytes returns the memory traffic of one point.
func pointBytes(views []View) (bytes int) {
	for _, v := range views {
		if v.streams() {
			bytes += v.Shape.DType.Size()
		}
	}
	return bytes
}

// layouts returns the layouts that are worth trying, likeliest first.
func (p *Program) layouts() []layout {
	if l, ok := p.tiledLayout(); ok {
		return []layout{l}
	}
	// A thread needs a full access in flight for the memory to be kept busy.
	pack, read := p.packWidth(), pointBytes(p.Inputs)
	if read == 0 {
		read = pointBytes(p.Operands())
	}
	repeats := min(ceilDiv(accessBytes, pack*read), 8)
	layouts := []layout{p.flatLayout(256, pack, repeats)}
	if p.worthTiming() {
		layouts = append(layouts, p.flatLayout(128, pack, 2*repeats), p.flatLayout(1024, pack, repeats))
	}
	return layouts
}

func (p *Program) worthTiming() bool {
	const manyBytes, fewNodes = 32 << 20, 64
	return p.Points() > manyBytes/max(pointBytes(p.Operands()), 1) && len(p.Nodes) <= fewNodes
}

func (p *Program) flatLayout(threads, pack, repeats int) layout {
	span := threads * pack * repeats
	full := p.Points() / span
	return layout{
		name: fmt.Sprintf("flat/%dx%d", threads, repeats), walk: "flat.h",
		threads: threads, blocks: full + ceilDiv(p.Points()%span, threads), pack: pack,
		constants: csource.Constants{"POINTS": p.Points(), "REPEATS": repeats, "FULL_BLOCKS": full, "FIRST_BLOCK": 0},
	}
}

const (
	// A plane with a shorter side or a smaller area would leave most of a tile idle, and is read through the cache.
	minTileSide              = 16
	minTileArea, maxTileArea = 1024, 4096
	// A tile shrinks to stay within tileBytes, which lets a multiprocessor hold all the blocks that it can run.
	// maxTileBytes leaves room for padding within the 48 KB that every GPU gives a block.
	tileBytes, maxTileBytes = 16 << 10, 32 << 10
)

// tiledLayout serves a program with an input that is contiguous along another axis than the first output is.
func (p *Program) tiledLayout() (layout, bool) {
	l := layout{name: "tiled", walk: "tiled.h", pack: p.packWidth(), staged: map[int]int{}}
	last, bytes := len(p.Dims)-1, 0
	for _, n := range p.Nodes {
		if n.Op != Load || l.staged[n.Input] > 0 {
			continue
		}
		v := p.Inputs[n.Input]
		d, size := slices.Index(v.Strides, 1), v.Shape.DType.Size()
		turns := d >= 0 && magnitude(v.Strides[last]) > 1 &&
			min(p.Dims[d], p.Dims[last]) >= minTileSide && p.Dims[d]*p.Dims[last] >= minTileArea
		if turns && (bytes == 0 || d == l.rowAxis) && (bytes+size)*minTileArea <= maxTileBytes {
			l.rowAxis, l.staged[n.Input], bytes = d, p.stagedWidth(v, d), bytes+size
		}
	}
	if bytes == 0 {
		return l, false
	}
	rows, columns := p.Dims[l.rowAxis], p.Dims[last]
	for columns%l.pack != 0 {
		l.pack /= 2
	}
	tileRows, tileColumns := tileShape(rows, columns, min(maxTileArea, max(minTileArea, tileBytes/bytes)))
	l.threads = tileRows * tileColumns / accessBytes
	l.blocks = p.Points() / (rows * columns) * ceilDiv(rows, tileRows) * ceilDiv(columns, tileColumns)
	l.constants = csource.Constants{
		"ROWS": rows, "MIDDLE": executor.Shape{Dims: p.Dims[l.rowAxis+1 : last]}.Len(), "COLUMNS": columns,
		"TILE_ROWS": tileRows, "TILE_COLUMNS": tileColumns,
	}
	return l, true
}

// tileShape returns the squarest tile, with powers of two for sides, that fits an area and is of use to a plane.
func tileShape(rows, columns, area int) (tileRows, tileColumns int) {
	tileRows, tileColumns = minTileSide, minTileSide
	for 2*tileRows*tileColumns <= area && (tileRows < rows || tileColumns < columns) {
		if tileColumns >= columns || tileRows < min(rows, tileColumns) {
			tileRows *= 2
		} else {
			tileColumns *= 2
		}
	}
	return tileRows, tileColumns
}

// stagedWidth returns the longest pack that can be read along a view's contiguous axis.
func (p *Program) stagedWidth(v View, along int) int {
	multiples := p.Dims[along] | v.Offset | accessBytes/v.Shape.DType.Size()
	for d, stride := range v.Strides {
		if d != along {
			multiples |= stride
		}
	}
	return multiples & -multiples
}
