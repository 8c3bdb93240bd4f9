package rnn

import (
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// builder is what a task needs in order to become an operation.
type builder struct {
	ctx      context.Context
	dev      driver.Device
	load     driver.Loader
	products func(blasdriver.GEMM) []driver.Candidate
}

// product builds the likeliest candidate that can be built, and repeats bit for bit.
func (b builder) product(p blasdriver.GEMM) (driver.Operation, error) {
	var reasons error
	for _, c := range b.products(p) {
		if c.Nondeterministic {
			continue
		}
		op, err := c.Build(b.ctx, b.load)
		if err == nil {
			return op, nil
		}
		reasons = errors.Join(reasons, errs.In(c.Name, err))
	}
	if reasons == nil {
		reasons = errs.Unsupported("nothing is offered for a product of %d×%d by %d×%d", p.M, p.K, p.K, p.N)
	}
	return driver.Operation{}, reasons
}

// task is one kernel or product. Arrays that are the zero value are absent operands.
type task struct {
	operands []array
	scalars  []float64
	build    func(builder) (driver.Operation, error)
	op       driver.Operation
}

// schedule runs some tasks once for each step, with every array moved on to that step.
type schedule struct {
	before, each, after []*task
	steps               int
	backward            bool
	// shared is where the workspace of the tasks themselves starts.
	shared int
}

func (s *schedule) tasks() []*task { return slices.Concat(s.before, s.each, s.after) }

func (s *schedule) build(b builder, temporary int) (_ driver.Operation, err error) {
	const workspaceAlignment = 256
	s.shared = roundUp(temporary, workspaceAlignment)
	most := 0
	for _, t := range s.tasks() {
		if t.op, err = t.build(b); err != nil {
			return driver.Operation{}, errors.Join(err, s.close())
		}
		most = max(most, t.op.Workspace)
	}
	return driver.Operation{Workspace: s.shared + most, Run: s.run, Close: s.close}, nil
}

func (s *schedule) close() (err error) {
	for _, t := range s.tasks() {
		if t.op.Close != nil {
			err = errors.Join(err, t.op.Close())
		}
	}
	return err
}

func (s *schedule) run(call *driver.Call) (err error) {
	inner := &driver.Call{Stream: call.Stream, Workspace: call.Workspace + driver.Ptr(s.shared)}
	enqueue := func(tasks []*task, step int) {
		for i := 0; i < len(tasks) && err == nil; i++ {
			inner.Operands, inner.Scalars = inner.Operands[:0], tasks[i].scalars
			for _, a := range tasks[i].operands {
				inner.Operands = append(inner.Operands, a.pointer(call, step))
			}
			err = tasks[i].op.Run(inner)
		}
	}
	enqueue(s.before, 0)
	for step := range s.steps {
		if s.backward {
			step = s.steps - 1 - step
		}
		enqueue(s.each, step)
	}
	enqueue(s.after, 0)
	return err
}
