package compute

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// QuantizedConv unfolds the patches that each tile of its product needs, as bytes.
func QuantizedConv(p dnndriver.QuantizedConv, args Args) {
	q, r := newQuantizedProduct(p.Product, args), newRescaler(p.Product, args)
	pixels, filters := p.Window.Out.Count(), q.Batch*q.N
	u := unfolder{p, newWindow(p.Window), hostmem.Slice[uint8](args.Operands[0], p.Batch*p.InChannels*p.Window.In.Count())}
	q.eachTile(func(group int, rows, columns span, s *scratch) {
		own := borrowScratch()
		defer own.release()
		patches := room[uint8](&own.x, rows.len()*q.K)
		for i := range rows.len() {
			u.unfold(patches[i*q.K:][:q.K], group, rows.start+i, q.zeroA)
		}
		columns = columns.shift(group * q.N)
		sums := q.integerSums(patches, rows.len(), columns, s)
		for row := rows.start; row < rows.end; row++ {
			offset, stride := row*filters+columns.start, 1
			if p.Layout == dnndriver.NCHW {
				offset, stride = (row/pixels*filters+columns.start)*pixels+row%pixels, pixels
			}
			r.store(asIntegers(sums.row(row-rows.start)), columns, offset, stride, &s.extra)
		}
	})
}

type unfolder struct {
	dnndriver.QuantizedConv
	window
	x []uint8
}

// unfold copies what a group's filters multiply at an output pixel, which is counted through all images.
func (u *unfolder) unfold(patch []uint8, group, pixel int, padding uint8) {
	inputs, channels, taps := u.Window.In.Count(), u.InChannels/u.Product.Batch, u.Window.Size.Count()
	w, h, d := pixel%u.width.out, pixel/u.width.out%u.height.out, pixel/u.width.out/u.height.out%u.depth.out
	image := u.x[pixel/u.Window.Out.Count()*u.InChannels*inputs:]
	deep, high, wide := u.depth.taps(d), u.height.taps(h), u.width.taps(w)
	if deep.len()*high.len()*wide.len() < taps {
		fill(patch, padding)
	}
	for i := deep.start; i < deep.end; i++ {
		for j := high.start; j < high.end; j++ {
			line, _ := u.line(d, h, i, j)
			for k := wide.start; k < wide.end; k++ {
				tap, at := (i*u.height.size+j)*u.width.size+k, line*u.width.in+u.width.input(w, k)
				if u.Layout == dnndriver.NHWC {
					copy(patch[tap*channels:][:channels], image[at*u.InChannels+group*channels:])
					continue
				}
				for c := range channels {
					patch[c*taps+tap] = image[(group*channels+c)*inputs+at]
				}
			}
		}
	}
}
