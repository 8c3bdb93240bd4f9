package graph

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// LayerNormOptions shapes a layer or RMS normalisation.
type LayerNormOptions struct {
	// Axes is how many of the last axes are normalised together: 1 if it is 0.
	Axes int
	// Epsilon is 1e-5 if it is 0.
	Epsilon float64
	// Scale and Offset, if they are set, have the shape of those axes. Both are F32, or both of the operand's type.
	Scale, Offset Value
}

// LayerNorm returns (x - mean) / sqrt(variance + Epsilon) * Scale + Offset, with the statistics of the last axes.
func (g *Graph) LayerNorm(x Value, opts LayerNormOptions) Value { return g.layerNorm(x, opts, false) }

// RMSNorm is [Graph.LayerNorm] with the mean taken to be 0.
func (g *Graph) RMSNorm(x Value, opts LayerNormOptions) Value { return g.layerNorm(x, opts, true) }

func (g *Graph) layerNorm(x Value, opts LayerNormOptions, rms bool) Value {
	return g.add(ir.LayerNorm{LayerNormConfig: dnn.LayerNormConfig{
		Axes: opts.Axes, RMS: rms, Epsilon: opts.Epsilon, Scale: opts.Scale != Value{}, Offset: opts.Offset != Value{},
	}}, withOptional(opts.Offset, withOptional(opts.Scale, x)...)...)
}

// GroupNormOptions shapes a group or instance normalisation.
type GroupNormOptions struct {
	Layout Layout
	// Epsilon is 1e-5 if it is 0.
	Epsilon float64
	// Scale and Offset, if they are set, have a value for each channel. Both are F32, or both of the operand's type.
	Scale, Offset Value
}

// GroupNorm is [Graph.LayerNorm] with the statistics of each group of adjacent channels in each image.
func (g *Graph) GroupNorm(x Value, groups int, opts GroupNormOptions) Value {
	return g.groupNorm(x, ir.GroupNorm{GroupNormConfig: dnn.GroupNormConfig{Groups: groups}}, opts)
}

// InstanceNorm is [Graph.GroupNorm] with a group for each channel.
func (g *Graph) InstanceNorm(x Value, opts GroupNormOptions) Value {
	return g.groupNorm(x, ir.GroupNorm{Instance: true}, opts)
}

func (g *Graph) groupNorm(x Value, op ir.GroupNorm, opts GroupNormOptions) Value {
	op.Layout, op.Epsilon, op.Scale, op.Offset = opts.Layout, opts.Epsilon, opts.Scale != Value{}, opts.Offset != Value{}
	return g.add(op, withOptional(opts.Offset, withOptional(opts.Scale, x)...)...)
}

// LRNOptions shapes a local response normalisation. Only Layout has a default.
type LRNOptions struct {
	Layout            Layout
	Size              int
	Alpha, Beta, Bias float64
}

// LRN returns x / (Bias + Alpha/Size * Σ x²)^Beta, where channel c sums those from c - (Size-1)/2 to c + Size/2.
func (g *Graph) LRN(x Value, opts LRNOptions) Value {
	return g.add(ir.LRN{LRNConfig: dnn.LRNConfig{
		Layout: opts.Layout, Size: opts.Size, Alpha: opts.Alpha, Beta: opts.Beta, Bias: opts.Bias,
	}}, x)
}
