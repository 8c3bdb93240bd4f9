package ir

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Only package passes makes the operations here. Each keeps a half type from overflowing, with no extra pass over memory.

// Largest returns the greatest finite number of F16 or BF16.
func Largest(half executor.DType) float64 {
	if half == executor.BF16 {
		return 0x1.fep127
	}
	return 0x1.ffcp15
}

// SaturatingCast is a [Cast] to a half type under which what is finite stays finite.
type SaturatingCast struct{ Cast }

func (SaturatingCast) Kind() string { return "Cast" }

func (SaturatingCast) traits() Traits { return Traits{} }

func (op SaturatingCast) Emit(e *expr.Program, args []expr.Ref) expr.Ref {
	x, t := args[0], e.Type(args[0])
	bounded := e.Apply(expr.Min, e.Apply(expr.Max, x, e.Const(t, -Largest(op.To))), e.Const(t, Largest(op.To)))
	return e.Cast(op.To, e.Apply(expr.Select, e.Apply(expr.IsInf, x), x, bounded))
}

// MaskAdd takes scores and a mask, in a half type, and adds them. A finite sum is never below the type's lowest number.
// That number in the mask absorbs a finite score, as the lowest float32 does.
type MaskAdd struct{}

func (MaskAdd) Kind() string { return expr.Add.String() }

func (MaskAdd) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(broadcastAll(args, expr.Add))
}

func (MaskAdd) Emit(e *expr.Program, args []expr.Ref) expr.Ref {
	t, sum := e.Type(args[0]), e.Apply(expr.Add, args...)
	lowest := e.Const(t, -Largest(t))
	finite := e.Apply(expr.Less, e.Apply(expr.Abs, sum), e.Const(t, math.Inf(1)))
	hidden := e.Apply(expr.LessEqual, e.Apply(expr.Min, sum, args[1]), lowest)
	return e.Apply(expr.Select, e.Apply(expr.And, finite, hidden), lowest, sum)
}

// WideSum is a sum or a mean of terms that are never stored, with an F32 result. Its rows are not empty.
type WideSum struct {
	Sum Reduce
	// Term makes a term from an element: Mul squares it, Exp exponentiates it, and Load takes it as it is.
	Term expr.Op
}

func (op WideSum) Kind() string { return op.Sum.Kind() }

func (op WideSum) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	return op.Sum.Infer([]executor.Shape{executor.F32.Shape(args[0].Dims...)}, dims)
}

func (op WideSum) primitive(args, results []executor.Shape) expr.Primitive {
	e, _ := op.Sum.Start(args[0])
	term := e.Cast(executor.F32, e.Load(e.Broadcast(args[0])))
	switch op.Term {
	case expr.Mul:
		term = e.Apply(expr.Mul, term, term)
	case expr.Exp:
		term = e.Apply(expr.Exp, term)
	}
	e.StoreAt(e.PerRow(results[0]), op.Sum.Fold(e, term))
	return e
}
