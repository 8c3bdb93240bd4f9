package vector

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/internal/base/half"
)

// Function is a function of one element. Its error is a few units in the last place.
type Function int

// The functions.
const (
	Relu Function = iota
	Relu6
	Sqrt
	Rsqrt
	HardSwish
	Neg
	Abs
	Reciprocal
	Exp
	Expm1
	Log
	Log1p
	Softplus
	Sigmoid
	Silu
	Tanh
	Erf
	Gelu
	GeluTanh
	Floor
	Ceil
	Round // with ties to even
	Sin
	Cos
	functions
)

// Apply sets each element of dst, which may be x, to the function of x's.
func (f Function) Apply(dst, x []float32) {
	const widestAngle = 1e5 // that the kernels reduce accurately
	k := active()
	if x = x[:len(dst)]; (f == Sin || f == Cos) && !(max(k.largest(x), -k.least(x)) <= widestAngle) {
		k = sets()[0]
	}
	k.unary[f](dst, x)
}

// Of computes the function in double precision.
func (f Function) Of(x float64) float64 { return definitions[f](x) }

var definitions = [functions]func(float64) float64{
	Relu:       func(x float64) float64 { return max(x, 0) },
	Relu6:      func(x float64) float64 { return min(max(x, 0), 6) },
	Sqrt:       math.Sqrt,
	Rsqrt:      func(x float64) float64 { return 1 / math.Sqrt(x) },
	HardSwish:  func(x float64) float64 { return x * (min(max(x+3, 0), 6) / 6) },
	Neg:        func(x float64) float64 { return -x },
	Abs:        math.Abs,
	Reciprocal: func(x float64) float64 { return 1 / x },
	Exp:        math.Exp,
	Expm1:      math.Expm1,
	Log:        math.Log,
	Log1p:      math.Log1p,
	Softplus:   func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) },
	Sigmoid:    sigmoid,
	Silu:       func(x float64) float64 { return x * sigmoid(x) },
	Tanh:       math.Tanh,
	Erf:        math.Erf,
	Gelu:       func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 },
	GeluTanh:   func(x float64) float64 { return x * geluGate(x) },
	Floor:      math.Floor,
	Ceil:       math.Ceil,
	Round:      math.RoundToEven,
	Sin:        math.Sin,
	Cos:        math.Cos,
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// Operator is a function of two elements. It gives exactly what Go does.
type Operator int

// The operators.
const (
	Add Operator = iota
	Sub
	Mul
	Div
	Min
	Max
	ReluGrad // 0 if y <= 0, and otherwise x
	Leaky    // x if x > 0, and otherwise x * y
	operators
)

// Apply sets each element of dst, which may be x or y, to the operator's result for theirs.
func (o Operator) Apply(dst, x, y []float32) { active().binary[o](dst, x[:len(dst)], y[:len(dst)]) }

// Rescale sets dst, which may be x, to (x - centre) * scale.
func Rescale(dst, x []float32, centre, scale float32) {
	active().rescale(dst, x[:len(dst)], centre, scale)
}

// MulAdd sets dst, which may be any of the others, to x * y + z. It may round once or twice.
func MulAdd(dst, x, y, z []float32) { active().mulAdd(dst, x[:len(dst)], y[:len(dst)], z[:len(dst)]) }

// Fill sets each element of dst to the bits of value.
func Fill(dst []float32, value float32) { active().fill(dst, value) }

// Largest returns the maximum of x, or -∞ if it is empty.
func Largest(x []float32) float32 { return active().largest(x) }

// Least returns the minimum of x, or ∞ if it is empty.
func Least(x []float32) float32 { return active().least(x) }

// Accumulate adds each element of x to its total.
func Accumulate(totals []float64, x []float32) {
	whole := len(x) & -Lanes[float64]()
	active().accumulate(totals[:whole], x)
	plainAccumulate(totals[whole:len(x)], x[whole:])
}

func plainAccumulate(totals []float64, x []float32) {
	for i := range totals {
		totals[i] += float64(x[i])
	}
}

// Sum adds up x - centre.
func Sum(x []float32, centre float32) float64 {
	return byPieces(len(x), func(start, end int) float32 { return active().sum(x[start:end], centre) })
}

// Squares adds up (x - centre)².
func Squares(x []float32, centre float32) float64 {
	return byPieces(len(x), func(start, end int) float32 { return active().squares(x[start:end], centre) })
}

// Dot adds up x * y.
func Dot(x, y []float32) float64 {
	return byPieces(len(x), func(start, end int) float32 { return active().dot(x[start:end], y[start:end]) })
}

// AddDots adds to each element of dst the dot product of x with the elements of y from the same one of starts on.
func AddDots(dst, x, y []float32, starts []int) {
	k := active()
	done := byFours(k.fourDots, dst, x, y, starts)
	for j, start := range starts[done:] {
		dst[done+j] += k.dot(x, y[start:][:len(x)])
	}
}

// AddDotsF16 is AddDots, widening IEEE binary16.
func AddDotsF16(dst, x []float32, y []uint16, starts []int) {
	addHalfDots(active().fourDotsF16, dst, x, y, starts)
}

// AddDotsBF16 is AddDots, widening bfloat16.
func AddDotsBF16(dst, x []float32, y []uint16, starts []int) {
	addHalfDots(active().fourDotsBF16, dst, x, y, starts)
}

// fourDotsKernel fetches what lies some elements ahead of each row.
type fourDotsKernel[T any] func(dst, x []float32, y []T, starts []int, ahead int)

