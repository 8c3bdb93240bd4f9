package main

import "math"

func defineFunctions(f *file) {
	unary := func(name string, of func(*kernel, *variable) *variable) {
		f.define("unary"+name, "unary["+name+"]", func(k *kernel) {
			mapElements(k, []string{"x"}, nil, func(v ...*variable) *variable { return of(k, v[0]) })
		})
	}
	unary("Relu", relu)
	unary("Relu6", relu6)
	unary("Sqrt", func(k *kernel, x *variable) *variable { return k.vector(sqrt, x) })
	unary("Rsqrt", func(k *kernel, x *variable) *variable { return k.vector(div, k.constant(1), k.vector(sqrt, x)) })
	unary("HardSwish", func(k *kernel, x *variable) *variable {
		return k.vector(mul, x, k.vector(mul, relu6(k, k.vector(add, x, k.constant(3))), k.constant(1.0/6)))
	})
	unary("Neg", func(k *kernel, x *variable) *variable { return k.vector(xor, x, k.sign()) })
	unary("Abs", (*kernel).abs)
	unary("Reciprocal", func(k *kernel, x *variable) *variable { return k.vector(div, k.constant(1), x) })
	unary("Exp", exp)
	unary("Expm1", func(k *kernel, x *variable) *variable {
		const far = 20
		near := smallExpm1(k, k.vector(atLeast, k.vector(atMost, x, k.constant(far)), k.constant(-far)))
		whole := exp(k, x)
		return k.withSignOf(x, k.choose(k.vector(greater, x, k.constant(far)), whole, near))
	})
	unary("Log", func(k *kernel, x *variable) *variable { return atEndsOfLog(k, x, ordinaryLog(k, x)) })
	unary("Log1p", log1p)
	unary("Softplus", func(k *kernel, x *variable) *variable {
		tail := log1p(k, exp(k, k.vector(or, x, k.sign())))
		return k.vector(add, relu(k, x), tail)
	})
	unary("Sigmoid", func(k *kernel, x *variable) *variable { return gated(k, k.constant(1), x) })
	unary("Silu", func(k *kernel, x *variable) *variable { return gated(k, x, x) })
	unary("Tanh", tanh)
	unary("Erf", erf)
	unary("Gelu", gelu)
	unary("GeluTanh", geluTanh)
	unary("Floor", func(k *kernel, x *variable) *variable { return k.vector(roundDown, x) })
	unary("Ceil", func(k *kernel, x *variable) *variable { return k.vector(roundUp, x) })
	unary("Round", func(k *kernel, x *variable) *variable { return k.vector(roundToEven, x) })
	unary("Sin", func(k *kernel, x *variable) *variable {
		return k.vector(xor, wave(k, k.abs(x), 0), k.vector(andNot, k.sign(), x))
	})
	unary("Cos", func(k *kernel, x *variable) *variable { return wave(k, x, 0.5) })
}

func defineGradients(f *file) {
	define := func(name string, of func(k *kernel, dy, x *variable) *variable) {
		f.define("gradient"+name, "gradient["+name+"Grad]", func(k *kernel) {
			dst, dy := k.base(k.declare("dst", "[]float32")), k.base(k.declare("dy", "[]float32"))
			n, read := inputs(k, []string{"x"}, nil)
			k.eachElement(n, 1, func(i *variable, _ int) { k.store(address{dst, i, 0}, of(k, k.load(address{dy, i, 0}), read(i, 0)[0])) })
		})
	}
	sloped := func(name string, slope func(k *kernel, x *variable) *variable) {
		define(name, func(k *kernel, dy, x *variable) *variable { return k.vector(mul, dy, slope(k, x)) })
	}
	define("Relu6", func(k *kernel, dy, y *variable) *variable {
		return k.vector(andNot, dy, k.vector(or, k.vector(notLess, k.vector(zero), y), k.vector(notLess, y, k.constant(6))))
	})
	sloped("Sigmoid", sigmoidSlope)
	sloped("Tanh", func(k *kernel, y *variable) *variable { return k.vector(sub, k.constant(1), k.vector(mul, y, y)) })
	sloped("Gelu", func(k *kernel, x *variable) *variable {
		slope, bell := normalCDF(k, x), exp(k, k.vector(mul, x, k.vector(mul, x, k.constant(-0.5))))
		k.emit(addProduct, slope, k.vector(mul, x, bell), k.constant(1/(math.Sqrt2*math.SqrtPi)))
		return slope
	})
	sloped("GeluTanh", func(k *kernel, x *variable) *variable {
		s := gated(k, k.constant(1), geluCubic(k, x, 1))
		rate := sigmoidSlope(k, s)
		return k.vector(add, s, k.vector(and, k.vector(mul, rate, geluCubic(k, x, 3)), k.vector(greater, rate, k.vector(zero))))
	})
	sloped("Silu", func(k *kernel, x *variable) *variable {
		s, factor := gated(k, k.constant(1), x), k.constant(1)
		k.emit(addProduct, factor, x, k.vector(sub, k.constant(1), s))
		return k.vector(mul, s, factor)
	})
}

