package rnn

import "github.com/streamexec/streamexec/internal/kernel/expr"

// gruCandidate is the last gate in either order.
const gruCandidate = 2

func (l *layer) gruOrder() (reset, update int) {
	if l.ONNXOrder {
		return 1, 0
	}
	return 0, 1
}

// gruGates are the values of a step. Under ResetFirst, reset has been applied already, and it and gated are not set.
type gruGates struct{ h, update, candidate, reset, gated expr.Ref }

func (l *layer) resetGate(k *kernel) expr.Ref {
	at, _ := l.gruOrder()
	return k.Apply(expr.Sigmoid, l.sum(k, at))
}

func (l *layer) gruCell(k *kernel) gruGates {
	_, at := l.gruOrder()
	c := gruGates{h: k.load(l.h, 0), update: k.Apply(expr.Sigmoid, l.sum(k, at))}
	input, state := l.terms(k, gruCandidate)
	if !l.ResetFirst {
		c.reset, c.gated = l.resetGate(k), state
		state = k.mul(c.reset, state)
	}
	c.candidate = k.Apply(expr.Tanh, k.add(input, state))
	return c
}

func (l *layer) gruReset(k *kernel) { k.store(l.resetH, 0, k.mul(l.resetGate(k), k.load(l.h, 0))) }

func (l *layer) gruStep(k *kernel) {
	c := l.gruCell(k)
	k.store(l.h.from(step, 1), 0, l.chooser(k)(k.add(c.candidate, k.mul(c.update, k.sub(c.h, c.candidate))), c.h))
}

// emit stores the gradients of a gate's two terms.
func (g *gradients) emit(k *kernel, gate int, input, state expr.Ref) {
	k.store(g.dInput, gate*g.Hidden, input)
	k.store(g.dState, g.stateColumn(gate), state)
}

func (g *gradients) gruStep(k *kernel) {
	reset, update := g.gruOrder()
	c, choose, incoming := g.gruCell(k), g.chooser(k), g.incoming(k)
	dh := choose(incoming, k.zero())
	kept := k.mul(dh, c.update)
	k.store(g.dh, 0, choose(kept, incoming))
	dUpdate := k.Apply(expr.SigmoidGrad, k.mul(dh, k.sub(c.h, c.candidate)), c.update)
	g.emit(k, update, dUpdate, dUpdate)
	dCandidate := k.Apply(expr.TanhGrad, k.sub(dh, kept), c.candidate)
	if g.ResetFirst {
		g.emit(k, gruCandidate, dCandidate, dCandidate)
		return
	}
	g.emit(k, gruCandidate, dCandidate, k.mul(dCandidate, c.reset))
	dReset := k.Apply(expr.SigmoidGrad, k.mul(dCandidate, c.gated), c.reset)
	g.emit(k, reset, dReset, dReset)
}

// gruReset need not choose: dResetH is 0 on the rows that are not active.
func (g *gradients) gruReset(k *kernel) {
	at, _ := g.gruOrder()
	reset, d := g.resetGate(k), k.load(g.dResetH, 0)
	dReset := k.Apply(expr.SigmoidGrad, k.mul(d, k.load(g.h, 0)), reset)
	g.emit(k, at, dReset, dReset)
	k.store(g.dh, 0, k.add(k.load(g.dh, 0), k.mul(d, reset)))
}
