package vector

import (
	"math"
	"unsafe"
)

// Float is a type that products take.
type Float interface{ float32 | float64 }

// TileRows is the number of rows of a product that are computed together.
const TileRows = 6

// tiles has a kernel for 1, 2, 4 and 6 rows, and for half a panel and a whole one.
type tiles[T Float] [TileRows + 1][2]func(c []T, cStride int, a []T, rows, inner []int, b []T, bStride, panelStep, columns, adds int)

// PanelWidth returns the number of columns in a panel.
func PanelWidth[T Float]() int { return active().panelBytes / int(unsafe.Sizeof(T(0))) }

// Panels is a matrix cut into strips of PanelWidth columns. Stride is the distance between the rows of a panel, and Step
// that between panels.
type Panels[T Float] struct {
	Data         []T
	Stride, Step int
}

// Multiply sets c, or with adds increases it, by the product of two matrices. Element (i, l) of the first is
// a[rows[i]+inner[l]], so it can be any view of a tensor, a convolution's patches too. inner must not be empty.
// The rows of b and c must have room for columns rounded up to half a panel.
func Multiply[T Float](c []T, stride int, a []T, rows, inner []int, b Panels[T], columns int, adds bool) {
	k, width := active(), PanelWidth[T]()
	kernels, ok := any(&k.tiles32).(*tiles[T])
	if !ok {
		kernels = any(&k.tiles64).(*tiles[T])
	}
	halves := (columns + width/2 - 1) / (width / 2)
	whole, flag := halves/2*width, 0
	if adds {
		flag = 1
	}
	_ = c[(len(rows)-1)*stride+halves*width/2-1]
	_ = b.Data[(halves-1)/2*b.Step+(len(inner)-1)*b.Stride+(halves-1)%2*width/2+width/2-1]
	for i := 0; i < len(rows); {
		height := min(len(rows)-i, TileRows)
		if height > 1 {
			height &^= 1
		}
		c, rows := c[i*stride:], rows[i:i+height]
		if whole > 0 {
			kernels[height][1](c, stride, a, rows, inner, b.Data, b.Stride, b.Step, whole, flag)
		}
		if halves%2 != 0 {
			kernels[height][0](c[whole:], stride, a, rows, inner, b.Data[halves/2*b.Step:], b.Stride, b.Step, width/2, flag)
		}
		i += height
	}
}

// Ending is what follows a product: sums*Scale + RowBias + ColumnBias + Residual, clamped between Low and High.
// Any of the slices may be empty. Residual is laid out as the result is.
type Ending[T Float] struct {
	RowBias, ColumnBias, Residual []T
	Scale, Low, High              T
}

// Apply ends a matrix of sums, which has at least one element, and stores it in dst. That may be the sums, or Residual.
func (e Ending[T]) Apply(dst []T, dstStride int, sums []T, stride, rows, columns int) {
	last := (rows-1)*dstStride + columns - 1
	_, _ = dst[last], sums[(rows-1)*stride+columns-1]
	if short := func(s []T, n int) bool { return len(s) > 0 && len(s) < n }; short(e.RowBias, rows) ||
		short(e.ColumnBias, columns) || short(e.Residual, last+1) {
		panic("vector: an ending's operand is too short")
	}
	finish, ok := any(active().finish).(func([]T, int, []T, int, int, int, []T, []T, []T, T, T, T))
	if !ok {
		finish = plainFinish[T]
	}
	finish(dst, dstStride, sums, stride, rows, columns, e.RowBias, e.ColumnBias, e.Residual, e.Scale, e.Low, e.High)
}

// Tap is where one position of a window finds its pixel, and its weights.
type Tap struct{ X, W int }

// Fold is a way to combine the pixels under a window, channel by channel.
type Fold int

// The folds.
const (
	Weighted Fold = iota // Each tap has a weight for each channel.
	Scaled               // Each tap has one weight.
	Summed
	Greatest
	folds
)

// Slide fills dst with pixels of some adjacent channels. From each to the next, the window moves step elements along x.
func (f Fold) Slide(dst, x, w []float32, taps []Tap, channels, step int) {
	pixels := len(dst) / channels
	if len(taps) > 0 && pixels > 0 {
		_ = x[(pixels-1)*step+taps[len(taps)-1].X+channels-1]
	}
	active().slides[f](dst, x, w, taps, channels, pixels, step)
}

const plainPanelBytes = 64

func usePlainProducts(k *kernels) {
	k.panelBytes = plainPanelBytes
	for rows := range k.tiles32 {
		for i := range 2 {
			k.tiles32[rows][i], k.tiles64[rows][i] = plainTile, plainTile
		}
	}
	k.finish = plainFinish
	k.slides[Weighted] = plainSlide(0, func(totals, x, w []float32, at int) {
		set(totals, func(i int) float32 { return totals[i] + x[i]*w[at+i] })
	})
	k.slides[Scaled] = plainSlide(0, func(totals, x, w []float32, at int) {
		set(totals, func(i int) float32 { return totals[i] + x[i]*w[at] })
	})
	k.slides[Summed] = plainSlide(0, func(totals, x, _ []float32, _ int) { k.binary[Add](totals, totals, x) })
	k.slides[Greatest] = plainSlide(math.Inf(-1), func(totals, x, _ []float32, _ int) { k.binary[Max](totals, totals, x) })
}

func plainTile[T Float](c []T, cStride int, a []T, rows, inner []int, b []T, bStride, panelStep, columns, adds int) {
	width := plainPanelBytes / int(unsafe.Sizeof(T(0)))
	for j := 0; j < columns; j += 4 {
		strip := b[j/width*panelStep+j%width:]
		for i, row := range rows {
			var s0, s1, s2, s3 T
			for l, offset := range inner {
				factor, v := a[row+offset], (*[4]T)(strip[l*bStride:])
				s0, s1, s2, s3 = s0+factor*v[0], s1+factor*v[1], s2+factor*v[2], s3+factor*v[3]
			}
			out := (*[4]T)(c[i*cStride+j:])
			if adds != 0 {
				s0, s1, s2, s3 = s0+out[0], s1+out[1], s2+out[2], s3+out[3]
			}
			*out = [4]T{s0, s1, s2, s3}
		}
	}
}

func plainFinish[T Float](dst []T, dstStride int, src []T, srcStride, rows, columns int, rowBias, columnBias, residual []T, scale, low, high T) {
	for i := range rows {
		for j, v := range src[i*srcStride:][:columns] {
			v = T(v * scale) // The conversion keeps the product from fusing with a sum.
			if len(rowBias) > 0 {
				v += rowBias[i]
			}
			if len(columnBias) > 0 {
				v += columnBias[j]
			}
			if len(residual) > 0 {
				v += residual[i*dstStride+j]
			}
			dst[i*dstStride+j] = min(max(v, low), high)
		}
	}
}

func plainSlide(initial float64, fold func(totals, x, w []float32, at int)) func(dst, x, w []float32, taps []Tap, channels, pixels, step int) {
	return func(dst, x, w []float32, taps []Tap, channels, pixels, step int) {
		set(dst, func(int) float32 { return float32(initial) })
		for p := range pixels {
			for _, tap := range taps {
				fold(dst[p*channels:][:channels], x[p*step+tap.X:][:channels], w, tap.W)
			}
		}
	}
}
