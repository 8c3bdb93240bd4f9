package expr

import (
	"math"
	"slices"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/base/vector"
)

// totals holds one reduction's progress in each row.
type totals interface {
	fold(stretch)
	merge(totals)
	// result returns each row's value in its lane.
	result() []byte
}

// stretch is the points of a tile from first to end. They lie along one row, or else across it and the next ones.
type stretch struct {
	values, positions unsafe.Pointer
	first, end, row   int
	along             bool
}

func newTotals(op Op, t executor.DType, rows int) totals {
	return [...]func(Op, executor.DType, int) totals{
		totalsOf[float64, float32], totalsOf[float64, float64], totalsOf[int64, int64], totalsOf[uint64, uint64],
	}[laneOf(t)](op, t, rows)
}

// identity returns the result of a reduction of nothing, in the lane T.
func identity[T number](op Op, t executor.DType) T {
	if op.locates() {
		op = pick(op == ArgMax, ReduceMax, ReduceMin)
	}
	value := constant(Node{Type: t, Value: op.Identity(t)})
	return *(*T)(unsafe.Pointer(&value))
}

func totalsOf[A, T number](op Op, t executor.DType, rows int) totals {
	start := identity[T](op, t)
	if op.locates() {
		return &extremes[T]{op == ArgMax, slices.Repeat([]T{start}, rows), slices.Repeat([]int64{math.MaxInt64}, rows)}
	}
	return &running[A, T]{op, slices.Repeat([]A{A(start)}, rows)}
}

// running combines values of the lane T in the type A. Summing floats in order is safe only in float64.
type running[A, T number] struct {
	op     Op
	values []A
}

// combine is one step of a reduction, a scan or a scatter.
func combine[T number](op Op, a, b T) T {
	switch op {
	case ReduceSum:
		return a + b
	case ReduceProd:
		return a * b
	case ReduceMax:
		return max(a, b)
	default:
		return min(a, b)
	}
}

func (r *running[A, T]) fold(s stretch) {
	x, op := span[T](s.values, s.end)[s.first:], r.op
	switch singles, ok := any(x).([]float32); {
	case ok && s.along && op != ReduceProd:
		r.values[s.row] = combine(op, r.values[s.row], A(reduceSingles(op, singles)))
		return
	case ok && op == ReduceSum:
		vector.Accumulate(any(r.values[s.row:]).([]float64), singles)
		return
	}
	if s.along {
		total := r.values[s.row]
		for _, v := range x {
			total = combine(op, total, A(v))
		}
		r.values[s.row] = total
		return
	}
	rows := r.values[s.row:][:len(x)]
	for i, v := range x {
		rows[i] = combine(op, rows[i], A(v))
	}
}

func reduceSingles(op Op, x []float32) float64 {
	if op == ReduceMax {
		return float64(vector.Largest(x))
	}
	if op == ReduceMin {
		return float64(vector.Least(x))
	}
	return vector.Sum(x, 0)
}

func (r *running[A, T]) merge(other totals) {
	for i, v := range other.(*running[A, T]).values {
		r.values[i] = combine(r.op, r.values[i], v)
	}
}

func (r *running[A, T]) result() []byte {
	values := make([]T, len(r.values))
	convert(values, r.values)
	return hostmem.Bytes(values)
}

// extremes is the progress of an ArgMax or an ArgMin.
type extremes[T number] struct {
	largest   bool
	values    []T
	positions []int64
}

func isNaN[T number](x T) bool { return math.IsNaN(float64(x)) }

func (e *extremes[T]) offer(row int, x T, position int64) {
	best := e.values[row]
	if x < best && e.largest || x > best && !e.largest || isNaN(best) && !isNaN(x) {
		return
	}
	if tied := x == best || isNaN(best); !tied || position < e.positions[row] {
		e.values[row], e.positions[row] = x, position
	}
}

func (e *extremes[T]) fold(s stretch) {
	x, positions, step := span[T](s.values, s.end), span[int64](s.positions, s.end), pick(s.along, 0, 1)
	for i, row := s.first, s.row; i < s.end; i, row = i+1, row+step {
		e.offer(row, x[i], positions[i])
	}
}

func (e *extremes[T]) merge(other totals) {
	o := other.(*extremes[T])
	for row, x := range o.values {
		e.offer(row, x, o.positions[row])
	}
}

func (e *extremes[T]) result() []byte { return hostmem.Bytes(e.positions) }
