package rnn

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

func (l *layer) forward() *schedule {
	s := &schedule{steps: l.Steps, after: []*task{l.overSequence(l.Hidden, l.writeOutput)}}
	if l.Lengths {
		s.before = append(s.before, l.overSequence(1, func(k *kernel) { k.store(l.active, 0, l.within(k, l.mirror(k))) }))
	}
	if l.ResetFirst {
		s.before = append(s.before, l.copyWeights(l.r, l.weights(opR, l.Hidden)))
	}
	s.before = append(s.before,
		l.gather(l.x, l.input(opX), l.Inputs),
		l.product(l.fromInput, l.x, l.weights(opW, l.Inputs), blasdriver.GEMM{M: l.Steps * l.Batch, N: l.width(), K: l.Inputs, TransposeB: true}),
		l.overStep(l.readInitial))

	kernels := []func(*kernel){l.lstmStep}
	if l.ResetFirst {
		kernels = []func(*kernel){l.gruReset, l.gruStep}
	} else if l.GRU {
		kernels[0] = l.gruStep
	}
	for i, part := range l.recurrences() {
		shape := blasdriver.GEMM{M: l.Batch, N: part.rows, K: l.Hidden, TransposeB: true}
		s.each = append(s.each, l.product(l.fromState.from(column, part.column), part.state, l.r.from(row, part.first), shape), l.overStep(kernels[i]))
	}
	if l.Final {
		s.after = append(s.after, l.overStep(l.writeFinal))
	}
	return s
}

func (l *layer) readInitial(k *kernel) {
	k.store(l.h, 0, k.loadIf(l.Initial, l.state(opH0), 0))
	if !l.GRU {
		k.store(l.c, 0, k.loadIf(l.Initial, l.state(opC0), 0))
	}
}

func (l *layer) writeFinal(k *kernel) {
	k.store(l.state(opH), 0, k.load(l.h.from(step, l.Steps), 0))
	if !l.GRU {
		k.store(l.state(opC), 0, k.load(l.c.from(step, l.Steps), 0))
	}
}

func (l *layer) writeOutput(k *kernel) {
	h := l.mirrored(k, l.h.from(step, 1))
	if l.Lengths {
		h = k.Apply(expr.Select, l.within(k, k.Iota(executor.I64, step)), h, k.zero())
	}
	k.store(l.output(opY), 0, h)
}
