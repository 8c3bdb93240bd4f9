package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// Quantised operands are decoded to float32, but for the weights that timesCodes can multiply by as they are.

type blockLayout = shapeinference.BlockParamLayout

// affine is a quantisation's scale and zero point, as F32 matrices that broadcast to the data. Either may be absent.
type affine struct{ scale, zero graph.Value }

// affine spreads q's parameters over some rows of a matrix, which are given as an I64 vector.
func (tr *translation) affine(q *compute.Quantization, scale, zero blockLayout, rows graph.Value, columns int) affine {
	g := tr.g
	spread := func(given compute.Value, l blockLayout) graph.Value {
		if given == nil {
			return absent
		}
		p := g.Reshape(g.cast(tr.node(given), executor.F32), -1, l.NumColBlocks)
		if g.dims(p)[0] > 1 {
			p = g.Gather(p, g.Div(rows, g.number(rows, float64(l.RowBlockSize))), 0)
		}
		if l.NumColBlocks > 1 && l.ColBlockSize > 1 {
			p = g.Gather(p, g.Div(g.count(columns), g.number(rows, float64(l.ColBlockSize))), 1)
		}
		return p
	}
	if q == nil {
		return affine{}
	}
	return affine{spread(q.Scale, scale), spread(q.ZeroPoint, zero)}
}

// rowAffine is affine for a layer's input or output m, whose parameters serve one row or all.
func (tr *translation) rowAffine(q *compute.Quantization, scale, zero shapeinference.ActivationParamLayout, m graph.Value) affine {
	layout := func(l shapeinference.ActivationParamLayout) blockLayout {
		return blockLayout{RowBlockSize: 1, ColBlockSize: l.ColBlockSize, NumColBlocks: max(l.NumColBlocks, 1)}
	}
	return tr.affine(q, layout(scale), layout(zero), tr.g.count(tr.g.dims(m)[0]), tr.g.dims(m)[1])
}

// dequantise decodes a matrix to F32.
func (g lowering) dequantise(m graph.Value, q *compute.Quantization, a affine) graph.Value {
	switch q.Scheme {
	case compute.QuantGGML:
		return g.decodeGGML(m, q.GGMLType)
	case compute.QuantNF4:
		m = g.Gather(graph.Constant(g.Graph, compute.NF4LookupTable[:]), g.And(m, g.number(m, 15)), 0)
	case compute.QuantFP4:
		m = g.Gather(graph.Constant(g.Graph, compute.FP4E2M1LookupTable[:]), g.And(m, g.number(m, 15)), 0)
	default:
		m = g.cast(m, executor.F32)
	}
	if a.zero != absent {
		m = g.Sub(m, a.zero)
	}
	return g.Mul(m, a.scale)
}

// quantise rounds ties to even, and saturates.
func (g lowering) quantise(m graph.Value, a affine, t executor.DType) graph.Value {
	if m = g.Round(g.Div(m, a.scale)); a.zero != absent {
		m = g.Round(g.Add(m, a.zero))
	}
	return g.Cast(m, t)
}

func (tr *translation) quantizationShapes(q *compute.Quantization) *shapeinference.QuantizationShapes {
	if q == nil {
		return nil
	}
	return &shapeinference.QuantizationShapes{
		Scheme: q.Scheme, Scale: tr.shape(q.Scale), ZeroPoint: tr.shape(q.ZeroPoint), BlockAxis: q.BlockAxis, BlockSize: q.BlockSize,
		GGMLType: q.GGMLType, QuantizedDType: q.QuantizedDType, PackedDType: q.PackedDType,
	}
}

func (tr *translation) configShapes(c compute.FusedQuantizedDenseConfig) shapeinference.QuantizedDenseConfigShapes {
	return shapeinference.QuantizedDenseConfigShapes{
		WeightQuantization: tr.quantizationShapes(c.WeightQuantization), XQuantization: tr.quantizationShapes(c.XQuantization),
		OutputQuantization: tr.quantizationShapes(c.OutputQuantization),
		QuantizedMatmul:    c.QuantizedMatmul, Activation: c.Activation, WeightLayout: c.WeightLayout,
	}
}

func detachConfig(c compute.FusedQuantizedDenseConfig) compute.FusedQuantizedDenseConfig {
	c.WeightQuantization, c.XQuantization, c.OutputQuantization = copyOf(c.WeightQuantization), copyOf(c.XQuantization), copyOf(c.OutputQuantization)
	return c
}

// codes returns a matrix of quantised values. If each row is whole bytes of narrower integers, it returns those bytes and that type.
func (tr *translation) codes(given compute.Value, q *compute.Quantization) (m graph.Value, packing dtypes.DType) {
	switch shape := tr.shape(given); {
	case q != nil && q.PackedDType != dtypes.InvalidDType:
		return tr.node(given), q.PackedDType
	case shape.DType.IsPacked() && shape.Dim(1)%shape.DType.ValuesPerStorageUnit() == 0:
		return tr.g.Reshape(tr.inBuffer(given), shape.Dim(0), shape.Dim(1)/shape.DType.ValuesPerStorageUnit()), shape.DType
	}
	return tr.node(given), dtypes.InvalidDType
}

