package expr

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

// applyOnce evaluates one operation at one point.
func applyOnce(t *testing.T, op Op, dtype executor.DType, args ...float64) []byte {
	p := New()
	var refs []Ref
	var operands [][]byte
	for i, arg := range args {
		argType := pick(op == Select && i == 0, executor.Bool, dtype)
		refs, operands = append(refs, p.Load(p.Broadcast(argType.Shape()))), append(operands, encode(argType, arg))
	}
	p.Store(p.Apply(op, refs...))
	return evaluate(t, p, append(operands, encode(op.Result(dtype), 0)))[len(args)]
}

// Each example is the arguments and then the result.
type examples map[Op][][]float64

var floatExamples = examples{
	Add: {{1.5, 2, 3.5}, {inf, -inf, nan}}, Sub: {{1.5, 2, -0.5}}, Mul: {{1.5, -2, -3}}, Div: {{3, 2, 1.5}, {-1, 0, -inf}},
	Rem: {{-7, 4, -3}, {7, -4, 3}, {1, 0, nan}}, Mod: {{-7, 4, 1}, {7, -4, -1}, {8, -4, 0}}, Pow: {{4, -0.5, 0.5}, {-2, 3, -8}},
	Max: {{1, 2, 2}, {nan, 1, nan}, {1, nan, nan}}, Min: {{1, 2, 1}, {nan, 1, nan}, {1, nan, nan}},
	Neg: {{2, -2}}, Abs: {{-2, 2}, {nan, nan}}, Sign: {{-3, -1}, {0, 0}, {0.25, 1}, {nan, nan}},
	Floor: {{-1.5, -2}}, Ceil: {{-1.5, -1}}, Round: {{2.5, 2}, {3.5, 4}, {-1.75, -2}},
	Reciprocal: {{4, 0.25}}, Sqrt: {{9, 3}, {-1, nan}}, Rsqrt: {{4, 0.5}, {0, inf}},
	Exp: {{1, 2.7182818}, {-inf, 0}}, Expm1: {{1, 1.7182818}}, Log: {{2, 0.6931472}, {0, -inf}}, Log1p: {{1, 0.6931472}},
	Sin: {{1, 0.8414710}}, Cos: {{1, 0.5403023}}, Erf: {{1, 0.8427008}},
	Equal: {{1, 1, 1}, {nan, nan, 0}}, NotEqual: {{1, 1, 0}, {nan, nan, 1}},
	Less: {{1, 2, 1}, {2, 2, 0}}, LessEqual: {{2, 2, 1}, {3, 2, 0}, {nan, 2, 0}},
	Greater: {{3, 2, 1}, {2, 2, 0}}, GreaterEqual: {{2, 2, 1}, {1, 2, 0}, {nan, 2, 0}},
	IsNaN: {{nan, 1}, {inf, 0}}, IsInf: {{-inf, 1}, {nan, 0}, {1, 0}}, Select: {{1, 2, nan, 2}, {0, nan, 3, 3}},
	Relu: {{-1, 0}, {7, 7}, {nan, nan}}, Relu6: {{-1, 0}, {2, 2}, {7, 6}, {nan, nan}},
	Sigmoid: {{1, 0.7310586}, {-1000, 0}, {inf, 1}, {nan, nan}}, Tanh: {{1, 0.7615942}, {nan, nan}},
	Softplus: {{1, 1.3132617}, {1000, 1000}, {-1000, 0}, {nan, nan}},
	Gelu:     {{1, 0.8413447}, {-1, -0.1586553}}, GeluTanh: {{1, 0.8411920}, {-1, -0.1588080}}, Silu: {{2, 1.7615942}},
	HardSwish: {{-4, 0}, {1.5, 1.125}, {4, 4}, {nan, nan}}, LeakyRelu: {{-2, 0.25, -0.5}, {2, 0.25, 2}, {nan, 1, nan}},
	Elu: {{-1, 2, -1.2642411}, {3, 2, 3}, {nan, 1, nan}}, HardSigmoid: {{1, 0.25, 0.5, 0.75}, {9, 1, 0, 1}, {-9, 1, 0, 0}, {nan, 1, 0, nan}},
	ReluGrad: {{5, 1, 5}, {nan, 0, 0}, {5, nan, 5}}, Relu6Grad: {{5, 1, 5}, {5, 0, 0}, {5, 6, 0}, {5, nan, 5}},
	SigmoidGrad: {{2, 0.25, 0.375}}, TanhGrad: {{2, 0.5, 1.5}},
	GeluGrad: {{2, 0, 1}}, GeluTanhGrad: {{2, 0, 1}, {2, inf, 2}}, SiluGrad: {{2, 0, 1}},
	LeakyReluGrad: {{2, -1, 0.25, 0.5}}, EluGrad: {{2, 1, 3, 2}},
}

var signedExamples = examples{
	Div: {{-7, 2, -3}, {7, 0, 0}}, Rem: {{-7, 4, -3}, {7, 0, 0}}, Mod: {{-7, 4, 1}, {7, -4, -1}, {7, 0, 0}},
	Pow: {{-3, 3, -27}, {0, 0, 1}, {2, -1, 0}, {-1, -3, -1}, {-1, -2, 1}, {0, -1, 0}},
	Abs: {{-5, 5}}, Sign: {{-5, -1}}, Less: {{-1, 1, 1}}, Max: {{-1, 1, 1}}, Relu: {{-1, 0}}, LeakyRelu: {{-2, 3, -6}},
	And: {{6, 3, 2}}, Or: {{6, 3, 7}}, Xor: {{6, 3, 5}},
}

