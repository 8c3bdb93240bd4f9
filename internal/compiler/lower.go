package compiler

import (
	"context"
	"fmt"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

// task is one plan's share of a node.
type task struct {
	node *ir.Node
	// parts are the tasks that it joins, among them its node's own. Most tasks have none.
	parts []*task
	// operands are what it reads, and then what it writes.
	operands []operand
	// key is the same for tasks that can share a kernel.
	key   string
	build func(context.Context) (*kernel, error)
	// The planner sets one of these.
	kernel *kernel
	err    error
}

// operand is a value's memory, seen with the shape that a plan expects.
type operand struct {
	value ir.Value
	shape executor.Shape
}

type tensors = []*executor.Tensor

// planned is what every library's plans have.
type planned interface {
	Report() tuning.Report
	Close() error
}

// kernel is a plan that takes a task's operands.
type kernel struct {
	planned
	run func(*executor.Stream, tensors) error
}

// lower returns the tasks that compute a node.
func (p *planner) lower(n *ir.Node) ([]*task, error) {
	if primitive, ok := ir.PrimitiveOf(n.Op, n.ArgShapes(), n.Shapes); ok {
		return p.evaluate(n, primitive), nil
	}
	switch op := n.Op.(type) {
	case ir.Input, ir.Constant, ir.Reshape:
		return nil, nil
	case *part:
		return p.part(n, op), nil
	case ir.Chain:
		return p.chain(n, op), nil
	case ir.Reduction:
		return p.chain(n, op.Chain), nil
	case ir.Dense:
		return p.dense(n, op)
	case ir.BiasAdd:
		return p.biasAdd(n, op), nil
	case ir.Concat:
		return p.concat(n, op), nil
	case ir.Conv:
		return p.conv(n, op), nil
	case ir.ConvTranspose:
		return p.conv(n, op.Conv), nil
	case ir.LayerNorm:
		return p.layerNorm(n, op), nil
	case ir.GroupNorm:
		return p.groupNorm(n, op), nil
	case ir.LRN:
		return p.lrn(n, op), nil
	case ir.Attention:
		return p.attention(n, op), nil
	case ir.BatchNorm:
		return p.batchNorm(n, op), nil
	case ir.BatchNormTraining:
		return p.batchNormTraining(n, op), nil
	case ir.BatchNormGrad:
		return p.batchNormGrad(n, op), nil
	case ir.Pool:
		return p.pool(n, op), nil
	case ir.Softmax:
		return p.softmax(n, op), nil
	case ir.FFT:
		return p.transform(n, op)
	case ir.MatMul:
		return p.dense(n, ir.Dense{Product: op})
	}
	if tasks := p.lowerTraining(n); tasks != nil {
		return tasks, nil
	}
	return nil, errs.Unsupported("%v has no lowering", n)
}

// call makes the one task of a node that a library computes.
func call[C any, P planned](p *planner, n *ir.Node, config C, plan func(context.Context, *executor.Device, C) (P, error),
	run func(P, *executor.Stream, tensors) error,
) []*task {
	build := func(ctx context.Context) (*kernel, error) {
		made, err := plan(ctx, p.dev, config)
		if err != nil {
			return nil, err
		}
		return &kernel{made, func(s *executor.Stream, t tensors) error { return run(made, s, t) }}, nil
	}
	return []*task{{node: n, operands: operandsOf(n), key: fmt.Sprintf("%T %#v", plan, config), build: build}}
}

// operandsOf lists a node's arguments and then its results.
func operandsOf(n *ir.Node) (operands []operand) {
	for _, arg := range n.Args {
		operands = append(operands, operand{arg, arg.Shape()})
	}
	for i, shape := range n.Shapes {
		operands = append(operands, operand{n.Result(i), shape})
	}
	return operands
}

func (p *planner) convConfig(n *ir.Node, op ir.Conv) dnn.ConvConfig {
	c := op.Config(n.ArgShapes())
	c.AllowTF32, c.ConstantW, c.Tuning = p.opts.AllowTF32, p.hasConstantWeights(n, c.Bias), p.opts.Tuning
	c.FrozenW = p.freezesWeights(n)
	return c
}

func (p *planner) conv(n *ir.Node, op ir.Conv) []*task {
	c := p.convConfig(n, op)
	tasks := call(p, n, c, dnn.NewConv, func(conv *dnn.Conv, s *executor.Stream, t tensors) error {
		args := dnn.ConvArgs{X: t[0], W: t[1], Y: t[len(t)-1]}
		if c.Bias {
			args.Bias = t[2]
		}
		if c.Residual {
			args.Residual = t[len(t)-2]
		}
		return conv.Forward(s, args)
	})
	if c.Bias {
		tasks[0].operands[2].shape = c.W.DType.Shape(n.Args[2].Shape().Len())
	}
	return tasks
}

func (p *planner) normConfig(norm ir.Norm, x ir.Value) dnn.BatchNormConfig {
	c := norm.Config(x.Shape())
	c.Tuning = p.opts.Tuning
	return c
}

func (p *planner) batchNorm(n *ir.Node, op ir.BatchNorm) []*task {
	c := p.normConfig(op.Norm, n.Args[0])
	return call(p, n, c, dnn.NewBatchNorm, func(b *dnn.BatchNorm, s *executor.Stream, t tensors) error {
		return b.Forward(s, dnn.BatchNormArgs{X: t[0], Scale: t[1], Offset: t[2], Mean: t[3], Variance: t[4], Y: t[5]})
	})
}

func (p *planner) batchNormTraining(n *ir.Node, op ir.BatchNormTraining) []*task {
	c := p.normConfig(op.Norm, n.Args[0])
	return call(p, n, c, dnn.NewBatchNormTraining, func(b *dnn.BatchNormTraining, s *executor.Stream, t tensors) error {
		return b.Forward(s, dnn.BatchNormTrainingArgs{X: t[0], Scale: t[1], Offset: t[2], Y: t[3], Mean: t[4], Variance: t[5]})
	})
}

func (p *planner) batchNormGrad(n *ir.Node, op ir.BatchNormGrad) []*task {
	c := p.normConfig(op.Norm, n.Args[1])
	c.SavedOutput = op.SavedOutput
	return call(p, n, c, dnn.NewBatchNormGrad, func(b *dnn.BatchNormGrad, s *executor.Stream, t tensors) error {
		out := t[len(t)-3:]
		args := dnn.BatchNormGradArgs{DY: t[0], X: t[1], Scale: t[2], Mean: t[3], Variance: t[4], DX: out[0], DScale: out[1], DOffset: out[2]}
		if c.SavedOutput {
			args.Y = t[5]
		} else if c.Activation != dnn.Identity {
			args.Offset = t[5]
		}
		return b.Backward(s, args)
	})
}

func (p *planner) pool(n *ir.Node, op ir.Pool) []*task {
	c := op.Config(n.Args[0].Shape())
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewPool, func(pool *dnn.Pool, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return pool.Forward(s, dnn.PoolArgs{X: all.next(), Y: all.next(), Indices: all.nextIf(c.Indices != dnn.NoIndices)})
	})
}

func (p *planner) softmax(n *ir.Node, op ir.Softmax) []*task {
	c := op.Config(n.Args[0].Shape())
	c.Tuning = p.opts.Tuning
	return call(p, n, c, dnn.NewSoftmax, func(softmax *dnn.Softmax, s *executor.Stream, t tensors) error {
		return softmax.Forward(s, dnn.SoftmaxArgs{X: t[0], Y: t[1]})
	})
}