// byFours returns how many of starts it took.
func byFours[T any](kernel fourDotsKernel[T], dst, x []float32, y []T, starts []int) (done int) {
	const leastAhead = 512
	for rowsAhead := max(4, leastAhead/max(len(x), 1)); done+4 <= len(starts); done += 4 {
		four := starts[done:][:4]
		kernel(dst[done:][:4], x, y[:four[3]+len(x)], four, (four[1]-four[0])*rowsAhead)
	}
	return done
}

// addHalfDots makes up the last four by repeating a row.
func addHalfDots(kernel fourDotsKernel[uint16], dst, x []float32, y []uint16, starts []int) {
	if done := byFours(kernel, dst, x, y, starts); done < len(starts) {
		sums, last := make([]float32, 4), slices.Repeat(starts[len(starts)-1:], 4)
		copy(sums, dst[done:len(starts)])
		copy(last, starts[done:])
		byFours(kernel, sums, x, y, last)
		copy(dst[done:len(starts)], sums)
	}
}

// Exponentiate is the heart of a softmax, on rows of n elements that lie stride apart. It finds each row's top, which is
// its maximum or else the least finite number, sets dst, which may be x, to exp(x - top), and sums that. The sum of a
// row that holds NaN is NaN, but its top and its other elements are undefined.
func Exponentiate(dst, x []float32, stride, n int, tops, sums []float32) {
	size := (len(tops)-1)*stride + n
	active().exponentiate(dst[:size], x[:size], stride, n, tops, sums[:len(tops)])
}

// byPieces keeps the error of a sum from growing with its length.
func byPieces(n int, sum func(start, end int) float32) (total float64) {
	const piece = 1024
	for start := 0; start < n; start += piece {
		total += float64(sum(start, min(start+piece, n)))
	}
	return total
}

func usePlainElements(k *kernels) {
	for f, of := range definitions {
		k.unary[f] = func(dst, x []float32) {
			for i, v := range x {
				dst[i] = float32(of(float64(v)))
			}
		}
	}
	k.binary = [operators]func(dst, x, y []float32){
		Add: func(dst, x, y []float32) { set(dst, func(i int) float32 { return x[i] + y[i] }) },
		Sub: func(dst, x, y []float32) { set(dst, func(i int) float32 { return x[i] - y[i] }) },
		Mul: func(dst, x, y []float32) { set(dst, func(i int) float32 { return x[i] * y[i] }) },
		Div: func(dst, x, y []float32) { set(dst, func(i int) float32 { return x[i] / y[i] }) },
		Min: func(dst, x, y []float32) { set(dst, func(i int) float32 { return min(x[i], y[i]) }) },
		Max: func(dst, x, y []float32) { set(dst, func(i int) float32 { return max(x[i], y[i]) }) },
		ReluGrad: func(dst, x, y []float32) {
			set(dst, func(i int) float32 {
				if y[i] <= 0 {
					return 0
				}
				return x[i]
			})
		},
		Leaky: func(dst, x, y []float32) {
			set(dst, func(i int) float32 {
				if x[i] > 0 {
					return x[i]
				}
				return x[i] * y[i]
			})
		},
	}
	k.mulAdd = func(dst, x, y, z []float32) { set(dst, func(i int) float32 { return x[i]*y[i] + z[i] }) }
	k.fill = func(dst []float32, value float32) { set(dst, func(int) float32 { return value }) }
	k.fourDots = func(dst, x, y []float32, starts []int, _ int) {
		set(dst, func(j int) float32 { return dst[j] + k.dot(x, y[starts[j]:]) })
	}
	halfDots := func(widen func([]float32, []uint16)) fourDotsKernel[uint16] {
		return func(dst, x []float32, y []uint16, starts []int, _ int) {
			row := make([]float32, len(x))
			for j, start := range starts {
				widen(row, y[start:][:len(x)])
				dst[j] += k.dot(x, row)
			}
		}
	}
	k.fourDotsF16, k.fourDotsBF16, k.accumulate = halfDots(half.FromF16s), halfDots(half.FromBF16s), plainAccumulate
	k.least = func(x []float32) float32 {
		least := float32(math.Inf(1))
		for _, v := range x {
			least = min(least, v)
		}
		return least
	}
	k.rescale = func(dst, x []float32, centre, scale float32) {
		set(dst, func(i int) float32 { return (x[i] - centre) * scale })
	}
	k.largest = func(x []float32) float32 {
		largest := float32(math.Inf(-1))
		for _, v := range x {
			largest = max(largest, v)
		}
		return largest
	}
	k.exponentiate = func(dst, x []float32, stride, n int, tops, sums []float32) {
		for i := range tops {
			from, to := x[i*stride:][:n], dst[i*stride:][:n]
			tops[i] = max(k.largest(from), -math.MaxFloat32)
			k.rescale(to, from, tops[i], 1)
			k.unary[Exp](to, to)
			sums[i] = k.sum(to, 0)
		}
	}
	k.sum = func(x []float32, centre float32) float32 {
		return total(len(x), func(i int) float32 { return x[i] - centre })
	}
	k.squares = func(x []float32, centre float32) float32 {
		return total(len(x), func(i int) float32 { return (x[i] - centre) * (x[i] - centre) })
	}
	k.dot = func(x, y []float32) float32 { return total(len(x), func(i int) float32 { return x[i] * y[i] }) }
}

func set(dst []float32, element func(i int) float32) {
	for i := range dst {
		dst[i] = element(i)
	}
}

func total(n int, term func(i int) float32) float32 {
	sum := 0.0
	for i := range n {
		sum += float64(term(i))
	}
	return float32(sum)
}
