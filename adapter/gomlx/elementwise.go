package gomlx

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/graph"
)

type (
	unaryOp  func(g lowering, x graph.Value) graph.Value
	binaryOp func(g lowering, a, b graph.Value) graph.Value
)

// elementwise is build for an operation whose operands broadcast to the shape that infer gives.
func (f *function) elementwise(op compute.OpType, operands []compute.Value, infer func([]shapes.Shape) (shapes.Shape, error),
	lower func(g lowering, x []graph.Value) graph.Value,
) (compute.Value, error) {
	return f.build(op, func(tr *translation) graph.Value {
		if tr.trial {
			tr.op.elementwise = true
		}
		each(operands, tr.read)
		tr.paired(tr.infer(infer(each(operands, tr.shape))), operands...)
		return lower(tr.g, each(operands, tr.node))
	})
}

func (f *function) unary(op compute.OpType, lower unaryOp, x compute.Value) (compute.Value, error) {
	infer := func(s []shapes.Shape) (shapes.Shape, error) {
		if op == compute.OpTypeAbs && s[0].DType.IsComplex() {
			return withType(s[0], s[0].DType.RealDType()), nil
		}
		return shapeinference.UnaryOp(op, s[0])
	}
	return f.elementwise(op, []compute.Value{x}, infer, func(g lowering, x []graph.Value) graph.Value {
		if g.isComplex(x[0]) {
			return g.complexUnary(op, x[0])
		}
		return lower(g, x[0])
	})
}

func (f *function) pair(op compute.OpType, rule func(compute.OpType, shapes.Shape, shapes.Shape) (shapes.Shape, error), lower binaryOp,
	a, b compute.Value,
) (compute.Value, error) {
	infer := func(s []shapes.Shape) (shapes.Shape, error) { return rule(op, s[0], s[1]) }
	return f.elementwise(op, []compute.Value{a, b}, infer, func(g lowering, x []graph.Value) graph.Value {
		if g.isComplex(x[0]) {
			return g.complexBinary(op, x[0], x[1])
		}
		return lower(g, x[0], x[1])
	})
}

func (f *function) binary(op compute.OpType, lower binaryOp, a, b compute.Value) (compute.Value, error) {
	return f.pair(op, shapeinference.BinaryOp, lower, a, b)
}

func (f *function) compare(op compute.OpType, lower binaryOp, a, b compute.Value) (compute.Value, error) {
	return f.pair(op, shapeinference.ComparisonOp, lower, a, b)
}

// retype is elementwise for one operand, and a result of a given type.
func (f *function) retype(op compute.OpType, t dtypes.DType, x compute.Value, lower unaryOp) (compute.Value, error) {
	infer := func(s []shapes.Shape) (shapes.Shape, error) { return withType(s[0], t), nil }
	return f.elementwise(op, []compute.Value{x}, infer, func(g lowering, x []graph.Value) graph.Value { return lower(g, x[0]) })
}

// anyPart reports where a float, or either part of a complex number, passes a test.
func (g lowering) anyPart(x graph.Value, test func(graph.Value) graph.Value) graph.Value {
	if !g.isComplex(x) {
		return test(x)
	}
	z := g.parts(x)
	return g.Or(test(z.re), test(z.im))
}

func (f *function) IsNaN(x compute.Value) (compute.Value, error) {
	return f.retype(compute.OpTypeIsNaN, dtypes.Bool, x, func(g lowering, x graph.Value) graph.Value { return g.anyPart(x, g.IsNaN) })
}

func (f *function) IsFinite(x compute.Value) (compute.Value, error) {
	return f.retype(compute.OpTypeIsFinite, dtypes.Bool, x, func(g lowering, x graph.Value) graph.Value {
		return g.Not(g.Or(g.anyPart(x, g.IsNaN), g.anyPart(x, g.IsInf)))
	})
}

func (f *function) ConvertDType(x compute.Value, t dtypes.DType) (compute.Value, error) {
	return f.retype(compute.OpTypeConvertDType, t, x, func(g lowering, x graph.Value) graph.Value {
		if t.IsPacked() {
			return g.Reshape(g.convert(x, packedTypes[t]), g.dims(x)...) // A new node is packed anew, even if x was of another such type.
		}
		return g.convert(x, must(toType(t)))
	})
}

func (f *function) Where(condition, yes, no compute.Value) (compute.Value, error) {
	infer := func(s []shapes.Shape) (shapes.Shape, error) { return shapeinference.Where(s[0], s[1], s[2]) }
	return f.elementwise(compute.OpTypeWhere, []compute.Value{condition, yes, no}, infer, func(g lowering, x []graph.Value) graph.Value {
		return g.Select(x[0], x[1], x[2])
	})
}

func (f *function) Clamp(low, x, high compute.Value) (compute.Value, error) {
	infer := func(s []shapes.Shape) (shapes.Shape, error) {
		return shapeinference.BinaryOp(compute.OpTypeMin, inferred(shapeinference.BinaryOp(compute.OpTypeMax, s[0], s[1])), s[2])
	}
	return f.elementwise(compute.OpTypeClamp, []compute.Value{x, low, high}, infer, func(g lowering, x []graph.Value) graph.Value {
		return g.Min(g.Max(x[0], x[1]), x[2])
	})
}

