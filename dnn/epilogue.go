package dnn

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
)

// The places of a convolution's operands, and one that always holds none.
const (
	slotX = iota
	slotW
	slotBias
	slotResidual
	slotY
	absent
)

// epilogue is what follows a convolution's sums: Y = Activation(Y + Bias + Residual).
type epilogue struct {
	y              executor.Shape
	layout         Layout
	bias, residual bool
	activation     Activation
}

func (e epilogue) empty() bool { return !e.bias && !e.residual && e.activation == Identity }

func (e epilogue) axis() int {
	if e.layout == NCHW {
		return 1
	}
	return e.y.Rank() - 1
}

func (e epilogue) vector() executor.Shape { return e.y.DType.Shape(e.y.Dims[e.axis()]) }

func (e epilogue) fuse(p dnndriver.Conv) dnndriver.Conv {
	p.Bias, p.Residual, p.Activation = e.bias, e.residual, e.activation
	return p
}

// program returns the epilogue as a pass in place over Y, and the slots of its operands.
func (e epilogue) program() (*expr.Program, []int) {
	p, slots := expr.New(e.y.Dims...), []int{slotY}
	sum := p.Load(p.Broadcast(e.y))
	if e.bias {
		sum, slots = p.Apply(expr.Add, sum, p.Load(p.Along(e.vector(), e.axis()))), append(slots, slotBias)
	}
	if e.residual {
		sum, slots = p.Apply(expr.Add, sum, p.Load(p.Broadcast(e.y))), append(slots, slotResidual)
	}
	p.Store(ops.Activate(p, e.activation, sum))
	return p, append(slots, slotY)
}

// after turns candidates that write only the sums, and take the given slots, into ones for the whole convolution.
func (e epilogue) after(dev *executor.Device, candidates []driver.Candidate, slots ...int) []driver.Candidate {
	candidates = rearranged(candidates, slots...)
	if e.empty() {
		return candidates
	}
	for i, sums := range candidates {
		candidates[i].Name += "+epilogue"
		candidates[i].Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
			p, slots := e.program()
			finish, err := ops.BuildStep(ctx, dev.Driver(), load, "conv epilogue", p)
			if err != nil {
				return driver.Operation{}, err
			}
			op, err := sums.Build(ctx, load)
			first, second := op.Run, taking(finish.Run, slots)
			op.Run = func(call *driver.Call) error {
				if err := first(call); err != nil {
					return err
				}
				return second(call)
			}
			return op, err
		}
	}
	return candidates
}

// rearranged returns candidates that pass on the operands in the given slots.
func rearranged(candidates []driver.Candidate, slots ...int) []driver.Candidate {
	candidates = slices.Clone(candidates)
	for i, inner := range candidates {
		candidates[i].Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
			op, err := inner.Build(ctx, load)
			op.Run = taking(op.Run, slots)
			return op, err
		}
	}
	return candidates
}

// taking shuffles the call's own operands and puts them back, since a second Call would be allocated at each run.
func taking(run func(*driver.Call) error, slots []int) func(*driver.Call) error {
	return func(call *driver.Call) error {
		var saved [absent + 1]driver.Ptr
		n := copy(saved[:], call.Operands)
		call.Operands = call.Operands[:0]
		for _, slot := range slots {
			call.Operands = append(call.Operands, saved[slot])
		}
		err := run(call)
		call.Operands = append(call.Operands[:0], saved[:n]...)
		return err
	}
}
