package expr

import (
	"fmt"
	"math"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// Op is an operation on elements.
type Op uint8

// The operations. Integer arithmetic wraps, and no operation traps.
const (
	Load Op = iota
	// Const is converted from float64 as by Cast, except that F16 and BF16 keep float32's precision.
	Const
	// Iota is a Load of a counter.
	Iota
	// Fetch takes an integer of any type, and loads from that place on its input's Indexed axis.
	// A place outside the axis reads nothing and gives 0.
	Fetch

	// A reduction gives each point the result for its row, so it can feed any node, even another reduction.
	// The order of combining is fixed, and NaN spreads.
	ReduceSum
	ReduceProd
	ReduceMax
	ReduceMin
	// ArgMax and ArgMin take a value and an I32 or I64 position, and give the least position at which the value is
	// most extreme. NaN is the most extreme for both.
	ArgMax
	ArgMin

	// Cast takes a float to an integer by truncating, saturating, and taking NaN to 0. It takes an integer to another
	// by wrapping, and anything but 0 to true. A number beyond an eight-bit float's range becomes infinity or else NaN.
	Cast

	Add
	Sub
	Mul
	// Div truncates integers, and takes an integer over 0 to 0.
	Div
	// Rem has the sign of the dividend, and Mod that of the divisor. An integer divisor of 0 gives 0.
	Rem
	Mod
	// Pow of integers truncates, so a negative power of anything but 1 or -1 is 0.
	Pow
	// Max and Min give NaN if either argument is NaN.
	Max
	Min
	Neg
	Abs
	Sign

	Floor
	Ceil
	// Round takes ties to even.
	Round
	Reciprocal
	Sqrt
	Rsqrt
	Exp
	Expm1
	Log
	Log1p
	Sin
	Cos
	Erf

	Equal
	NotEqual
	Less
	LessEqual
	Greater
	GreaterEqual
	IsNaN
	IsInf
	// And, Or and Xor work on bools, and on each bit of integers.
	And
	Or
	Xor
	Not
	// Select takes a bool, the value if it is true, and the value if it is false.
	Select

	// Activations take NaN to NaN.
	Relu
	Relu6
	Sigmoid
	Tanh
	Softplus
	Gelu
	GeluTanh
	Silu
	HardSwish
	// LeakyRelu and Elu take x and alpha.
	LeakyRelu
	Elu
	// HardSigmoid takes x, alpha and beta, and clamps alpha*x + beta to [0, 1].
	HardSigmoid

	// These gradients take the incoming gradient and the activation's output, in that order.
	ReluGrad
	Relu6Grad
	SigmoidGrad
	TanhGrad
	// These take the incoming gradient and then the activation's own arguments.
	GeluGrad
	GeluTanhGrad
	SiluGrad
	LeakyReluGrad
	EluGrad

	// Philox takes a key, and the upper and lower halves of a counter. It gives the first 64 bits of Philox4x32-10.
	Philox

	opCount
)

// typeSet has a bit for each DType.
type typeSet uint32

const (
	bools     typeSet = 1 << executor.Bool
	integers  typeSet = 1<<(executor.U64+1) - 1<<executor.I8
	floats    typeSet = 1<<(executor.F64+1) - 1<<executor.F16
	complexes typeSet = 1<<executor.C64 | 1<<executor.C128
	float8s   typeSet = 1<<(executor.F8E5M2FNUZ+1) - 1<<executor.F8E4M3
	positions typeSet = 1<<executor.I32 | 1<<executor.I64
	numbers           = integers | floats
	reals             = bools | numbers
	castable          = reals | float8s
	anything          = castable | complexes
)

func (s typeSet) has(t executor.DType) bool { return s>>t&1 != 0 }

// Results that a row can have: the type of its last argument, or bool.
const (
	same  executor.DType = 0
	truth                = executor.Bool
)

// row defines an operation.
type row struct {
	name    string
	arity   int
	accepts typeSet
	result  executor.DType
	eval    loops
	// c is a C++ expression in the arguments x, y and z, which are held as T. U is T for a float, and otherwise a type
	// whose arithmetic wraps. # is the suffix of T's maths functions. The op_ functions are in source/functions.h.
	c string
}

var (
	filled  *[opCount]row
	filling sync.Once
)

// table is filled on first use, so that a program which only imports a GPU's platform links no Go form.
func table() *[opCount]row {
	filling.Do(func() { filled = newTable() })
	return filled
}

func newTable() *[opCount]row {
	return &[opCount]row{
		Load:  {name: "Load", accepts: anything},
		Const: {name: "Const", accepts: anything},
		Cast:  {name: "Cast", arity: 1, accepts: castable},
		Iota:  {name: "Iota", accepts: positions},
		Fetch: {name: "Fetch", arity: 1, accepts: integers},

		ReduceSum:  {name: "ReduceSum", arity: 1, accepts: numbers},
		ReduceProd: {name: "ReduceProd", arity: 1, accepts: numbers},
		ReduceMax:  {name: "ReduceMax", arity: 1, accepts: reals},
		ReduceMin:  {name: "ReduceMin", arity: 1, accepts: reals},
		ArgMax:     {name: "ArgMax", arity: 2, accepts: reals},
		ArgMin:     {name: "ArgMin", arity: 2, accepts: reals},

		Add:  {"Add", 2, numbers, same, binary(vector.Add.Apply, add, add, add), "U(x) + U(y)"},
		Sub:  {"Sub", 2, numbers, same, binary(vector.Sub.Apply, sub, sub, sub), "U(x) - U(y)"},
		Mul:  {"Mul", 2, numbers, same, binary(vector.Mul.Apply, mul, mul, mul), "U(x) * U(y)"},
		Div:  {"Div", 2, numbers, same, binary(vector.Div.Apply, div, divInt, divInt), "op_div(x, y)"},
		Rem:  {"Rem", 2, numbers, same, scalar2(math.Mod, remInt, remInt), "op_rem(x, y)"},
		Mod:  {"Mod", 2, numbers, same, scalar2(mod, modInt, remInt), "op_mod(x, y)"},
		Pow:  {"Pow", 2, numbers, same, scalar2(math.Pow, powInt, powInt).withSingles(loop2(powSingles)), "op_pow(x, y)"},
		Max:  {"Max", 2, reals, same, binary(vector.Max.Apply, greatest, greatest, greatest), "maximum(x, y)"},
		Min:  {"Min", 2, reals, same, binary(vector.Min.Apply, least, least, least), "minimum(x, y)"},
		Neg:  {"Neg", 1, numbers, same, unary(vector.Neg.Apply, neg, neg, neg), "-U(x)"},
		Abs:  {"Abs", 1, numbers, same, unary(vector.Abs.Apply, abs, abs, duplicate), "op_abs(x)"},
		Sign: {"Sign", 1, numbers, same, unary(sign, sign, sign, sign), "x > 0 ? T(1) : op_negative(x) ? T(-1) : x"},

		Floor:      {"Floor", 1, floats, same, vectorised(vector.Floor), "floor#(x)"},
		Ceil:       {"Ceil", 1, floats, same, vectorised(vector.Ceil), "ceil#(x)"},
		Round:      {"Round", 1, floats, same, vectorised(vector.Round), "rint#(x)"},
		Reciprocal: {"Reciprocal", 1, floats, same, unary(vector.Reciprocal.Apply, reciprocal, nil, nil), "1 / x"},
		Sqrt:       {"Sqrt", 1, floats, same, unary(vector.Sqrt.Apply, sqrt, nil, nil), "sqrt#(x)"},
		Rsqrt:      {"Rsqrt", 1, floats, same, vectorised(vector.Rsqrt), "rsqrt#(x)"},
		Exp:        {"Exp", 1, floats, same, vectorised(vector.Exp), "exp#(x)"},
		Expm1:      {"Expm1", 1, floats, same, vectorised(vector.Expm1), "expm1#(x)"},
		Log:        {"Log", 1, floats, same, vectorised(vector.Log), "log#(x)"},
		Log1p:      {"Log1p", 1, floats, same, vectorised(vector.Log1p), "log1p#(x)"},
		Sin:        {"Sin", 1, floats, same, vectorised(vector.Sin), "sin#(x)"},
		Cos:        {"Cos", 1, floats, same, vectorised(vector.Cos), "cos#(x)"},
		Erf:        {"Erf", 1, floats, same, vectorised(vector.Erf), "erf#(x)"},

		Equal:        {"Equal", 2, reals, truth, compare(equal, equal, equal, equal), "x == y"},
		NotEqual:     {"NotEqual", 2, reals, truth, compare(notEqual, notEqual, notEqual, notEqual), "x != y"},
		Less:         {"Less", 2, reals, truth, compare(less, less, less, less), "x < y"},
		LessEqual:    {"LessEqual", 2, reals, truth, compare(atMost, atMost, atMost, atMost), "x <= y"},
		Greater:      {"Greater", 2, reals, truth, compare(less, less, less, less).swapped(), "x > y"},
		GreaterEqual: {"GreaterEqual", 2, reals, truth, compare(atMost, atMost, atMost, atMost).swapped(), "x >= y"},
		IsNaN:        {"IsNaN", 1, floats, truth, predicate(math.IsNaN), "x != x"},
		IsInf:        {"IsInf", 1, floats, truth, predicate(isInf), "fabs#(x) == T(infinity())"},
		And:          {"And", 2, bools | integers, same, binary(nil, nil, and, and), "x & y"},
		Or:           {"Or", 2, bools | integers, same, binary(nil, nil, or, or), "x | y"},
		Xor:          {"Xor", 2, bools | integers, same, binary(nil, nil, xor, xor), "x ^ y"},
		Not:          {"Not", 1, bools, same, unary(nil, nil, nil, not), "!x"},
		Select:       {"Select", 3, anything, same, selects, "x ? y : z"},

		Relu:        {"Relu", 1, numbers, same, unary(vector.Relu.Apply, relu, relu, relu), "Relu::apply(x)"},
		Relu6:       {"Relu6", 1, numbers, same, unary(vector.Relu6.Apply, relu6, relu6, relu6), "Relu6::apply(x)"},
		Sigmoid:     {"Sigmoid", 1, floats, same, vectorised(vector.Sigmoid), "Sigmoid::apply(x)"},
		Tanh:        {"Tanh", 1, floats, same, vectorised(vector.Tanh), "tanh#(x)"},
		Softplus:    {"Softplus", 1, floats, same, vectorised(vector.Softplus), "maximum(x, T(0)) + log1p#(exp#(-fabs#(x)))"},
		Gelu:        {"Gelu", 1, floats, same, vectorised(vector.Gelu), "x * normal_cdf(x)"},
		GeluTanh:    {"GeluTanh", 1, floats, same, vectorised(vector.GeluTanh), "x * op_gelu_gate(x)"},
		Silu:        {"Silu", 1, floats, same, vectorised(vector.Silu), "x * Sigmoid::apply(x)"},
		HardSwish:   {"HardSwish", 1, floats, same, vectorised(vector.HardSwish), "x * (op_clamp(x + 3, T(0), T(6)) * T(1.0 / 6))"},
		LeakyRelu:   {"LeakyRelu", 2, numbers, same, binary(vector.Leaky.Apply, leaky, leaky, leaky), "x > 0 ? U(x) : U(x) * U(y)"},
		Elu:         {"Elu", 2, floats, same, scalar2(elu, nil, nil), "x > 0 ? x : y * expm1#(x)"},
		HardSigmoid: {"HardSigmoid", 3, floats, same, float3(hardSigmoid), "op_clamp(x * y + z, T(0), T(1))"},

		ReluGrad:      {"ReluGrad", 2, floats, same, binary(vector.ReluGrad.Apply, reluGrad, nil, nil), "Relu::grad(x, y)"},
		Relu6Grad:     {"Relu6Grad", 2, floats, same, gradient(vector.Relu6Grad), "Relu6::grad(x, y)"},
		SigmoidGrad:   {"SigmoidGrad", 2, floats, same, gradient(vector.SigmoidGrad), "Sigmoid::grad(x, y)"},
		TanhGrad:      {"TanhGrad", 2, floats, same, gradient(vector.TanhGrad), "Tanh::grad(x, y)"},
		GeluGrad:      {"GeluGrad", 2, floats, same, gradient(vector.GeluGrad), "x * op_gelu_slope(y)"},
		GeluTanhGrad:  {"GeluTanhGrad", 2, floats, same, gradient(vector.GeluTanhGrad), "x * op_gelu_tanh_slope(y, op_gelu_gate(y))"},
		SiluGrad:      {"SiluGrad", 2, floats, same, gradient(vector.SiluGrad), "x * op_silu_slope(y)"},
		LeakyReluGrad: {"LeakyReluGrad", 3, floats, same, float3(leakyGrad), "y <= 0 ? x * z : x"},
		EluGrad:       {"EluGrad", 3, floats, same, float3(eluGrad), "y > 0 ? x : x * (z * exp#(y))"},

		Philox: {"Philox", 3, 1 << executor.U64, same, loops{unsignedLane: philoxLoop}, "op_philox(x, y, z)"},
	}
}

func (op Op) String() string {
	if op >= opCount {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return table()[op].name
}

func (op Op) reduces() bool { return op >= ReduceSum && op <= ArgMin }

// locates reports whether op is ArgMax or ArgMin.
func (op Op) locates() bool { return op == ArgMax || op == ArgMin }

// Identity returns the Value of the Const that a reduction other than ArgMax and ArgMin gives for no elements.
func (op Op) Identity(t executor.DType) float64 {
	switch {
	case op == ReduceProd:
		return 1
	case op == ReduceMin:
		return math.Inf(1)
	case op == ReduceMax && t != executor.Bool:
		return math.Inf(-1)
	}
	return 0
}

// Arity returns the number of arguments that op takes.
func (op Op) Arity() int {
	if op >= opCount {
		return 0
	}
	return table()[op].arity
}

// Accepts reports whether op works on values of type t.
func (op Op) Accepts(t executor.DType) bool { return op < opCount && table()[op].accepts.has(t) }

// Result returns the type that op makes from values of type t.
func (op Op) Result(t executor.DType) executor.DType {
	if op < opCount && table()[op].result != same {
		return table()[op].result
	}
	return t
}
