package compute

import (
	"iter"
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/parallel"
)

// pooler visits pooling's windows one at a time, a plane to each worker.
type pooler struct {
	window
	planes, lanes int
	// inputs and outputs count the pixels of a plane.
	inputs, outputs int
}

func newPooler(p dnndriver.Pool) *pooler {
	planes, lanes := planesOf(p.Layout, p.Batch, p.Channels)
	return &pooler{newWindow(p.Window), planes, lanes, p.Window.In.Count(), p.Window.Out.Count()}
}

// each visits every plane, with its elements in the input and in the output.
func (p *pooler) each(visit func(plane int, in, out span, s *scratch)) {
	in, out := p.inputs*p.lanes, p.outputs*p.lanes
	parallel.For(p.planes, ceilDiv(elementGrain, in+out), func(start, end int) {
		s := borrowScratch()
		defer s.release()
		for plane := start; plane < end; plane++ {
			visit(plane, span{0, in}.shift(plane*in), span{0, out}.shift(plane*out), s)
		}
	})
}

func (p *pooler) place(output int) (d, h, w int) {
	return output / p.width.out / p.height.out, output / p.width.out % p.height.out, output % p.width.out
}

// pixels yields the input pixels in an output's window, in row-major order.
func (p *pooler) pixels(output int) iter.Seq[int] {
	return func(yield func(int) bool) {
		d, h, w := p.place(output)
		deep, high, wide := p.depth.taps(d), p.height.taps(h), p.width.taps(w)
		for i := deep.start; i < deep.end; i++ {
			for j := high.start; j < high.end; j++ {
				line, _ := p.line(d, h, i, j)
				for k := wide.start; k < wide.end; k++ {
					if !yield(line*p.width.in + p.width.input(w, k)) {
						return
					}
				}
			}
		}
	}
}

// elect finds, for each lane of an output, the largest value and the pixel that wins, or -1.
func (p *pooler) elect(x []float32, output int, largest []float32, winners []int) {
	fill(largest, float32(math.Inf(-1)))
	fill(winners, -1)
	for pixel := range p.pixels(output) {
		for lane, v := range x[pixel*p.lanes:][:p.lanes] {
			if best := largest[lane]; winners[lane] < 0 || !(v <= best || math.IsNaN(float64(best))) {
				largest[lane], winners[lane] = v, pixel
			}
		}
	}
}

// IndexedPool takes the largest element of each window, and says which it is.
func IndexedPool(problem dnndriver.IndexedPool, args Args) {
	p, dtype := newPooler(problem.Pool), problem.Pool.DType
	x, y := floats(dtype, args.Operands[0], p.planes*p.inputs*p.lanes), floats(dtype, args.Operands[1], p.planes*p.outputs*p.lanes)
	indices := hostmem.Slice[int64](args.Operands[2], p.planes*p.outputs*p.lanes)
	p.each(func(plane int, in, out span, s *scratch) {
		values, largest, winners := x.view(in, &s.x), y.target(out, &s.y), make([]int, p.lanes)
		for output := range p.outputs {
			p.elect(values, output, largest[output*p.lanes:][:p.lanes], winners)
			for lane, pixel := range winners {
				index := -1
				if pixel >= 0 {
					index = (plane*p.lanes+lane)*p.inputs + p.number(pixel, problem.ColumnMajor)
				}
				indices[out.start+output*p.lanes+lane] = int64(index)
			}
		}
		y.store(out.start, largest)
	})
}

func (p *pooler) number(pixel int, columnMajor bool) int {
	if !columnMajor {
		return pixel
	}
	line := pixel / p.width.in
	return (pixel%p.width.in*p.height.in+line%p.height.in)*p.depth.in + line/p.height.in
}

// PoolGrad hands the gradient of each window to its winner, or shares it among its elements.
func PoolGrad(problem dnndriver.Pool, args Args) {
	p := newPooler(problem)
	dy := floats(problem.DType, args.Operands[0], p.planes*p.outputs*p.lanes)
	x := floats(problem.DType, args.Operands[1], p.planes*p.inputs*p.lanes)
	dx := floats(problem.DType, args.Operands[2], p.planes*p.inputs*p.lanes)
	p.each(func(_ int, in, out span, s *scratch) {
		gradients, sums := dy.view(out, &s.y), dx.target(in, &s.w)
		clear(sums)
		switch problem.Mode {
		case dnndriver.MaxPool:
			p.award(sums, gradients, x.view(in, &s.x), room[float32](&s.extra, p.lanes))
		case dnndriver.AveragePool:
			p.share(sums, gradients, (*axis).taps)
		case dnndriver.PaddedAveragePool:
			p.share(sums, gradients, (*axis).paddedTaps)
		}
		dx.store(in.start, sums)
	})
}

func (p *pooler) award(dx, dy, x, largest []float32) {
	winners := make([]int, p.lanes)
	for output := range p.outputs {
		p.elect(x, output, largest, winners)
		for lane, pixel := range winners {
			if pixel >= 0 {
				dx[pixel*p.lanes+lane] += dy[output*p.lanes+lane]
			}
		}
	}
}

func (p *pooler) share(dx, dy []float32, counted func(*axis, int) span) {
	for output := range p.outputs {
		d, h, w := p.place(output)
		count := float32(counted(&p.depth, d).len()) * float32(counted(&p.height, h).len()) * float32(counted(&p.width, w).len())
		for pixel := range p.pixels(output) {
			for lane, g := range dy[output*p.lanes:][:p.lanes] {
				dx[pixel*p.lanes+lane] += g / count
			}
		}
	}
}
