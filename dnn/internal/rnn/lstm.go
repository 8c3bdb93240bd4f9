package rnn

import "github.com/streamexec/streamexec/internal/kernel/expr"

// lstmGates has something for each gate.
type lstmGates[T any] struct{ input, forget, candidate, output T }

func (l *layer) lstmOrder() lstmGates[int] {
	if l.ONNXOrder {
		return lstmGates[int]{input: 0, output: 1, forget: 2, candidate: 3}
	}
	return lstmGates[int]{input: 0, forget: 1, candidate: 2, output: 3}
}

// peepholeColumn follows the order of the gates, less the candidate.
func (l *layer) peepholeColumn(gate int) int { return min(gate, 2) * l.Hidden }

// peep adds x times a gate's peephole weights to sum.
func (l *layer) peep(k *kernel, sum expr.Ref, gate int, x expr.Ref) expr.Ref {
	if !l.Peepholes {
		return sum
	}
	return k.add(sum, k.mul(x, k.load(l.vector(opPeepholes, 3*l.Hidden), l.peepholeColumn(gate))))
}

// lstmCell works out a step's gates, and the cell state before and after it.
func (l *layer) lstmCell(k *kernel) (gates lstmGates[expr.Ref], before, after expr.Ref) {
	sigmoid := func(gate int, c expr.Ref) expr.Ref { return k.Apply(expr.Sigmoid, l.peep(k, l.sum(k, gate), gate, c)) }
	at, before := l.lstmOrder(), k.load(l.c, 0)
	gates.input, gates.forget, gates.candidate = sigmoid(at.input, before), sigmoid(at.forget, before), k.Apply(expr.Tanh, l.sum(k, at.candidate))
	after = k.add(k.mul(gates.forget, before), k.mul(gates.input, gates.candidate))
	gates.output = sigmoid(at.output, after)
	return gates, before, after
}

func (l *layer) lstmStep(k *kernel) {
	gates, before, after := l.lstmCell(k)
	choose := l.chooser(k)
	k.store(l.c.from(step, 1), 0, choose(after, before))
	k.store(l.h.from(step, 1), 0, choose(k.mul(gates.output, k.Apply(expr.Tanh, after)), k.loadIf(l.Lengths, l.h, 0)))
}

func (g *gradients) lstmStep(k *kernel) {
	gates, before, after := g.lstmCell(k)
	at, choose := g.lstmOrder(), g.chooser(k)
	emit := func(gate int, slope expr.Op, dy, y expr.Ref) expr.Ref {
		d := k.Apply(slope, dy, y)
		k.store(g.dInput, gate*g.Hidden, choose(d, k.zero()))
		return d
	}
	dh, carried, squashed := g.incoming(k), k.load(g.dc, 0), k.Apply(expr.Tanh, after)
	dOutput := emit(at.output, expr.SigmoidGrad, k.mul(dh, squashed), gates.output)
	dc := g.peep(k, k.add(carried, k.Apply(expr.TanhGrad, k.mul(dh, gates.output), squashed)), at.output, dOutput)
	emit(at.candidate, expr.TanhGrad, k.mul(dc, gates.input), gates.candidate)
	dBefore := g.peep(k, k.mul(dc, gates.forget), at.input, emit(at.input, expr.SigmoidGrad, k.mul(dc, gates.candidate), gates.input))
	dBefore = g.peep(k, dBefore, at.forget, emit(at.forget, expr.SigmoidGrad, k.mul(dc, before), gates.forget))
	k.store(g.dc, 0, choose(dBefore, carried))
	k.store(g.dh, 0, choose(k.zero(), dh))
}
