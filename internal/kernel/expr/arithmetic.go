package expr

import "math"

// The loops of the cheap operations. Each reslices its arguments so that the compiler drops the bounds checks.

func add[T number](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = x[i] + y[i]
	}
}

func sub[T number](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = x[i] - y[i]
	}
}

func mul[T number](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = x[i] * y[i]
	}
}

func div[T float](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = x[i] / y[i]
	}
}

func divInt[T integer](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		if y[i] == 0 {
			r[i] = 0
		} else {
			r[i] = x[i] / y[i]
		}
	}
}

func greatest[T number](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = max(x[i], y[i])
	}
}

func least[T number](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = min(x[i], y[i])
	}
}

func and[T integer](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = x[i] & y[i]
	}
}

func or[T integer](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = x[i] | y[i]
	}
}

func xor[T integer](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = x[i] ^ y[i]
	}
}

func equal[T number](r []uint64, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = bit(x[i] == y[i])
	}
}

func notEqual[T number](r []uint64, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = bit(x[i] != y[i])
	}
}

func less[T number](r []uint64, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = bit(x[i] < y[i])
	}
}

func atMost[T number](r []uint64, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = bit(x[i] <= y[i])
	}
}

func leaky[T number](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = pick(x[i] > 0, x[i], x[i]*y[i])
	}
}

func reluGrad[T float](r, x, y []T) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		r[i] = pick(y[i] <= 0, 0, x[i])
	}
}

func neg[T number](r, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = -v
	}
}

func abs[T number](r, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = max(v, -v)
	}
}

func not[T integer](r, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = v ^ 1
	}
}

func sign[T number](r, x []T) {
	one := T(1)
	for i, v := range x[:len(r)] {
		r[i] = pick(v > 0, one, pick(v < 0, -one, v))
	}
}

func reciprocal[T float](r, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = 1 / v
	}
}

func sqrt[T float](r, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = T(math.Sqrt(float64(v)))
	}
}

func relu[T number](r, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = max(v, 0)
	}
}

func relu6[T number](r, x []T) {
	for i, v := range x[:len(r)] {
		r[i] = min(max(v, 0), 6)
	}
}

func duplicate[T any](r, x []T) { copy(r, x) }

// powSingles multiplies out the squares and cubes that models spell as powers. In float64 that loses nothing.
func powSingles(r, x, y []float32) {
	x, y = x[:len(r)], y[:len(r)]
	for i := range r {
		switch base := float64(x[i]); y[i] {
		case 2:
			r[i] = x[i] * x[i]
		case 3:
			r[i] = float32(base * base * base)
		default:
			r[i] = float32(math.Pow(base, float64(y[i])))
		}
	}
}
