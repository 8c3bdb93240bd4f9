package ir

import (
	"cmp"
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/sample"
)

// Input is a tensor that each run is given.
type Input struct {
	// Name is what a program calls it, even if the node is renamed.
	Name  string
	Shape executor.Shape
	// Variable makes it a tensor that the program is given once, and that [State] may update.
	Variable bool
}

func (op Input) Kind() string {
	if op.Variable {
		return "Variable"
	}
	return "Input"
}

func (op Input) Infer(_ []executor.Shape, dims Dims) ([]executor.Shape, error) {
	return one(dims.shape(op.Shape.DType, op.Shape.Dims))
}

// Constant is a tensor held on the host, in row-major order.
type Constant struct {
	Shape executor.Shape
	Data  []byte
}

func (op Constant) Infer([]executor.Shape, Dims) ([]executor.Shape, error) {
	if err := op.Shape.Validate(); err != nil {
		return nil, err
	}
	if len(op.Data) != op.Shape.Size() {
		return nil, errs.Invalid("%v has %d elements in %d bytes, but the data has %d bytes", op.Shape, op.Shape.Len(), op.Shape.Size(), len(op.Data))
	}
	return one(op.Shape, nil)
}

// Resident is a constant that is on the program's device already. The program borrows it, so it must be contiguous,
// ready for any stream, and neither changed nor freed while the program may run.
type Resident struct{ Tensor *executor.Tensor }

func (op Resident) Infer([]executor.Shape, Dims) ([]executor.Shape, error) {
	return one(op.Tensor.Shape(), nil)
}

// Fill is a tensor that repeats one number.
type Fill struct {
	Shape executor.Shape
	Value float64
}

func (op Fill) Infer(_ []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shape := op.Shape
	if err := shape.Validate(); err != nil {
		return nil, err
	}
	if !holds(shape.DType, op.Value) {
		return nil, errs.Invalid("%v cannot hold %v", shape.DType, op.Value)
	}
	return one(shape, nil)
}

func (op Fill) Generate(e *expr.Program, _ []executor.Shape) expr.Ref {
	return e.Const(op.Shape.DType, op.Value)
}

// Iota is a tensor in which each element is its own coordinate along an axis.
type Iota struct {
	Shape executor.Shape
	Axis  int
}

func (op Iota) Infer(_ []executor.Shape, _ Dims) ([]executor.Shape, error) {
	shape := op.Shape
	_, err := axisOf(shape, op.Axis)
	return one(shape, cmp.Or(shape.Validate(), err, accepts(expr.Add, shape)))
}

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

// Number returns the one floating-point number that a node holds, if it is such a node.
func (n *Node) Number() (float64, bool) {
	if op, ok := n.Op.(Fill); ok && op.Shape.DType.IsFloat() {
		return op.Value, true
	}
	if op, ok := n.Op.(Constant); ok && op.Shape.DType.IsFloat() && op.Shape.Len() == 1 {
		return sample.Decode(op.Shape.DType, op.Data)[0], true
	}
	return 0, false
}