var unsignedExamples = examples{
	Sub: {{1, 2, -1}}, Div: {{7, 2, 3}, {7, 0, 0}}, Mod: {{7, 4, 3}, {7, 0, 0}}, Pow: {{3, 4, 81}},
	Abs: {{-1, -1}}, Sign: {{-1, 1}}, Less: {{-1, 1, 0}}, Max: {{-1, 1, -1}},
}

var boolExamples = examples{
	Not: {{0, 1}, {1, 0}}, And: {{1, 0, 0}, {1, 1, 1}}, Or: {{1, 0, 1}, {0, 0, 0}}, Xor: {{1, 1, 0}, {0, 1, 1}}, Max: {{0, 1, 1}},
}

var tolerances = map[executor.DType]float64{executor.F16: 1e-3, executor.BF16: 8e-3, executor.F32: 2e-6, executor.F64: 1e-13}

func TestOperationsGiveKnownResults(t *testing.T) {
	// These are Random123's known answers.
	assert.Equal(t, bytesOf[uint32](0x6627e8d5, 0xe169c58d), applyOnce(t, Philox, executor.U64, 0, 0, 0))
	assert.Equal(t, uint64(0x94fdcceb_d16cfe09), philox(0x299f31d0_a4093822, 0x03707344_13198a2e, 0x85a308d3_243f6a88))
	tested := map[Op]bool{Philox: true}
	for _, dtype := range typesIn(reals) {
		list := pick(dtype.IsFloat(), floatExamples, pick(dtype.IsSigned(), signedExamples, unsignedExamples))
		for op, rows := range pick(dtype == executor.Bool, boolExamples, list) {
			for _, row := range rows {
				result, args := op.Result(dtype), row[:len(row)-1]
				got := applyOnce(t, op, dtype, args...)
				requireClose(t, result, encode(result, row[len(args)]), got, max(tolerances[dtype], 1e-7), fmt.Sprint(op, args))
			}
			tested[op] = true
		}
	}
	for op := Cast + 1; op < opCount; op++ {
		assert.True(t, tested[op], "%v has no example", op)
	}
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	const h, dy = 1e-6, 3
	at := func(op Op, args ...float64) float64 {
		return decode(executor.F64, applyOnce(t, op, executor.F64, args[:op.Arity()]...))[0]
	}
	for op, grad := range map[Op]Op{
		Relu: ReluGrad, Relu6: Relu6Grad, Sigmoid: SigmoidGrad, Tanh: TanhGrad,
		Gelu: GeluGrad, GeluTanh: GeluTanhGrad, Silu: SiluGrad, LeakyRelu: LeakyReluGrad, Elu: EluGrad,
	} {
		for _, x := range []float64{-2.5, -0.3, 0.7, 7} {
			slope := (at(op, x+h, 0.4) - at(op, x-h, 0.4)) / (2 * h)
			assert.InDelta(t, dy*slope, at(grad, dy, pick(grad <= TanhGrad, at(op, x, 0.4), x), 0.4), 1e-7, "%v at %v", grad, x)
		}
	}
}

func TestCasts(t *testing.T) {
	for _, c := range []struct {
		from, to executor.DType
		in, want []byte
	}{
		{executor.F32, executor.I8, encode(executor.F32, -1.9, 300, -inf, nan), bytesOf[int8](-1, 127, -128, 0)},
		{executor.F16, executor.U8, encode(executor.F16, -3, 255.5, 256, nan), bytesOf[uint8](0, 255, 255, 0)},
		{executor.F32, executor.I32, bytesOf[float32](1<<31, -1<<31), bytesOf[int32](math.MaxInt32, math.MinInt32)},
		{executor.F64, executor.I64, bytesOf[float64](1<<63, -1e30), bytesOf[int64](math.MaxInt64, math.MinInt64)},
		{executor.F64, executor.U64, bytesOf[float64](1<<63, 1<<64), bytesOf[uint64](1<<63, math.MaxUint64)},
		{executor.I32, executor.I8, bytesOf[int32](200, -1), bytesOf[int8](-56, -1)},
		{executor.I8, executor.U32, bytesOf[int8](-1), bytesOf[uint32](math.MaxUint32)},
		{executor.U64, executor.F32, bytesOf[uint64](math.MaxUint64), bytesOf[float32](1 << 64)},
		{executor.F32, executor.Bool, encode(executor.F32, 0, 0.1, nan), bytesOf(false, true, true)},
		{executor.I32, executor.Bool, bytesOf[int32](256), bytesOf(true)},
		{executor.Bool, executor.F64, []byte{0, 1, 7}, bytesOf[float64](0, 1, 1)},
	} {
		n := len(c.in) / c.from.Size()
		p := New(n)
		p.Store(p.Cast(c.to, p.Load(p.Broadcast(c.from.Shape(n)))))
		assert.Equal(t, c.want, evaluate(t, p, [][]byte{c.in, make([]byte, len(c.want))})[1], "%v to %v", c.from, c.to)
	}
}

func TestIntegersWrapAtEachStepButHalvesRoundOnlyWhenCast(t *testing.T) {
	p := New()
	hundred := p.Const(executor.I8, 100)
	p.Store(p.Apply(Max, p.Apply(Add, hundred, hundred), p.Const(executor.I8, 0)))
	big := p.Const(executor.BF16, 256)
	sum := p.Apply(Add, big, p.Const(executor.BF16, 1))
	p.Store(p.Apply(Sub, sum, big))
	p.Store(p.Apply(Sub, p.Cast(executor.BF16, sum), big))
	require.Equal(t, [][]byte{{0}, encode(executor.BF16, 1), encode(executor.BF16, 0)}, evaluate(t, p, randomOperands(p)))
}
