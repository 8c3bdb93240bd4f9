package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

func (c *call) epsilon() float64 { return c.epsilonOr(1e-5) }

// epsilonOr is never 0, which to package dnn means its default.
func (c *call) epsilonOr(absent float64) float64 {
	return cmp.Or(c.float("epsilon", absent), math.SmallestNonzeroFloat64)
}

func layerNorm(rms bool) func(*call) *value {
	return func(c *call) *value {
		x, parameters := c.inputs[0], present(c.inputs[1:]...)
		axis, ok := c.axis(x, -1)
		if !ok {
			return nil
		}
		results := c.normalize(x, axis, dnn.LayerNormConfig{RMS: rms, Epsilon: c.epsilon(), Statistics: c.wanted(1) || c.wanted(2)}, parameters)
		dims := slices.Concat(x.shape.Dims[:axis], slices.Repeat([]int{1}, x.shape.Rank()-axis))
		statistics := executor.F32
		if stash, _ := onnxpb.DataType(c.int("stash_type", 0)).DType(); stash == executor.BF16 {
			statistics = stash
		}
		for i := 1; i < len(results); i++ {
			results[i] = c.cast(c.reshape(results[i], dims...), statistics)
		}
		return c.yield(results)
	}
}

// normalize runs over the axes from first on. It returns the result, and the statistics if config asks for them.
// parameters are a scale and perhaps an offset, which broadcast to x.
func (c *call) normalize(x *value, first int, config dnn.LayerNormConfig, parameters []*value) []*value {
	normed := x.shape.DType.Shape(x.shape.Dims[first:]...)
	if normed.DType == executor.F64 || slices.ContainsFunc(parameters, func(p *value) bool { return !p.shape.Equal(normed) }) {
		return c.normalizeBySteps(x, first, config, parameters)
	}
	config.Axes, config.Scale, config.Offset = normed.Rank(), true, len(parameters) > 1
	return c.addAll(ir.LayerNorm{LayerNormConfig: config}, append([]*value{x}, parameters...)...)
}

// normalizeBySteps serves the types and the shapes of parameters that package dnn does not take.
func (c *call) normalizeBySteps(x *value, first int, config dnn.LayerNormConfig, parameters []*value) []*value {
	average := ir.Reduce{Op: expr.ReduceSum, Mean: true, Axes: count(x.shape.Rank())[first:], KeepDims: true}
	y, statistics := c.widened(x), []*value{}
	if !config.RMS {
		statistics = append(statistics, c.add(average, y))
		y = c.apply(expr.Sub, y, statistics[0])
	}
	inverse := c.apply(expr.Rsqrt, c.with(expr.Add, c.add(average, c.apply(expr.Mul, y, y)), config.Epsilon))
	y = c.apply(expr.Mul, y, inverse)
	for i, p := range parameters {
		y = c.apply([]expr.Op{expr.Mul, expr.Add}[i], y, c.cast(p, y.shape.DType))
	}
	if c.err == nil && !slices.Equal(y.shape.Dims, x.shape.Dims) {
		c.invalid("the scale and the bias must broadcast to %v", x.shape)
	}
	return slices.Concat([]*value{c.cast(y, parameters[0].shape.DType)}, statistics, []*value{inverse})
}

func instanceNorm(c *call) *value { return c.groupNorm(ir.GroupNorm{Instance: true}) }

func groupNorm(c *call) *value {
	return c.groupNorm(ir.GroupNorm{GroupNormConfig: dnn.GroupNormConfig{Groups: c.int("num_groups", 0)}})
}

func (c *call) groupNorm(op ir.GroupNorm) *value {
	x := c.inputs[0]
	op.Layout, op.Epsilon, op.Scale, op.Offset = dnn.NCHW, c.epsilon(), true, true
	groups := op.Config([]executor.Shape{x.shape}).Groups
	if x.shape.Rank() < 2 || groups < 1 || x.shape.Dims[1]%groups != 0 {
		return c.invalid("the channels of %v do not make %d groups", x.shape, groups)
	}
	each, parameters := x.shape.Dims[1]/groups, slices.Clone(c.inputs[1:])
	for i, p := range parameters {
		// Before opset 21 there is a value for each group.
		if c.opset < 21 && !op.Instance {
			p = c.reshape(c.broadcast(c.reshape(p, groups, 1), groups, each), groups*each)
		}
		if parameters[i] = p; x.shape.DType == executor.F64 {
			parameters[i] = c.reshape(p, groups, each, 1)
		}
	}
	if x.shape.DType != executor.F64 {
		return c.add(op, x, parameters[0], parameters[1])
	}
	grouped := c.reshape(x, x.shape.Dims[0], groups, each, product(x.shape.Dims[2:]))
	if c.err != nil {
		return nil
	}
	return c.reshape(c.normalizeBySteps(grouped, 2, dnn.LayerNormConfig{Epsilon: op.Epsilon}, parameters)[0], x.shape.Dims...)
}

func lrn(c *call) *value {
	return c.add(ir.LRN{LRNConfig: dnn.LRNConfig{
		Layout: dnn.NCHW, Size: c.int("size", 0), Alpha: c.float("alpha", 1e-4), Beta: c.float("beta", 0.75), Bias: c.float("bias", 1),
	}}, c.inputs[0])
}
