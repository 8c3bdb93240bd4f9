package gomlx

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// statistics is the arithmetic of a normalisation over some axes.
type statistics struct {
	lowering
	over    []int
	epsilon float64
	// uncentred takes the mean to be 0.
	uncentred bool
}

func (s statistics) mean(x graph.Value) graph.Value {
	if len(s.over) == 0 {
		return x
	}
	return s.ReduceMean(x, graph.ReduceOptions{Axes: s.over, KeepDims: true})
}

func (s statistics) moments(x graph.Value) (mean, variance graph.Value) {
	if mean = s.number(x, 0); !s.uncentred {
		mean = s.mean(x)
	}
	centred := s.Sub(x, mean)
	return mean, s.mean(s.Mul(centred, centred))
}

// standardise returns x in units of its deviation, and the reciprocal of that.
func (s statistics) standardise(x, mean, variance graph.Value) (z, inverse graph.Value) {
	inverse = s.Rsqrt(s.plus(variance, s.epsilon))
	return s.Mul(s.Sub(x, mean), inverse), inverse
}

// grad returns the gradient at x, given dz at the result of standardising it by its own moments.
func (s statistics) grad(dz, z, inverse graph.Value) graph.Value {
	dx := s.Sub(dz, s.Mul(z, s.mean(s.Mul(dz, z))))
	if !s.uncentred {
		dx = s.Sub(dx, s.mean(dz))
	}
	return s.Mul(dx, inverse)
}

// along lays a parameter, in x's type, along some sorted axes of x.
func (g lowering) along(parameter, x graph.Value, axes []int) graph.Value {
	dims := ones(g.rank(x))
	for _, a := range axes {
		dims[a] = g.dims(x)[a]
	}
	need(g.shapeOf(parameter).Len() == product(dims), "%v does not have a value for each place on axes %v of %v",
		parameter.Shape(), axes, x.Shape())
	return g.reshape(g.cast(parameter, g.typeOf(x)), dims)
}

// gradient returns the gradient of a result that has the dimensions of x, in the type of x.
func (tr *translation) gradient(v compute.Value, x graph.Value) graph.Value {
	dy := tr.node(v)
	need(slices.Equal(tr.g.dims(dy), tr.g.dims(x)), "the gradient has dimensions %v, but the operand has %v", tr.g.dims(dy), tr.g.dims(x))
	return tr.g.cast(dy, tr.g.typeOf(x))
}

// like gives x the type and dimensions of model, which has as many elements.
func (g lowering) like(x, model graph.Value) graph.Value {
	return g.reshape(g.cast(x, g.typeOf(model)), g.dims(model))
}

// batchNorm returns the widened operand, its statistics, and a function that lays a parameter along its features.
func (tr *translation) batchNorm(operand compute.Value, epsilon float32, axis int,
) (x graph.Value, s statistics, features func(compute.Value) graph.Value) {
	x = tr.g.wide(tr.node(operand))
	kept := []int{tr.g.axis(x, axis)}
	s = statistics{lowering: tr.g, over: others(tr.g.rank(x), kept), epsilon: float64(epsilon)}
	return x, s, func(v compute.Value) graph.Value { return tr.g.along(tr.node(v), x, kept) }
}

func (f *function) BatchNormForInference(operand, scale, offset, mean, variance compute.Value, epsilon float32, axis int,
) (compute.Value, error) {
	return f.build(compute.OpTypeBatchNormForInference, func(tr *translation) graph.Value {
		x, s, features := tr.batchNorm(operand, epsilon, axis)
		tr.uses(scale, offset, mean, variance)
		tr.yields(tr.shape(operand))
		z, _ := s.standardise(x, features(mean), features(variance))
		return s.like(s.Add(s.Mul(z, features(scale)), features(offset)), tr.node(operand))
	})
}

func (f *function) BatchNormForTraining(operand, scale, offset compute.Value, epsilon float32, axis int,
) (_, _, _ compute.Value, _ error) {
	return f.build3(compute.OpTypeBatchNormForTraining, func(tr *translation) (y, mean, variance graph.Value) {
		x, s, features := tr.batchNorm(operand, epsilon, axis)
		tr.uses(offset)
		tr.yields(tr.shape(operand), tr.shape(scale), tr.shape(scale))
		mean, variance = s.moments(x)
		z, _ := s.standardise(x, mean, variance)
		y = s.Add(s.Mul(z, features(scale)), features(offset))
		return s.like(y, tr.node(operand)), s.like(mean, tr.node(scale)), s.like(variance, tr.node(scale))
	})
}

func (f *function) BatchNormGradient(operand, scale, mean, variance, gradient compute.Value, epsilon float32, axis int,
) (_, _, _ compute.Value, _ error) {
	return f.build3(compute.OpTypeBatchNormGradient, func(tr *translation) (dx, dscale, doffset graph.Value) {
		x, s, features := tr.batchNorm(operand, epsilon, axis)
		tr.uses(mean, variance, gradient)
		tr.yields(tr.shape(operand), tr.shape(scale), tr.shape(scale))
		dy := tr.gradient(gradient, x)
		z, inverse := s.standardise(x, features(mean), features(variance))
		dx, dscale, doffset = s.grad(s.Mul(dy, features(scale)), z, inverse), s.sum(s.Mul(dy, z), s.over), s.sum(dy, s.over)
		return s.like(dx, tr.node(operand)), s.like(dscale, tr.node(scale)), s.like(doffset, tr.node(scale))
	})
}

