package rnn

import (
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// gradients places the arrays of the backward pass.
type gradients struct {
	*layer
	dy, dx array
	// dInput and dState are the gradients of fromInput and fromState. For an LSTM they are one array.
	dInput, dState array
	// The gradient of h is dh, which reaches it past the gates, plus throughR. dc is that of c.
	dh, throughR, dc array
	dResetH          array
}

func newGradients(l *layer) *gradients {
	sequence := func(width int) array { return l.temporary.alloc(l.DType, l.Steps, l.Batch, width) }
	carried := func(dtype executor.DType) array { return l.temporary.alloc(dtype, 0, l.Batch, l.Hidden) }
	g := &gradients{
		layer: l, dy: sequence(l.Hidden), dx: sequence(l.Inputs), dInput: sequence(l.width()),
		dh: carried(executor.F32), throughR: carried(l.DType), dc: carried(executor.F32), dResetH: carried(l.DType),
	}
	if g.dState = g.dInput; l.GRU {
		g.dState = sequence(l.stateColumn(l.Gates()))
	}
	return g
}

func (g *gradients) schedule() *schedule {
	s := &schedule{steps: g.Steps, backward: true, before: []*task{g.gather(g.dy, g.output(opDY), g.Hidden), g.overStep(g.readFinal)}}
	kernels, results := []func(*kernel){g.lstmStep}, []array{g.throughR, g.dResetH}
	if g.ResetFirst {
		kernels = []func(*kernel){g.gruReset, g.gruStep}
	} else if g.GRU {
		kernels[0] = g.gruStep
	}
	for i, part := range slices.Backward(g.recurrences()) {
		shape := blasdriver.GEMM{M: g.Batch, N: g.Hidden, K: part.rows}
		s.each = append(s.each, g.overStep(kernels[i]), g.product(results[i], g.dState.from(column, part.column), g.r.from(row, part.first), shape))
	}

	s.after = append(g.weightGradients(),
		g.product(g.dx, g.dInput, g.weights(opW, g.Inputs), blasdriver.GEMM{M: g.Steps * g.Batch, N: g.Inputs, K: g.width()}),
		newTask(expr.New(1, g.Steps, g.Batch, g.Inputs), g.writeInput))
	if g.Initial {
		s.after = append(s.after, g.overStep(g.writeInitial))
	}
	if g.Bias || g.Peepholes {
		s.after = append(s.after, newTask(expr.NewReduction([]int{g.Directions(), g.Steps, g.Batch, g.Hidden}, step, row), g.sumVectors))
	}
	return s
}

// weightGradients takes all steps in each product.
func (g *gradients) weightGradients() []*task {
	outer := func(c, a, b array, m, n int) *task {
		return g.product(c, a, b, blasdriver.GEMM{M: m, N: n, K: g.Steps * g.Batch, TransposeA: true})
	}
	tasks, dr := []*task{outer(g.weights(opDW, g.Inputs), g.dInput, g.x, g.width(), g.Inputs)}, g.weights(opDR, g.Hidden)
	if g.ResetFirst {
		dr = g.temporary.alloc(g.DType, 0, g.width(), g.Hidden)
	}
	for _, part := range g.recurrences() {
		tasks = append(tasks, outer(dr.from(row, part.first), g.dState.from(column, part.column), part.state, part.rows, g.Hidden))
	}
	if g.ResetFirst {
		tasks = append(tasks, g.copyWeights(g.weights(opDR, g.Hidden), dr))
	}
	return tasks
}

// incoming is the whole gradient of the h that a step gives.
func (g *gradients) incoming(k *kernel) expr.Ref {
	return k.add(k.load(g.dh, 0), k.load(g.throughR, 0), k.load(g.dy, 0))
}

func (g *gradients) readFinal(k *kernel) {
	k.store(g.dh, 0, k.loadIf(g.Final, g.state(opDH), 0))
	k.store(g.throughR, 0, k.zero())
	if !g.GRU {
		k.store(g.dc, 0, k.loadIf(g.Final, g.state(opDC), 0))
	}
}

func (g *gradients) writeInitial(k *kernel) {
	k.store(g.state(opDH0), 0, k.add(k.load(g.dh, 0), k.load(g.throughR, 0)))
	if !g.GRU {
		k.store(g.state(opDC0), 0, k.load(g.dc, 0))
	}
}

func (g *gradients) writeInput(k *kernel) {
	if g.Bidirectional {
		k.store(g.input(opDX), 0, k.add(k.load(g.dx, 0), k.fetch(g.dx.from(direction, 1), 0, k.backwards())))
	} else {
		k.store(g.input(opDX), 0, g.mirrored(k, g.dx))
	}
}

// sumVectors writes the gradients of the biases and the peepholes.
func (g *gradients) sumVectors(k *kernel) {
	total := func(x expr.Ref) expr.Ref { return k.Apply(expr.ReduceSum, x) }
	if g.Bias {
		dBias := g.vector(opDBias, 2*g.width())
		for gate := range g.Gates() {
			sum := total(k.load(g.dInput, gate*g.Hidden))
			k.store(dBias, gate*g.Hidden, sum)
			if g.GRU && gate == gruCandidate {
				sum = total(k.load(g.dState, g.stateColumn(gate)))
			}
			k.store(dBias, g.width()+gate*g.Hidden, sum)
		}
	}
	if g.Peepholes {
		at := g.lstmOrder()
		for i, c := range []array{g.c, g.c, g.c.from(step, 1)} {
			gate := []int{at.input, at.forget, at.output}[i]
			k.store(g.vector(opDPeepholes, 3*g.Hidden), g.peepholeColumn(gate), total(k.mul(k.load(g.dInput, gate*g.Hidden), k.load(c, 0))))
		}
	}
}
