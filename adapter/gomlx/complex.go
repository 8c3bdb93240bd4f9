package gomlx

import (
	"math"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapeinference"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fft"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// A graph only moves complex numbers, so their arithmetic is done on their parts.

var (
	partTypes    = map[executor.DType]executor.DType{executor.C64: executor.F32, executor.C128: executor.F64}
	complexTypes = map[executor.DType]executor.DType{executor.F32: executor.C64, executor.F64: executor.C128}
)

type parts struct{ re, im graph.Value }

func (g lowering) isComplex(x graph.Value) bool { return g.typeOf(x).IsComplex() }

// asPairs gives complex numbers a last axis for their two parts.
func (g lowering) asPairs(z graph.Value) graph.Value { return g.Bitcast(z, partTypes[g.typeOf(z)]) }

func (g lowering) fromPairs(x graph.Value) graph.Value {
	return g.Bitcast(x, complexTypes[g.typeOf(x)])
}

// parts also takes real numbers.
func (g lowering) parts(z graph.Value) parts {
	if !g.isComplex(z) {
		return parts{z, g.Fill(g.shapeOf(z), 0)}
	}
	pairs := g.asPairs(z)
	return parts{g.reshape(g.columns(pairs, 0, 1), g.dims(z)), g.reshape(g.columns(pairs, 1, 2), g.dims(z))}
}

// whole broadcasts the parts to each other.
func (g lowering) whole(z parts) graph.Value {
	dims := g.dims(g.Add(z.re, z.im))
	column := func(x graph.Value) graph.Value { return g.reshape(g.Broadcast(x, dims...), dims, ones(1)) }
	return g.fromPairs(g.Concat(-1, column(z.re), column(z.im)))
}

// convert is cast for any types. A complex number becomes a real one by losing its imaginary part.
func (g lowering) convert(x graph.Value, to executor.DType) graph.Value {
	if g.typeOf(x) == to || !g.isComplex(x) && !to.IsComplex() {
		return g.cast(x, to)
	}
	switch z := g.parts(x); {
	case to.IsComplex():
		return g.whole(parts{g.cast(z.re, partTypes[to]), g.cast(z.im, partTypes[to])})
	case to == executor.Bool:
		return g.Or(g.Cast(z.re, to), g.Cast(z.im, to))
	default:
		return g.cast(z.re, to)
	}
}

// bilinear applies a product of real numbers to complex ones.
func (g lowering) bilinear(a, b parts, mul func(x, y graph.Value) graph.Value) parts {
	return parts{g.Sub(mul(a.re, b.re), mul(a.im, b.im)), g.Add(mul(a.re, b.im), mul(a.im, b.re))}
}

// scaledDown returns z over the larger of its parts' magnitudes, so that squaring it cannot overflow, and that magnitude.
func (g lowering) scaledDown(z parts) (parts, graph.Value) {
	largest := g.Max(g.Abs(z.re), g.Abs(z.im))
	scale := g.Select(g.Or(g.Equal(largest, g.number(largest, 0)), g.IsInf(largest)), g.number(largest, 1), largest)
	return parts{g.Div(z.re, scale), g.Div(z.im, scale)}, scale
}

func (g lowering) squaredModulus(z parts) graph.Value {
	return g.Add(g.Mul(z.re, z.re), g.Mul(z.im, z.im))
}

func (g lowering) modulus(z parts) graph.Value {
	z, scale := g.scaledDown(z)
	return g.Mul(g.Sqrt(g.squaredModulus(z)), scale)
}

func (g lowering) quotient(a, b parts) parts {
	b, scale := g.scaledDown(b)
	top, bottom := g.bilinear(a, parts{b.re, g.Neg(b.im)}, g.Mul), g.squaredModulus(b)
	return parts{g.Div(g.Div(top.re, bottom), scale), g.Div(g.Div(top.im, bottom), scale)}
}

func (g lowering) polar(radius, angle graph.Value) parts {
	return parts{g.Mul(radius, g.Cos(angle)), g.Mul(radius, g.Sin(angle))}
}

func (g lowering) logarithm(z parts) parts { return parts{g.Log(g.modulus(z)), g.atan2(z.im, z.re)} }

func (g lowering) complexUnary(op compute.OpType, x graph.Value) graph.Value {
	switch z := g.parts(x); op {
	case compute.OpTypeAbs:
		return g.modulus(z)
	case compute.OpTypeNeg:
		return g.whole(parts{g.Neg(z.re), g.Neg(z.im)})
	case compute.OpTypeSign:
		radius := g.modulus(z)
		radius = g.Select(g.Equal(radius, g.number(radius, 0)), g.number(radius, 1), radius)
		return g.whole(parts{g.Div(z.re, radius), g.Div(z.im, radius)})
	case compute.OpTypeExp:
		return g.whole(g.polar(g.Exp(z.re), z.im))
	case compute.OpTypeLog:
		return g.whole(g.logarithm(z))
	case compute.OpTypeSqrt:
		return g.whole(g.polar(g.Sqrt(g.modulus(z)), g.times(g.atan2(z.im, z.re), 0.5)))
	case compute.OpTypeRsqrt:
		return g.whole(g.polar(g.Rsqrt(g.modulus(z)), g.times(g.atan2(z.im, z.re), -0.5)))
	}
	panic(refusal{unsupported("complex numbers are not supported")})
}

func (g lowering) complexBinary(op compute.OpType, x, y graph.Value) graph.Value {
	switch a, b := g.parts(x), g.parts(y); op {
	case compute.OpTypeAdd:
		return g.fromPairs(g.Add(g.asPairs(x), g.asPairs(y)))
	case compute.OpTypeSub:
		return g.fromPairs(g.Sub(g.asPairs(x), g.asPairs(y)))
	case compute.OpTypeMul:
		return g.whole(g.bilinear(a, b, g.Mul))
	case compute.OpTypeDiv:
		return g.whole(g.quotient(a, b))
	case compute.OpTypePow:
		exponent, atZero := g.bilinear(g.logarithm(a), b, g.Mul), g.Not(g.convert(x, executor.Bool))
		power, zero := g.polar(g.Exp(exponent.re), exponent.im), g.number(a.re, 0)
		return g.whole(parts{g.Select(atZero, g.Pow(zero, b.re), power.re), g.Select(atZero, zero, power.im)})
	case compute.OpTypeEqual:
		return g.And(g.Equal(a.re, b.re), g.Equal(a.im, b.im))
	case compute.OpTypeNotEqual:
		return g.Or(g.NotEqual(a.re, b.re), g.NotEqual(a.im, b.im))
	}
	panic(refusal{unsupported("complex numbers are not supported")})
}

// atan2 folds the point into the first eighth of the circle. There a parabola is within 0.004 of the angle, and each
// step adds the tangent of the error, which cubes it.
func (g lowering) atan2(y, x graph.Value) graph.Value {
	t := g.typeOf(x)
	need(t.IsFloat(), "the operands are %v, but must be floats", t)
	y, x = g.wide(y), g.wide(x)
	low, high := g.Min(g.Abs(x), g.Abs(y)), g.Max(g.Abs(x), g.Abs(y))
	zero, one := g.number(x, 0), g.number(x, 1)
	ratio := g.Select(g.Equal(low, zero), zero, g.Select(g.Equal(low, high), one, g.Div(low, high)))
	angle := g.Mul(ratio, g.plus(g.times(g.Sub(one, ratio), 0.273), math.Pi/4))
	for range 2 {
		sin, cos := g.Sin(angle), g.Cos(angle)
		angle = g.Add(angle, g.Div(g.Sub(g.Mul(ratio, cos), sin), g.Add(cos, g.Mul(ratio, sin))))
	}
	// A reciprocal tells the sign of a zero.
	negative := func(v graph.Value) graph.Value { return g.Or(g.Less(v, zero), g.Less(g.Reciprocal(v), zero)) }
	angle = g.Select(g.Greater(g.Abs(y), g.Abs(x)), g.Sub(g.number(x, math.Pi/2), angle), angle)
	angle = g.Select(negative(x), g.Sub(g.number(x, math.Pi), angle), angle)
	return g.cast(g.Select(negative(y), g.Neg(angle), angle), t)
}

func (f *function) Complex(re, im compute.Value) (compute.Value, error) {
	return f.build(compute.OpTypeComplex, func(tr *translation) graph.Value {
		out := inferred(shapeinference.BinaryOp(compute.OpTypeAdd, tr.shape(re), tr.shape(im)))
		t, ok := complexTypes[must(toType(out.DType))]
		need(ok, "the parts are %v, but must be Float32 or Float64", out.DType)
		tr.yields(withType(out, theirTypes[t]))
		return tr.g.whole(parts{tr.node(re), tr.node(im)})
	})
}

// part is an operation on real or complex numbers, whose result is real.
func (f *function) part(op compute.OpType, x compute.Value, pick func(parts) graph.Value) (compute.Value, error) {
	return f.build(op, func(tr *translation) graph.Value {
		shape := tr.shape(x)
		need(shape.DType.IsComplex() || shape.DType.IsFloat(), "the operand is %v, but must be of complex numbers or floats", shape)
		tr.yields(withType(shape, shape.DType.RealDType()))
		return pick(tr.g.parts(tr.node(x)))
	})
}

func (f *function) Real(x compute.Value) (compute.Value, error) {
	return f.part(compute.OpTypeReal, x, func(z parts) graph.Value { return z.re })
}

func (f *function) Imag(x compute.Value) (compute.Value, error) {
	return f.part(compute.OpTypeImag, x, func(z parts) graph.Value { return z.im })
}

func (f *function) Conj(x compute.Value) (compute.Value, error) {
	return f.build(compute.OpTypeConj, func(tr *translation) graph.Value {
		tr.yields(tr.shape(x))
		if !tr.g.isComplex(tr.node(x)) {
			return tr.node(x)
		}
		z := tr.g.parts(tr.node(x))
		return tr.g.whole(parts{z.re, tr.g.Neg(z.im)})
	})
}

func (f *function) FFT(x compute.Value, kind compute.FFTType, lengths []int) (compute.Value, error) {
	detach(&lengths)
	return f.build(compute.OpTypeFFT, func(tr *translation) graph.Value {
		g, shape := tr.g, tr.shape(x)
		need(kind.IsAFFTType(), "there is no transform %v", kind)
		need(len(lengths) > 0 && len(lengths) <= shape.Rank(), "%v cannot have the lengths %v", shape, lengths)
		c := fft.Config{
			X: standIn(shape), Rank: len(lengths),
			Inverse: kind == compute.FFTInverse || kind == compute.FFTInverseReal, Real: kind == compute.FFTForwardReal || kind == compute.FFTInverseReal,
		}
		first, last := shape.Rank()-len(lengths), shape.Rank()-1
		if kind == compute.FFTInverseReal {
			c.Length = lengths[len(lengths)-1]
		} else {
			need(slices.Equal(lengths, shape.Dimensions[first:]), "the lengths are %v, but must be the last dimensions of %v", lengths, shape)
		}
		transformed, err := c.Output()
		check(declined(err))
		out := withType(shape, theirTypes[transformed.DType])
		out.Dimensions[last] = transformed.Dims[last]
		tr.yields(out)

		v := tr.node(x)
		if g.isComplex(v) {
			v = g.asPairs(v)
		} else {
			v = g.reshape(v, g.dims(v), ones(1))
		}
		if v = g.apply(ir.FFT{Config: c}, v)[0]; out.DType.IsComplex() {
			return g.fromPairs(v)
		}
		return g.reshape(v, out.Dimensions)
	})
}
