package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// leastGroup is the fewest weights along a sum that must share a scale, for codes to be smaller than their numbers.
const leastGroup = 8

// timesCodes multiplies an F32 matrix by a layer's weights without decoding them. It returns absent if their scales do not allow that.
func (tr *translation) timesCodes(x graph.Value, weights compute.Value, c compute.FusedQuantizedDenseConfig, info shapeinference.QuantizedDenseInfo) graph.Value {
	g, q := tr.g, c.WeightQuantization
	if q.Scheme == compute.QuantGGML {
		return g.timesGGML(x, tr.node(weights), q.GGMLType)
	}
	byInput := c.WeightLayout == compute.DenseLayoutInputOutputs
	// parameter returns a row for each output, and how many inputs each column serves.
	parameter := func(given compute.Value, l blockLayout) (graph.Value, int) {
		p, outputs, inputs := g.Reshape(g.cast(tr.node(given), executor.F32), -1, l.NumColBlocks), l.RowBlockSize, l.ColBlockSize
		if byInput {
			p, outputs, inputs = g.Transpose(p, 1, 0), inputs, outputs
		}
		if g.dims(p)[1] == 1 {
			inputs = info.K
		}
		switch rows := g.count(info.N); g.dims(p)[0] {
		case info.N:
			return p, inputs
		case 1:
			return g.Broadcast(p, info.N, g.dims(p)[1]), inputs
		default:
			return g.Gather(p, g.Div(rows, g.number(rows, float64(outputs))), 0), inputs
		}
	}
	var opts graph.QuantizedMatMulOptions
	if opts.Scale, opts.Group = parameter(q.Scale, info.WeightScaleLayout); opts.Group < min(leastGroup, info.K) {
		return absent
	}
	if q.ZeroPoint != nil {
		zero, group := parameter(q.ZeroPoint, info.WeightZeroPointLayout)
		if group != opts.Group && group != info.K {
			return absent
		}
		opts.Zero = g.Broadcast(zero, g.dims(opts.Scale)...)
	}
	var w graph.Value
	w, opts.Bits = tr.rowsOfCodes(weights, q, byInput)
	if levels := map[compute.QuantizationScheme][]float32{
		compute.QuantNF4: compute.NF4LookupTable[:], compute.QuantFP4: compute.FP4E2M1LookupTable[:],
	}[q.Scheme]; levels != nil {
		if w, opts.Levels = g.cast(w, executor.U8), graph.Constant(g.Graph, levels); opts.Bits == 8 {
			w, opts.Bits = g.apply(ir.PackCodes{Bits: 4}, w)[0], 4
		}
	}
	return g.QuantizedMatMul(x, w, opts)
}

// rowsOfCodes returns weights as bytes with a row for each output, and the width of a code.
func (tr *translation) rowsOfCodes(weights compute.Value, q *compute.Quantization, byInput bool) (graph.Value, int) {
	g, bits := tr.g, tr.shape(weights).DType.Bits()
	w, packing := tr.codes(weights, q)
	switch {
	case packing == dtypes.InvalidDType:
	case byInput:
		w, bits = g.unpackAs(w, packing), packing.Bits()
	case packing == dtypes.Int2 || packing == dtypes.Int4:
		return g.cast(w, executor.I8), packing.Bits()
	default:
		return w, packing.Bits()
	}
	if byInput {
		w = g.Transpose(w, 1, 0)
	}
	if bits < 8 {
		w = g.apply(ir.PackCodes{Bits: bits}, w)[0]
	}
	return w, bits
}

// timesGGML subtracts the minima by a small product of their own, with the sum of x over each run.
func (g lowering) timesGGML(x, w graph.Value, t compute.GGMLQuantType) graph.Value {
	outputs, rows, inputs := g.dims(w)[0], g.dims(x)[0], g.dims(x)[1]
	r := g.blocksOf(w, t).runs(t)
	opts := graph.QuantizedMatMulOptions{Scale: g.Reshape(r.scale, outputs, -1), Group: g.dims(r.codes)[1] / g.dims(r.scale)[1]}
	codes := g.Reshape(r.codes, outputs, inputs)
	switch t {
	case compute.GGMLQ4_0, compute.GGMLQ3_K:
		codes, opts.Bits = g.Cast(codes, executor.I8), 4
	case compute.GGMLQ4_1, compute.GGMLQ4_K:
		codes, opts.Bits = g.Cast(codes, executor.U8), 4
	case compute.GGMLQ2_K:
		codes, opts.Bits = g.Cast(codes, executor.U8), 2
	default:
		codes = g.Cast(codes, executor.I8)
	}
	if opts.Bits != 0 {
		codes = g.apply(ir.PackCodes{Bits: opts.Bits}, codes)[0]
	}
	y := g.QuantizedMatMul(x, codes, opts)
	if r.minimum == absent {
		return y
	}
	sums := g.sum(g.Reshape(x, rows, inputs/opts.Group, opts.Group), []int{2})
	return g.Sub(y, g.MatMul(sums, g.Reshape(r.minimum, outputs, -1), graph.MatMulOptions{TransposeB: true}))
}
