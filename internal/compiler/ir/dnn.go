package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// The operations here hold a library's config without its shapes, which Config fills in from a node's arguments.

// ChannelAxis returns where a batch of the given rank has its channels.
func ChannelAxis(layout dnn.Layout, rank int) int {
	if layout == dnn.NCHW {
		return 1
	}
	return rank - 1
}

// Conv takes x, w, perhaps a bias, which may have extra axes of size 1, and a residual if its config has one.
type Conv struct{ dnn.ConvConfig }

// Kind implements [Op].
func (Conv) Kind() string { return "Conv" }

// Config completes the config.
func (op Conv) Config(args []executor.Shape) dnn.ConvConfig {
	op.X, op.W, op.Bias = args[0], args[1], len(args) > 3 || len(args) == 3 && !op.Residual
	return op.ConvConfig
}

// Infer implements [Op].
func (op Conv) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	c := op.Config(args)
	y, err := c.Output()
	if err != nil || !c.Bias {
		return one(y, err)
	}
	bias, filters := args[2], y.Dims[ChannelAxis(op.Layout, y.Rank())]
	if bias.DType != y.DType || bias.Len() != filters || (filters != 1 && !slices.Contains(bias.Dims, filters)) {
		return nil, errs.Invalid("bias is %v, but must be %v", bias, y.DType.Shape(filters))
	}
	return one(y, nil)
}

// ConvTranspose is a Conv whose config is Transposed. It is a type apart so that no pattern takes it for the other.
type ConvTranspose struct{ Conv }

// Kind implements [Op].
func (ConvTranspose) Kind() string { return "ConvTranspose" }

// BiasAdd takes x and a vector with a value for each channel.
type BiasAdd struct{ Layout dnn.Layout }

// Kind implements [Op].
func (BiasAdd) Kind() string { return "BiasAdd" }

// Infer implements [Op].
func (op BiasAdd) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, axis := args[0], ChannelAxis(op.Layout, args[0].Rank())
	if axis < 0 || axis >= x.Rank() {
		return nil, errs.Invalid("input %v has no channel axis under %v", x.Dims, op.Layout)
	}
	return one(x, cmp.Or(accepts(expr.Add, x), expect(x.DType.Shape(x.Dims[axis]), args[1:], "bias")))
}

// Norm is what the batch normalisations share.
type Norm struct {
	Layout     dnn.Layout
	Epsilon    float64
	Activation dnn.Activation
}

// Config makes the config for an input.
func (n Norm) Config(x executor.Shape) dnn.BatchNormConfig {
	return dnn.BatchNormConfig{X: x, Layout: n.Layout, Epsilon: n.Epsilon, Activation: n.Activation}
}

// check tests the named per-channel arguments, and returns their shape.
func (n Norm) check(x executor.Shape, args []executor.Shape, names ...string) (executor.Shape, error) {
	vector, err := n.Config(x).PerChannel()
	if err != nil {
		return vector, err
	}
	return vector, expect(vector, args, names...)
}

// BatchNorm takes x, scale, offset, mean and variance.
type BatchNorm struct{ Norm }

// Kind implements [Op].
func (BatchNorm) Kind() string { return "BatchNorm" }

// Infer implements [Op].
func (op BatchNorm) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	_, err := op.check(args[0], args[1:], "scale", "offset", "mean", "variance")
	return one(args[0], err)
}

// BatchNormTraining takes x, scale and offset, and yields y, mean and variance.
type BatchNormTraining struct{ Norm }

// Kind implements [Op].
func (BatchNormTraining) Kind() string { return "BatchNormTraining" }

// Infer implements [Op].
func (op BatchNormTraining) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	vector, err := op.check(args[0], args[1:], "scale", "offset")
	return []executor.Shape{args[0], vector, vector}, err
}

// BatchNormGrad takes dy, x, scale, mean and variance, and yields dx, dscale and doffset.
// A sixth argument is y under SavedOutput, and otherwise the offset, which is read only with an Activation.
type BatchNormGrad struct {
	Norm
	SavedOutput bool
}

// Kind implements [Op].
func (BatchNormGrad) Kind() string { return "BatchNormGrad" }

// Infer implements [Op].
func (op BatchNormGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	x, vectors := args[1], args[2:]
	if op.SavedOutput {
		vectors = args[2:5]
	}
	vector, err := op.check(x, vectors, "scale", "mean", "variance", "offset")
	return []executor.Shape{x, vector, vector}, cmp.Or(err, expect(x, args[:1], "dy"))
}

// Pool takes x, and yields y and perhaps the indices.
type Pool struct {
	dnn.PoolConfig
	Global bool
}

// Kind implements [Op].
func (op Pool) Kind() string {
	kind := "AveragePool"
	if op.Mode == dnn.MaxPool {
		kind = "MaxPool"
	}
	if op.Global {
		return "Global" + kind
	}
	return kind
}

// Config completes the config.
func (op Pool) Config(x executor.Shape) dnn.PoolConfig {
	op.X = x
	return op.PoolConfig
}

// Infer implements [Op].
func (op Pool) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	if len(op.Window) == 0 && !op.Global {
		return nil, errs.Invalid("there is no Window: give one, or use Global%s", op.Kind())
	}
	y, err := op.Config(args[0]).Output()
	if op.Indices != dnn.NoIndices {
		return []executor.Shape{y, executor.I64.Shape(y.Dims...)}, err
	}
	return one(y, err)
}

// Softmax takes x.
type Softmax struct {
	Axis int
	Log  bool
}

// Kind implements [Op].
func (op Softmax) Kind() string {
	if op.Log {
		return "LogSoftmax"
	}
	return "Softmax"
}

// Config makes the config for an input.
func (op Softmax) Config(x executor.Shape) dnn.SoftmaxConfig {
	return dnn.SoftmaxConfig{X: x, Axis: op.Axis, Log: op.Log}
}

// Infer implements [Op].
func (op Softmax) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.Config(args[0]).Output())
}

func expect(want executor.Shape, args []executor.Shape, names ...string) error {
	for i, arg := range args {
		if !arg.Equal(want) {
			return errs.Invalid("%s is %v, but must be %v", names[i], arg, want)
		}
	}
	return nil
}
