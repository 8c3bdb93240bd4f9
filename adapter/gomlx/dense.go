package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/graph"
)

// rows views x as a matrix whose rows are its last n axes.
func (g lowering) rows(x graph.Value, n int) graph.Value {
	dims := g.dims(x)
	return g.reshape(x, []int{product(dims[:len(dims)-n]), product(dims[len(dims)-n:])})
}

// weights views a layer's weights as a matrix, and reports whether that is [outputs, inputs].
func (g lowering) weights(w graph.Value, layout compute.DenseLayout) (m graph.Value, transposed bool) {
	if layout == compute.DenseLayoutOutputsInput {
		return g.rows(w, 1), true
	}
	return g.rows(w, g.rank(w)-1), false
}

// dense returns the matrix activation(x w + bias), in the form that fusion knows. The bias may be absent.
func (g lowering) dense(x, w, bias graph.Value, c compute.DenseConfig) graph.Value {
	w, transposed := g.weights(w, c.WeightLayout)
	y := g.MatMul(g.rows(x, 1), w, graph.MatMulOptions{TransposeB: transposed})
	if bias != absent {
		y = g.BiasAdd(y, g.reshape(bias, g.dims(y)[1:]))
	}
	return g.activate(y, c.Activation)
}

// denseGrad returns the gradients at the input and the bias of dense. The last is absent if the bias is.
// dz is the gradient at the activation's input, as a matrix.
func (g lowering) denseGrad(dz, w, bias graph.Value, layout compute.DenseLayout) (dx, dbias graph.Value) {
	w, transposed := g.weights(w, layout)
	if bias != absent {
		dbias = g.reshape(g.sum(dz, []int{0}), g.dims(bias))
	}
	return g.MatMul(dz, w, graph.MatMulOptions{TransposeB: !transposed}), dbias
}

func (f *function) FusedDense(x, w, bias compute.Value, c compute.DenseConfig) (compute.Value, error) {
	return f.build(compute.OpTypeFusedDense, func(tr *translation) graph.Value {
		out := tr.infer(shapeinference.FusedDense(tr.shape(x), tr.shape(w), tr.shape(bias), c))
		return tr.g.reshape(tr.g.dense(tr.node(x), tr.node(w), tr.optional(bias), c), out.Dimensions)
	})
}

func (f *function) FusedDenseVJP(x, w, bias, y, dy compute.Value, c compute.DenseConfig) (_, _, _ compute.Value, _ error) {
	return f.build3(compute.OpTypeFusedDenseVJP, func(tr *translation) (dx, dw, dbias graph.Value) {
		xShape, wShape, biasShape, err := shapeinference.FusedDenseVJP(tr.shape(x), tr.shape(w), tr.shape(bias), tr.shape(y), tr.shape(dy), c)
		check(invalid(err))
		tr.yields(xShape, wShape, biasShape)
		g, in, weights := tr.g, tr.node(x), tr.node(w)
		dz := g.rows(g.activationGrad(tr.node(dy), absent, tr.optional(y), c.Activation), g.rank(weights)-1)
		dx, dbias = g.denseGrad(dz, weights, tr.optional(bias), c.WeightLayout)
		a, b := g.rows(in, 1), dz
		if c.WeightLayout == compute.DenseLayoutOutputsInput {
			a, b = b, a
		}
		return g.reshape(dx, g.dims(in)), g.reshape(g.MatMul(a, b, graph.MatMulOptions{TransposeA: true}), g.dims(weights)), dbias
	})
}

func (f *function) FusedAttentionQKVProjection(x, w, biasQ, biasK, biasV compute.Value, queries, keys int,
) (_, _, _ compute.Value, _ error) {
	return f.build3(compute.OpTypeFusedAttentionQKVProjection, func(tr *translation) (q, k, v graph.Value) {
		g, in, weights := tr.g, tr.node(x), tr.node(w)
		need(queries > 0 && keys > 0 && g.rank(weights) == 2 && g.dims(weights)[1] == queries+2*keys,
			"the weights are %v, but must be a matrix with %d + 2×%d columns", weights.Shape(), queries, keys)
		tr.uses(biasQ, biasK, biasV)
		tr.yields(withLast(tr.shape(x), queries, ""), withLast(tr.shape(x), keys, ""), withLast(tr.shape(x), keys, ""))
		all := g.MatMul(in, weights, graph.MatMulOptions{})
		part := func(start, size int, bias compute.Value) graph.Value {
			if bias == nil {
				return g.columns(all, start, start+size)
			}
			return g.BiasAdd(g.columns(all, start, start+size), tr.node(bias))
		}
		return part(0, queries, biasQ), part(queries, keys, biasK), part(queries+keys, keys, biasV)
	})
}
