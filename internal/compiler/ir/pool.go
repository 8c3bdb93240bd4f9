package ir

import (
	"cmp"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Pool reduces windows, or under Global whole feature maps.
type Pool struct {
	dnn.PoolConfig
	Global bool
}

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

func (Pool) operands() (args, results []string) { return names("X"), names("Y", "Indices") }

func (Pool) traits() Traits { return layer }

// Config completes the config.
func (op Pool) Config(x executor.Shape) dnn.PoolConfig {
	op.X = x
	return op.PoolConfig
}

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

func (op Pool) channelsLast(*Relayout) Op { return inNHWC(&op, &op.Layout) }

func (op Pool) backward(b *backprop) []Value {
	c := op.Config(b.x.Shape())
	if c.Indices = dnn.NoIndices; op.Mode == dnn.MaxPool {
		return []Value{b.add(PoolGrad{c}, b.dy, b.x)}
	}
	return []Value{b.add(PoolGrad{c}, b.dy)}
}

func (op Pool) Lower(n *Node, _ Target) []Call {
	return library(n, op.Config(n.Args[0].Shape()), dnn.NewPool, (*dnn.Pool).Forward)
}

// PoolGrad reads x only for max pooling. Its config has the forward pass's dimensions.
type PoolGrad struct{ Forward dnn.PoolConfig }

func (PoolGrad) operands() (args, results []string) { return names("DY", "X"), names("DX") }

func (PoolGrad) traits() Traits { return layer }

func (op PoolGrad) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	op.Forward.X.DType = args[0].DType
	y, err := op.Forward.Output()
	return one(op.Forward.X, cmp.Or(err, expect(y, args[:1], "dy"), expect(op.Forward.X, args[1:], "x")))
}

func (op PoolGrad) channelsLast(r *Relayout) Op {
	op.Forward.X, r.Spreads = r.shape(op.Forward.X), op.Forward.Mode != dnn.MaxPool
	return inNHWC(&op, &op.Forward.Layout)
}

func (op PoolGrad) Lower(n *Node, _ Target) []Call {
	op.Forward.X = n.Shapes[0]
	return library(n, op.Forward, dnn.NewPoolGrad, (*dnn.PoolGrad).Backward)
}