func sigmoidSlope(k *kernel, y *variable) *variable {
	return k.vector(mul, y, k.vector(sub, k.constant(1), y))
}

// wave is -sin(x - phase π), for a phase of 0 or ½ and an x of up to 10⁵. It spoils x.
func wave(k *kernel, x *variable, phase float64) *variable {
	rounded := k.vector(add, k.polynomial(x, -phase, 1/math.Pi), k.constant(rounder))
	n := k.vector(add, k.vector(sub, rounded, k.constant(rounder)), k.constant(phase))
	const first, second = 0x1.921fb6p1, -0x1.777a5cp-24 // Each is the nearest float32 to what is left of π.
	for _, part := range []float64{first, second, math.Pi - first - second} {
		k.emit(addProduct, x, n, k.constant(-part))
	}
	square := k.vector(mul, x, x)
	series := k.polynomial(square, -1.0/6, 1.0/120, -1.0/5040, 1.0/362880, -1.0/39916800, 1.0/6227020800)
	k.emit(addProduct, x, series, k.vector(mul, x, square))
	// The rounder is odd, so the lowest bit is set after an even number of half turns.
	return k.vector(xor, x, k.vector(shiftLeft.with(31), rounded))
}

// Adding rounder to a small number rounds it to an integer, which is left in the low bits plus the exponent's bias.
const rounder = 3<<22 + 127

func (k *kernel) sign() *variable { return k.constant(math.Copysign(0, -1)) }

func (k *kernel) abs(x *variable) *variable { return k.vector(andNot, x, k.sign()) }

func (k *kernel) withSignOf(x, magnitude *variable) *variable {
	return k.vector(or, k.abs(magnitude), k.vector(and, x, k.sign()))
}

func (k *kernel) choose(mask, yes, no *variable) *variable {
	return k.vector(or, k.vector(and, yes, mask), k.vector(andNot, no, mask))
}

// polynomial takes its coefficients from the constant term up.
func (k *kernel) polynomial(x *variable, coefficients ...float64) *variable {
	if len(coefficients) == 1 {
		return k.constant(coefficients[0])
	}
	rest := k.polynomial(x, coefficients[1:]...)
	sum := k.constant(coefficients[0])
	k.emit(addProduct, sum, rest, x)
	return sum
}

// powerOfTwo takes an integer plus rounder.
func (k *kernel) powerOfTwo(rounded *variable) *variable {
	return k.vector(shiftLeft.with(23), rounded)
}

// relu adds 0 to turn -0 into 0.
func relu(k *kernel, x *variable) *variable {
	nothing := k.vector(zero)
	return k.vector(add, k.vector(atLeast, x, nothing), nothing)
}

func relu6(k *kernel, x *variable) *variable { return k.vector(atMost, relu(k, x), k.constant(6)) }

// splitExp returns the integer n and the small fraction for which exp(x) = 2ⁿ (1 + fraction). It spoils x.
func splitExp(k *kernel, x *variable) (n, fraction *variable) {
	const shortLn2 = 355.0 / 512 // Its product with n is exact.
	n = k.vector(sub, k.polynomial(x, rounder, math.Log2E), k.constant(rounder))
	k.emit(addProduct, x, n, k.constant(-shortLn2))
	k.emit(addProduct, x, n, k.constant(shortLn2-math.Ln2))
	series := k.polynomial(x, 1.0/2, 1.0/6, 1.0/24, 1.0/120, 1.0/720, 1.0/5040)
	k.emit(addProduct, x, series, k.vector(mul, x, x))
	return n, x
}

func exp(k *kernel, x *variable) *variable {
	// Arithmetic that underflows is slow on some processors, so lanes that would give 0 compute exp(0) and drop it.
	vanishes := k.vector(greater, k.constant(-104), x)
	n, fraction := splitExp(k, k.vector(atMost, k.vector(andNot, x, vanishes), k.constant(89)))
	// Near either end 2ⁿ is no float32, but its two halves are.
	half := k.polynomial(n, rounder, 0.5)
	power := k.powerOfTwo(half)
	k.emit(addProduct, power, power, fraction)
	k.emit(sub, half, half, k.constant(rounder))
	k.emit(sub, n, n, half)
	k.emit(add, n, n, k.constant(rounder))
	return k.vector(andNot, k.vector(mul, power, k.powerOfTwo(n)), vanishes)
}

// gated is x times the sigmoid of gate.
func gated(k *kernel, x, gate *variable) *variable {
	return k.vector(div, x, k.vector(add, exp(k, k.vector(xor, gate, k.sign())), k.constant(1)))
}

// smallExpm1 is exp(x) - 1 without cancelling, where exp(x) is normal. It spoils x.
func smallExpm1(k *kernel, x *variable) *variable {
	n, fraction := splitExp(k, x)
	power := k.powerOfTwo(k.vector(add, n, k.constant(rounder)))
	m := k.vector(sub, power, k.constant(1))
	k.emit(addProduct, m, power, fraction)
	return m
}