// layerNorm returns the operand in the type asked for, its statistics, and the scale, which may be absent.
// The operation's results have the shapes of some values.
func (tr *translation) layerNorm(operand, gamma, beta compute.Value, c compute.FusedLayerNormConfig, like ...compute.Value,
) (x graph.Value, s statistics, scale graph.Value) {
	g, axes := tr.g, c.Axes
	if x = tr.node(operand); c.NormalizationDType == dtypes.Float64 {
		x = g.cast(x, executor.F64)
	}
	if len(axes) == 0 {
		axes = []int{-1}
	}
	if axes = g.axes(x, axes); !slices.IsSorted(axes) && (gamma != nil || beta != nil) {
		check(unsupported("a scale or an offset for axes %v, which are not in order", c.Axes))
	}
	tr.uses(gamma, beta)
	tr.yields(each(like, tr.shape)...)
	s = statistics{g, slices.Sorted(slices.Values(axes)), c.Epsilon, c.RMSNorm}
	if gamma != nil {
		if scale = g.along(tr.node(gamma), g.wide(x), s.over); c.GammaOffset != 0 {
			scale = g.plus(scale, c.GammaOffset)
		}
	}
	return x, s, scale
}

func (f *function) FusedLayerNorm(operand, gamma, beta compute.Value, c compute.FusedLayerNormConfig) (compute.Value, error) {
	c = c.Clone()
	return f.build(compute.OpTypeFusedLayerNorm, func(tr *translation) graph.Value {
		x, s, scale := tr.layerNorm(operand, gamma, beta, c, operand)
		offset := s.offset(tr, x, beta)
		if s.suitsLibrary(x) {
			op, args := s.byLibrary(x, scale, offset)
			op.Statistics = tr.read(operand).differentiated
			return s.apply(op, args...)[0]
		}
		return s.like(s.byFormula(s.wide(x), scale, offset), tr.node(operand))
	})
}

func (s statistics) offset(tr *translation, x graph.Value, beta compute.Value) graph.Value {
	if beta == nil {
		return absent
	}
	return s.along(tr.node(beta), s.wide(x), s.over)
}

// suitsLibrary reports whether it normalises the last axes. To the library an epsilon of 0 means the default.
func (s statistics) suitsLibrary(x graph.Value) bool {
	return s.suitsDNN(x) && s.over[0] == s.rank(x)-len(s.over) && s.epsilon != 0
}

// byLibrary returns the operation and its arguments. The scale and the offset may be absent.
func (s statistics) byLibrary(x, scale, offset graph.Value) (op ir.LayerNorm, args []graph.Value) {
	op.LayerNormConfig = dnn.LayerNormConfig{Axes: len(s.over), RMS: s.uncentred, Epsilon: s.epsilon, Scale: scale != absent, Offset: offset != absent}
	args = append(args, x)
	for _, parameter := range []graph.Value{scale, offset} {
		if parameter != absent {
			args = append(args, s.reshape(parameter, pick(s.dims(x), s.over)))
		}
	}
	return op, args
}

// gradByLibrary takes its statistics from the forward operation again, which the compiler then computes once.
func (s statistics) gradByLibrary(dy, x, scale, offset graph.Value) (dx, dscale, doffset graph.Value) {
	op, args := s.byLibrary(x, scale, offset)
	op.Statistics = true
	given := []graph.Value{dy, x}
	if op.Scale {
		given = append(given, args[1])
	}
	grads := s.apply(ir.LayerNormGrad{Forward: op.Config(each(args, s.shapeOf))}, append(given, s.apply(op, args...)[1:]...)...)
	if op.Scale {
		dscale = grads[1]
	}
	if op.Offset {
		doffset = grads[len(grads)-1]
	}
	return grads[0], dscale, doffset
}

// gradByFormula is gradByLibrary for any axes and floating-point type.
func (s statistics) gradByFormula(dy, x, scale, _ graph.Value) (dx, dscale, doffset graph.Value) {
	dy, x = s.wide(dy), s.wide(x)
	mean, variance := s.moments(x)
	z, inverse := s.standardise(x, mean, variance)
	kept, dz := others(s.rank(x), s.over), dy
	if scale != absent {
		dz = s.Mul(dy, scale)
	}
	return s.grad(dz, z, inverse), s.sum(s.Mul(dy, z), kept), s.sum(dy, kept)
}

// byFormula is byLibrary for any axes and floating-point type.
func (s statistics) byFormula(x, scale, offset graph.Value) graph.Value {
	mean, variance := s.moments(x)
	y, _ := s.standardise(x, mean, variance)
	if scale != absent {
		y = s.Mul(y, scale)
	}
	if offset != absent {
		y = s.Add(y, offset)
	}
	return y
}

func (f *function) FusedLayerNormVJP(operand, gradient, gamma, beta compute.Value, c compute.FusedLayerNormConfig,
) (_, _, _ compute.Value, _ error) {
	c = c.Clone()
	return f.build3(compute.OpTypeFusedLayerNormVJP, func(tr *translation) (dx, dgamma, dbeta graph.Value) {
		if x := tr.read(operand); tr.trial {
			x.differentiated = true
		}
		tr.uses(gradient)
		x, s, scale := tr.layerNorm(operand, gamma, beta, c, operand, gamma, beta)
		grad := s.gradByFormula
		if s.suitsLibrary(x) {
			grad = s.gradByLibrary
		}
		dx, dscale, doffset := grad(tr.gradient(gradient, x), x, scale, s.offset(tr, x, beta))
		if gamma != nil {
			dgamma = s.like(dscale, tr.node(gamma))
		}
		if beta != nil {
			dbeta = s.like(doffset, tr.node(beta))
		}
		return s.like(dx, tr.node(operand)), dgamma, dbeta
	})
}
