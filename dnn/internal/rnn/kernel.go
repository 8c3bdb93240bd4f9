package rnn

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
)

// kernel is an elementwise program over arrays, in the making. It computes in float32.
type kernel struct {
	*expr.Program
	inputs, outputs []array
}

// view starts at a column, which need not be aligned.
func (k *kernel) view(a array, first, extra int) expr.View {
	last := first + extra
	for axis, stride := range a.strides {
		last += (k.Dims[axis] - 1) * stride
	}
	return expr.View{Shape: a.dtype.Shape(last + 1), Offset: first, Strides: a.strides[:]}
}

func (k *kernel) raw(a array, first int) expr.Ref {
	k.inputs = append(k.inputs, a)
	return k.Load(k.view(a, first, 0))
}

func (k *kernel) load(a array, first int) expr.Ref { return k.Cast(executor.F32, k.raw(a, first)) }

// loadIf gives 0 for an array that is not present.
func (k *kernel) loadIf(present bool, a array, first int) expr.Ref {
	if !present {
		return k.zero()
	}
	return k.load(a, first)
}

// fetch loads from a step that each point chooses.
func (k *kernel) fetch(a array, first int, at expr.Ref) expr.Ref {
	k.inputs = append(k.inputs, a)
	steps, stride := k.Dims[step], a.strides[step]
	a.strides[step] = 0
	return k.Cast(executor.F32, k.Fetch(k.Table(k.view(a, first, (steps-1)*stride), steps, stride), at))
}

func (k *kernel) store(a array, first int, x expr.Ref) {
	k.outputs = append(k.outputs, a)
	k.StoreAt(k.view(a, first, 0), k.Cast(a.dtype, x))
}

func (k *kernel) zero() expr.Ref { return k.Const(executor.F32, 0) }

func (k *kernel) add(sum expr.Ref, more ...expr.Ref) expr.Ref {
	for _, x := range more {
		sum = k.Apply(expr.Add, sum, x)
	}
	return sum
}

func (k *kernel) sub(a, b expr.Ref) expr.Ref { return k.Apply(expr.Sub, a, b) }
func (k *kernel) mul(a, b expr.Ref) expr.Ref { return k.Apply(expr.Mul, a, b) }

// backwards counts the steps from the last.
func (k *kernel) backwards() expr.Ref {
	return k.sub(k.Const(executor.I64, float64(k.Dims[step]-1)), k.Iota(executor.I64, step))
}

func newTask(p *expr.Program, write func(*kernel)) *task {
	k := &kernel{Program: p}
	write(k)
	return &task{operands: slices.Concat(k.inputs, k.outputs), build: func(b builder) (driver.Operation, error) {
		return ops.BuildStep(b.ctx, b.dev, b.load, "rnn", p)
	}}
}