// tanh is m / (m + 2), where m = exp(2x) - 1.
func tanh(k *kernel, x *variable) *variable {
	a := k.vector(atMost, k.abs(x), k.constant(10))
	m := smallExpm1(k, k.vector(add, a, a))
	return k.withSignOf(x, k.vector(div, m, k.vector(add, m, k.constant(2))))
}

// ordinaryLog takes a positive and finite x, as 2ⁿ m with m between √½ and √2. Then log m = 2 artanh((m-1) / (m+1)).
func ordinaryLog(k *kernel, x *variable) *variable {
	const fractionBits, shift = 23, 24
	root := math.Float32bits(math.Sqrt2 / 2)
	// A subnormal number is first made normal.
	shifted := k.vector(and, k.vector(greater, k.constant(0x1p-126), x), k.constant(shift))
	normal := k.vector(mul, x, k.powerOfTwo(k.vector(add, shifted, k.constant(rounder))))
	word := k.vector(addIntegers, normal, k.pattern(math.Float32bits(1)-root))
	biased := k.vector(or, k.vector(shiftRight.with(fractionBits), word), k.constant(3<<22))
	n := k.vector(sub, k.vector(sub, biased, k.constant(rounder)), shifted)
	m := k.vector(addIntegers, k.vector(and, word, k.pattern(1<<fractionBits-1)), k.pattern(root))
	s := k.vector(div, k.vector(sub, m, k.constant(1)), k.vector(add, m, k.constant(1)))
	result := k.vector(mul, s, k.polynomial(k.vector(mul, s, s), 2, 2.0/3, 2.0/5, 2.0/7, 2.0/9))
	k.emit(addProduct, result, n, k.constant(math.Ln2))
	return result
}

// atEndsOfLog replaces the logarithms of 0, infinity, negative numbers and NaN.
func atEndsOfLog(k *kernel, x, ordinary *variable) *variable {
	result := k.choose(k.vector(greater, x, k.constant(math.MaxFloat32)), x, ordinary)
	result = k.choose(k.vector(greater, x, k.vector(zero)), result, k.constant(math.Inf(-1)))
	return k.choose(k.vector(notLess, x, k.vector(zero)), result, k.constant(math.NaN()))
}

// log1p adds to log(1 + x) what rounding that sum lost.
func log1p(k *kernel, x *variable) *variable {
	sum := k.vector(add, x, k.constant(1))
	rough := ordinaryLog(k, sum)
	lost := k.vector(sub, x, k.vector(sub, sum, k.constant(1)))
	return k.withSignOf(x, atEndsOfLog(k, sum, k.vector(add, rough, k.vector(div, lost, sum))))
}

// erfc takes an x that is not negative. Its polynomial is a least-squares fit, for x up to 10, of the relative error
// in erfc(x) exp(x²) / t.
func erfc(k *kernel, x *variable) *variable {
	t := k.vector(div, k.constant(1), k.polynomial(x, 1, 0.4))
	fit := k.polynomial(t,
		0.225637768, 0.226379133, 0.202369641, 0.191415136, 0.0846027009, 0.0806835723, 0.0905594424, -0.14358913, 0.0419418034)
	return k.vector(mul, k.vector(mul, fit, t), exp(k, k.vector(mul, x, k.vector(xor, x, k.sign()))))
}

// erf uses Taylor's series below 1, where 1 - erfc would cancel.
func erf(k *kernel, x *variable) *variable {
	var series []float64
	for n, term := 0.0, 2/math.SqrtPi; n <= 10; n, term = n+1, -term/(n+1) {
		series = append(series, term/(2*n+1))
	}
	far := k.vector(sub, k.constant(1), erfc(k, k.abs(x)))
	a := k.abs(x)
	near := k.vector(mul, a, k.polynomial(k.vector(mul, a, a), series...))
	return k.withSignOf(x, k.choose(k.vector(greater, k.constant(1), a), near, far))
}

func normalCDF(k *kernel, x *variable) *variable {
	tail := k.vector(mul, erfc(k, k.vector(mul, k.abs(x), k.constant(1/math.Sqrt2))), k.constant(0.5))
	return k.choose(k.vector(greater, x, k.vector(zero)), k.vector(sub, k.constant(1), tail), tail)
}

func gelu(k *kernel, x *variable) *variable { return k.vector(mul, x, normalCDF(k, x)) }

// geluCubic is the argument of GeluTanh's sigmoid, with its cubic term scaled.
func geluCubic(k *kernel, x *variable, scale float64) *variable {
	const linear = 2 * math.Sqrt2 / math.SqrtPi
	return k.vector(mul, x, k.polynomial(k.vector(mul, x, x), linear, scale*0.044715*linear))
}

func geluTanh(k *kernel, x *variable) *variable { return gated(k, x, geluCubic(k, x, 1)) }
