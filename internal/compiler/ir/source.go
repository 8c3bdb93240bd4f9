package ir

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Input is a tensor that each run is given.
type Input struct {
	// Name is what a program calls it, even if the node is renamed.
	Name  string
	Shape executor.Shape
	// Variable makes it a tensor that the program is given once, and that [State] may update.
	Variable bool
}

// Kind implements [Op].
func (op Input) Kind() string {
	if op.Variable {
		return "Variable"
	}
	return "Input"
}

// Infer implements [Op].
func (op Input) Infer(_ []executor.Shape, dims Dims) ([]executor.Shape, error) {
	return one(dims.shape(op.Shape.DType, op.Shape.Dims))
}

// Constant is a tensor held on the host, in row-major order.
type Constant struct {
	Shape executor.Shape
	Data  []byte
}

// Kind implements [Op].
func (Constant) Kind() string { return "Constant" }

// Infer implements [Op].
func (op Constant) Infer([]executor.Shape, Dims) ([]executor.Shape, error) {
	if err := op.Shape.Validate(); err != nil {
		return nil, err
	}
	if len(op.Data) != op.Shape.Size() {
		return nil, errs.Invalid("%v has %d elements in %d bytes, but the data has %d bytes", op.Shape, op.Shape.Len(), op.Shape.Size(), len(op.Data))
	}
	return one(op.Shape, nil)
}

// Fill is a tensor that repeats one number.
type Fill struct {
	Shape executor.Shape
	Value float64
}

// Kind implements [Op].
func (Fill) Kind() string { return "Fill" }

// Infer implements [Op].
func (op Fill) Infer(_ []executor.Shape, dims Dims) ([]executor.Shape, error) {
	shape, err := dims.shape(op.Shape.DType, op.Shape.Dims)
	if err = cmp.Or(err, shape.Validate()); err != nil {
		return nil, err
	}
	if !holds(shape.DType, op.Value) {
		return nil, errs.Invalid("%v cannot hold %v", shape.DType, op.Value)
	}
	return one(shape, nil)
}

// Generate implements [Generated].
func (op Fill) Generate(e *expr.Program, _ []executor.Shape) expr.Ref {
	return e.Const(op.Shape.DType, op.Value)
}

// Iota is a tensor in which each element is its own coordinate along an axis.
type Iota struct {
	Shape executor.Shape
	Axis  int
}

// Kind implements [Op].
func (Iota) Kind() string { return "Iota" }

// Infer implements [Op].
func (op Iota) Infer(_ []executor.Shape, dims Dims) ([]executor.Shape, error) {
	shape, unresolved := dims.shape(op.Shape.DType, op.Shape.Dims)
	_, err := axisOf(shape, op.Axis)
	return one(shape, cmp.Or(unresolved, shape.Validate(), err, accepts(expr.Add, shape)))
}

// Generate implements [Generated].
func (op Iota) Generate(e *expr.Program, _ []executor.Shape) expr.Ref {
	return e.Cast(op.Shape.DType, newIndexer(e).iota(fromStart(op.Axis, len(e.Dims))))
}

// holds reports whether a number is in a type's range. Floating-point types round.
func holds(t executor.DType, x float64) bool {
	least, limit := 0.0, math.Ldexp(1, 8*t.Size())
	switch {
	case t == executor.Bool:
		limit = 2
	case t.IsSigned():
		least, limit = -limit/2, limit/2
	case !t.IsUnsigned():
		return true
	}
	return x >= least && x < limit && x == math.Trunc(x)
}