// decodeWeights returns a layer's weights as F32, and their scale.
func (tr *translation) decodeWeights(w graph.Value, q *compute.Quantization, info shapeinference.QuantizedDenseInfo) (m, scale graph.Value) {
	if q.PackedDType != dtypes.InvalidDType {
		w = tr.g.unpackAs(w, q.PackedDType)
	}
	dims := tr.g.dims(w)
	a := tr.affine(q, info.WeightScaleLayout, info.WeightZeroPointLayout, tr.g.count(dims[0]), dims[1])
	return tr.g.dequantise(w, q, a), a.scale
}

func (f *function) FusedQuantizedDense(input, weights, bias compute.Value, c compute.FusedQuantizedDenseConfig) (compute.Value, error) {
	c = detachConfig(c)
	return f.build(compute.OpTypeFusedQuantizedDense, func(tr *translation) graph.Value {
		info := inferred(shapeinference.FusedQuantizedDenseWithInfo(tr.shape(input), tr.shape(weights), tr.shape(bias), tr.configShapes(c)))
		tr.yields(info.OutputShape)
		g, out := tr.g, must(toShape(info.OutputShape))
		x, b := g.rows(tr.node(input), 1), g.cast(tr.optional(bias), executor.F32)
		w, wScale := tr.decodeWeights(tr.node(weights), c.WeightQuantization, info)
		xAffine := tr.rowAffine(c.XQuantization, info.XScaleLayout, info.XZeroPointLayout, x)
		if c.XQuantization != nil {
			x = g.dequantise(x, c.XQuantization, xAffine)
		}
		x = g.cast(x, executor.F32)
		// A last bit can decide a quantised result, so there each weight is rounded to its number first, as GoMLX defines it.
		y := absent
		if c.OutputQuantization == nil {
			y = tr.timesCodes(x, weights, c, info)
		}
		if y == absent {
			y = g.dense(x, w, absent, compute.DenseConfig{WeightLayout: c.WeightLayout})
		}
		if tr.shape(bias).DType == dtypes.Int32 {
			// An integer bias is in units of the two scales, which do not vary along the sum.
			y = g.Add(y, g.Mul(b, g.Mul(xAffine.scale, g.Reshape(wScale, -1))))
		} else if b != absent {
			y = g.BiasAdd(y, g.Reshape(b, info.N))
		}
		y = g.activate(y, c.Activation)
		if c.OutputQuantization != nil {
			y = g.quantise(y, tr.rowAffine(c.OutputQuantization, info.OutputScaleLayout, info.OutputZeroPointLayout, y), out.DType)
		}
		return g.reshape(g.cast(y, out.DType), out.Dims)
	})
}

func (f *function) FusedQuantizedDenseVJP(x, weights, bias, y, dy compute.Value, c compute.FusedQuantizedDenseConfig,
) (dx, dbias compute.Value, err error) {
	c = detachConfig(c)
	dx, dbias, _, err = f.build3(compute.OpTypeFusedQuantizedDenseVJP, func(tr *translation) (dx, dbias, _ graph.Value) {
		g, config := tr.g, tr.configShapes(c)
		in, biasShape, err := shapeinference.FusedQuantizedDenseVJP(tr.shape(x), tr.shape(weights), tr.shape(bias), tr.shape(y), tr.shape(dy), config)
		check(invalid(err))
		tr.yields(in, biasShape)
		info := inferred(shapeinference.FusedQuantizedDenseWithInfo(in, tr.shape(weights), tr.shape(bias), config))
		w, _ := tr.decodeWeights(tr.node(weights), c.WeightQuantization, info)
		dz := g.rows(g.activationGrad(g.wide(tr.node(dy)), absent, tr.optional(y), c.Activation), 1)
		dx, dbias = g.denseGrad(dz, w, tr.optional(bias), c.WeightLayout)
		t := g.typeOf(tr.node(dy))
		return g.reshape(g.cast(dx, t), in.Dimensions), g.cast(dbias, t), absent
	})
	return dx, dbias, err
}

// QuantizedGather decodes only the rows that it picks.
func (f *function) QuantizedGather(table, indices compute.Value, q *compute.Quantization) (compute.Value, error) {
	q = copyOf(q)
	return f.build(compute.OpTypeQuantizedGather, func(tr *translation) graph.Value {
		info := inferred(shapeinference.QuantizedGatherWithInfo(tr.shape(table), tr.shape(indices), tr.quantizationShapes(q)))
		tr.yields(info.OutputShape)
		g, out := tr.g, must(toShape(info.OutputShape))
		x, packing := tr.codes(table, q)
		rows := g.positions(tr.node(indices))
		rows = g.Reshape(g.Max(g.Min(rows, g.number(rows, float64(g.dims(x)[0]-1))), g.number(rows, 0)), g.shapeOf(rows).Len())
		m := g.Gather(x, rows, 0)
		if packing != dtypes.InvalidDType {
			m = g.unpackAs(m, packing)
		}
		if q != nil && q.Scheme != compute.QuantNone {
			m = g.dequantise(m, q, tr.affine(q, info.ScaleLayout, info.ZeroPointLayout, rows, info.K))
		}
		return g.reshape(g.cast(m, out.DType), out.Dims)
	})
}
