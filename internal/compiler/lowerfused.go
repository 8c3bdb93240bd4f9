package compiler

import (
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

func (p *planner) chain(n *ir.Node, op ir.Chain) []*task {
	e, reads := op.Expression()
	all, operands := operandsOf(n), []operand{}
	for _, i := range reads {
		operands = append(operands, all[i])
	}
	return []*task{p.expression(n, e, slices.Concat(operands, all[len(n.Args):]))}
}

func (p *planner) dense(n *ir.Node, op ir.Dense) ([]*task, error) {
	c, err := op.Product.Config(n.ArgShapes())
	if err != nil {
		return nil, err
	}
	var scale *blas.Scale
	if op.Product.Scale != 0 {
		scale = &blas.Scale{Alpha: complex(op.Product.Scale, 0)}
	}
	c.Bias, c.Residual, c.Activation = op.Bias, op.Residual, op.Activation
	c.AllowTF32, c.Unscaled, c.ConstantB, c.Tuning = p.opts.AllowTF32, scale == nil, p.hasConstantWeights(n, c.Bias), p.opts.Tuning
	c.FrozenB = p.freezesWeights(n)
	out, err := c.Output()
	if err != nil {
		return nil, err
	}
	tasks := call(p, n, c, blas.NewGEMM, func(gemm *blas.GEMM, s *executor.Stream, t tensors) error {
		all := operandList{t}
		return gemm.Run(s, blas.GEMMArgs{
			A: all.next(), B: all.next(), Bias: all.nextIf(c.Bias), Residual: all.nextIf(c.Residual), C: all.next(), Scale: scale,
		})
	})
	// The scale is no part of the config, but a kernel is bound to it.
	tasks[0].key += fmt.Sprint(op.Product.Scale)
	operands := tasks[0].operands
	for i := range operands {
		operands[i].shape = out
	}
	operands[0].shape, operands[1].shape = c.A, c.B
	if c.Bias {
		operands[2].shape = out.DType.Shape(out.Dims[out.Rank()-1])
	}
	return tasks, nil
}
