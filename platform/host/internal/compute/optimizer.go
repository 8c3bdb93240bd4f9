package compute

import (
	"math"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// step holds what is the same for every element of one update.
type step struct {
	dnndriver.Optimizer
	rate, scale                       float32
	firstCorrection, secondCorrection float32
}

// Optimizer takes a step of SGD or AdamW.
func Optimizer(p dnndriver.Optimizer, args Args) {
	const piecesPerWorker = 8
	st := step{Optimizer: p, rate: hostmem.Slice[float32](args.Operands[1], 1)[0], scale: 1}
	if p.ScaleGradients {
		st.scale = hostmem.Slice[float32](args.Operands[2], 1)[0]
	}
	update := st.sgd
	if p.AdamW {
		steps := &hostmem.Slice[int64](args.Operands[3], 1)[0]
		*steps++
		correction := func(beta float64) float32 { return float32(1 / (1 - math.Pow(beta, float64(*steps)))) }
		st.firstCorrection, st.secondCorrection = correction(p.Beta1), correction(p.Beta2)
		update = st.adamW
	}
	pieces := hostmem.Slice[dnndriver.Piece](args.Operands[0], p.Pieces)
	withScratch(len(pieces), piecesPerWorker, func(i int, s *scratch) {
		piece, n := pieces[i], int(pieces[i].Length)
		values := hostmem.Slice[float32](piece.Value, n)
		update(piece, values, floats(p.Gradients, piece.Gradient, n).view(span{0, n}, &s.x))
		if piece.Half != 0 {
			floats(p.Half, piece.Half, n).store(0, values)
		}
	})
}

// SkippableOptimizer takes a step unless it is told to skip.
func SkippableOptimizer(p dnndriver.SkippableOptimizer, args Args) {
	if hostmem.Slice[byte](args.Operands[5], 1)[0] == 0 {
		Optimizer(p.Optimizer, args)
	}
}

func (st step) sgd(p dnndriver.Piece, values, gradients []float32) {
	var moments []float32
	if st.HasMoment() {
		moments = hostmem.Slice[float32](p.Moment, len(values))
	}
	momentum := float32(st.Beta1)
	for i, g := range gradients {
		g = g*st.scale + p.WeightDecay*values[i]
		if moments != nil {
			if moments[i] = momentum*moments[i] + g; st.Nesterov {
				g += momentum * moments[i]
			} else {
				g = moments[i]
			}
		}
		values[i] -= st.rate * g
	}
}

func (st step) adamW(p dnndriver.Piece, values, gradients []float32) {
	m, v := hostmem.Slice[float32](p.Moment, len(values)), hostmem.Slice[float32](p.SecondMoment, len(values))
	keep1, take1, keep2, take2 := float32(st.Beta1), float32(1-st.Beta1), float32(st.Beta2), float32(1-st.Beta2)
	for i, g := range gradients {
		g *= st.scale
		m[i], v[i] = keep1*m[i]+take1*g, keep2*v[i]+take2*g*g
		deviation := float32(math.Sqrt(float64(v[i] * st.secondCorrection)))
		values[i] -= st.rate * (p.WeightDecay*values[i] + m[i]*st.firstCorrection/(deviation+float32(st.Epsilon)))
	}
}
