package ir

import (
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// normResults checks a normalisation's parameters, and returns the shapes of y and of some statistics.
func normResults(args []executor.Shape, shapes dnn.NormShapes, scaled bool, statistics int) ([]executor.Shape, error) {
	names := []string{"scale", "offset"}
	if !scaled {
		names = names[1:]
	}
	results := append([]executor.Shape{args[0]}, slices.Repeat([]executor.Shape{shapes.Statistics}, statistics)...)
	return results, expect(shapes.Parameters, args[1:], names...)
}

// LayerNorm takes x, and the scale and offset that its config has. It yields y, and under Statistics the mean, unless
// it is RMS, and the inverse deviation. A fused one takes a residual after x, and may yield the sum last.
type LayerNorm struct{ dnn.LayerNormConfig }

// Kind implements [Op].
func (op LayerNorm) Kind() string {
	if op.RMS {
		return "RMSNorm"
	}
	return "LayerNorm"
}

// Config completes the config.
func (op LayerNorm) Config(args []executor.Shape) dnn.LayerNormConfig {
	op.X, op.Parameters = args[0], args[len(args)-1].DType
	return op.LayerNormConfig
}

// Infer implements [Op].
func (op LayerNorm) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	if err != nil {
		return nil, err
	}
	statistics := 0
	if op.Statistics {
		if statistics = 2; op.RMS {
			statistics = 1
		}
	}
	if op.Residual {
		args = args[1:]
	}
	results, err := normResults(args, shapes, op.Scale, statistics)
	if op.Sum {
		results = append(results, args[0])
	}
	return results, err
}

// GroupNorm takes x, and the scale and offset that its config has. Under Statistics it yields those after y.
type GroupNorm struct {
	dnn.GroupNormConfig
	// Instance gives each channel a group of its own.
	Instance bool
}

// Kind implements [Op].
func (op GroupNorm) Kind() string {
	if op.Instance {
		return "InstanceNorm"
	}
	return "GroupNorm"
}

// Config completes the config.
func (op GroupNorm) Config(args []executor.Shape) dnn.GroupNormConfig {
	op.X, op.Parameters = args[0], args[len(args)-1].DType
	if op.Instance && op.X.Rank() >= 2 {
		op.Groups = max(op.X.Dims[ChannelAxis(op.Layout, op.X.Rank())], 1)
	}
	return op.GroupNormConfig
}

// Infer implements [Op].
func (op GroupNorm) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	if err != nil {
		return nil, err
	}
	if op.Statistics {
		return normResults(args, shapes, op.Scale, 2)
	}
	return normResults(args, shapes, op.Scale, 0)
}

// LRN takes x.
type LRN struct{ dnn.LRNConfig }

// Kind implements [Op].
func (LRN) Kind() string { return "LRN" }

// Config completes the config.
func (op LRN) Config(x executor.Shape) dnn.LRNConfig {
	op.X = x
	return op.LRNConfig
}

// Infer implements [Op].
func (op LRN) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.Config(args[0]).Output())
}

// Attention takes queries, keys, values and perhaps a mask. Under Statistics it yields the log-sum-exp after y.
// Under PackedQKV, which only fusion makes, it takes the three as one, and its config has their shapes already.
type Attention struct{ dnn.AttentionConfig }

// Kind implements [Op].
func (Attention) Kind() string { return "Attention" }

// Config completes the config.
func (op Attention) Config(args []executor.Shape) dnn.AttentionConfig {
	mask := args[1:]
	if op.Layout != dnn.PackedQKV {
		op.Q, op.K, op.V, mask = args[0], args[1], args[2], args[3:]
	}
	if len(mask) > 0 {
		op.Mask = mask[0]
	}
	return op.AttentionConfig
}

// Infer implements [Op].
func (op Attention) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shapes, err := op.Config(args).Shapes()
	if op.Statistics {
		return []executor.Shape{shapes.Y, shapes.LogSumExp}, err
	}
	return one(shapes.Y, err)
}