func (f *function) Atan2(y, x compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeAtan2, lowering.atan2, y, x)
}

func (f *function) Abs(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeAbs, lowering.Abs, x)
}

func (f *function) Ceil(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeCeil, lowering.Ceil, x)
}

func (f *function) Cos(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeCos, lowering.Cos, x)
}

func (f *function) Erf(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeErf, lowering.Erf, x)
}

func (f *function) Exp(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeExp, lowering.Exp, x)
}

func (f *function) Expm1(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeExpm1, lowering.Expm1, x)
}

func (f *function) Floor(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeFloor, lowering.Floor, x)
}

func (f *function) Log(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeLog, lowering.Log, x)
}

func (f *function) Log1p(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeLog1p, lowering.Log1p, x)
}

func (f *function) Neg(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeNeg, lowering.Neg, x)
}

func (f *function) Round(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeRound, lowering.Round, x)
}

func (f *function) Rsqrt(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeRsqrt, lowering.Rsqrt, x)
}

func (f *function) Sign(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeSign, lowering.Sign, x)
}

func (f *function) Sin(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeSin, lowering.Sin, x)
}

func (f *function) Sqrt(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeSqrt, lowering.Sqrt, x)
}

func (f *function) Tanh(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeTanh, lowering.Tanh, x)
}

func (f *function) Logistic(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeLogistic, lowering.Sigmoid, x)
}

func (f *function) LogicalNot(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeLogicalNot, lowering.Not, x)
}

func (f *function) BitwiseNot(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeBitwiseNot, lowering.complement, x)
}

func (f *function) BitCount(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeBitCount, lowering.bitCount, x)
}

func (f *function) Clz(x compute.Value) (compute.Value, error) {
	return f.unary(compute.OpTypeClz, lowering.leadingZeros, x)
}

func (f *function) Add(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeAdd, lowering.Add, a, b)
}

func (f *function) Sub(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeSub, lowering.Sub, a, b)
}

func (f *function) Mul(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeMul, lowering.Mul, a, b)
}

func (f *function) Div(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeDiv, lowering.Div, a, b)
}

func (f *function) Rem(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeRem, lowering.Rem, a, b)
}

func (f *function) Pow(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypePow, lowering.Pow, a, b)
}

func (f *function) Max(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeMax, lowering.Max, a, b)
}

func (f *function) Min(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeMin, lowering.Min, a, b)
}

func (f *function) LogicalAnd(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeLogicalAnd, lowering.And, a, b)
}

func (f *function) LogicalOr(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeLogicalOr, lowering.Or, a, b)
}

func (f *function) LogicalXor(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeLogicalXor, lowering.Xor, a, b)
}

func (f *function) BitwiseAnd(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeBitwiseAnd, lowering.And, a, b)
}

func (f *function) BitwiseOr(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeBitwiseOr, lowering.Or, a, b)
}

func (f *function) BitwiseXor(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeBitwiseXor, lowering.Xor, a, b)
}

func (f *function) ShiftLeft(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeShiftLeft, lowering.shiftLeft, a, b)
}

func (f *function) ShiftRightLogical(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeShiftRightLogical, lowering.shiftRight, a, b)
}

func (f *function) ShiftRightArithmetic(a, b compute.Value) (compute.Value, error) {
	return f.binary(compute.OpTypeShiftRightArithmetic, lowering.shiftRightSigned, a, b)
}

func (f *function) Equal(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeEqual, lowering.Equal, a, b)
}

func (f *function) NotEqual(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeNotEqual, lowering.NotEqual, a, b)
}

func (f *function) LessThan(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeLessThan, lowering.Less, a, b)
}

func (f *function) LessOrEqual(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeLessOrEqual, lowering.LessEqual, a, b)
}

func (f *function) GreaterThan(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeGreaterThan, lowering.Greater, a, b)
}

func (f *function) GreaterOrEqual(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeGreaterOrEqual, lowering.GreaterEqual, a, b)
}

func (f *function) EqualTotalOrder(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeEqualTotalOrder, totally(lowering.Equal), a, b)
}

func (f *function) NotEqualTotalOrder(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeNotEqualTotalOrder, totally(lowering.NotEqual), a, b)
}

func (f *function) LessThanTotalOrder(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeLessThanTotalOrder, totally(lowering.Less), a, b)
}

func (f *function) LessOrEqualTotalOrder(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeLessOrEqualTotalOrder, totally(lowering.LessEqual), a, b)
}

func (f *function) GreaterThanTotalOrder(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeGreaterThanTotalOrder, totally(lowering.Greater), a, b)
}

func (f *function) GreaterOrEqualTotalOrder(a, b compute.Value) (compute.Value, error) {
	return f.compare(compute.OpTypeGreaterOrEqualTotalOrder, totally(lowering.GreaterEqual), a, b)
}
