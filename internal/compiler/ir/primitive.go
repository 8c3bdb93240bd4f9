package ir

import (
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Generated is an operation that computes each element of its one result from any elements of its arguments.
type Generated interface {
	Op
	// Generate adds the computation to an expression over the result's index space, with an input for each argument.
	Generate(e *expr.Program, args []executor.Shape) expr.Ref
}

// whole is an operation that is a primitive by itself.
type whole interface {
	primitive(args, results []executor.Shape) expr.Primitive
}

// PrimitiveOf returns the one primitive that computes an operation on checked shapes, if there is one.
// Its operands are the arguments and then the results, though perhaps reshaped.
func PrimitiveOf(op Op, args, results []executor.Shape) (expr.Primitive, bool) {
	e := expr.New(results[0].Dims...)
	switch op := op.(type) {
	case whole:
		return op.primitive(args, results), true
	case Generated:
		e.Store(op.Generate(e, args))
	case Strided:
		e.Store(e.Load(op.View(e, args[0])))
	case Pointwise:
		refs := make([]expr.Ref, len(args))
		for i, arg := range args {
			refs[i] = e.Load(e.Broadcast(arg))
		}
		e.Store(op.Emit(e, refs))
	default:
		return nil, false
	}
	return e, true
}
