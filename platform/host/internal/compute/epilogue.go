package compute

import (
	"math"

	"github.com/streamexec/streamexec/internal/base/vector"
)

// epilogue turns sums into results while they are in the cache:
// out = activation(alpha*sums + beta*out + bias + residual). With a residual, beta is 0.
type epilogue[T float] struct {
	out, residual *array[T]
	alpha, beta   T
	bias          []T
	// biasByRow says that a row of sums shares a bias. Otherwise a column does.
	biasByRow bool
	// function is the activation, if activates is set.
	function  vector.Function
	activates bool
}

// mayOverwrite reports whether the output can hold the sums until they are finished.
func (e *epilogue[T]) mayOverwrite() bool {
	return !e.out.isHalf() && e.beta == 0 && (e.residual == nil || &e.residual.native[0] != &e.out.native[0])
}

// store finishes sums, which it may change. The results' rows lie stride apart from offset on, and their biases start
// at firstBias.
func (e *epilogue[T]) store(sums matrix[T], offset, stride, firstBias int, b *buffer) {
	ending := vector.Ending[T]{Scale: e.alpha, Low: T(math.Inf(-1)), High: T(math.Inf(1))}
	clamps := e.activates && (e.function == vector.Relu || e.function == vector.Relu6)
	if clamps {
		ending.Low, ending.High = 0, T(e.function.Of(math.Inf(1)))
	}
	switch {
	case e.bias == nil:
	case e.biasByRow:
		ending.RowBias = e.bias[firstBias:]
	default:
		ending.ColumnBias = e.bias[firstBias:]
	}
	// Results that need no temporary memory are finished all at once, and others a row at a time.
	rows := sums.rows
	if e.out.isHalf() || e.beta != 0 {
		rows = 1
	}
	for i := 0; i < sums.rows; i += rows {
		at := span{0, (rows-1)*stride + sums.columns}.shift(offset + i*stride)
		if e.beta != 0 {
			ending.Residual = room[T](b, at.len())
			e.out.load(ending.Residual, at.start)
			scale(ending.Residual, e.beta)
		} else if e.residual != nil {
			ending.Residual = e.residual.view(at, b)
		}
		results := sums.row(i)
		if !e.out.isHalf() {
			results = e.out.native[at.start:at.end]
		}
		ending.Apply(results, stride, sums.data[i*sums.stride:], sums.stride, rows, sums.columns)
		for r := 0; r < rows && e.activates && !clamps; r++ {
			apply(e.function, results[r*stride:][:sums.columns])
		}
		e.out.store(at.start, results)
		if ending.RowBias != nil {
			ending.RowBias = ending.RowBias[rows:]
		}
	}
}

func scale[T float](values []T, factor T) {
	for i := range values {
		values[i] *= factor
	}
}

// apply works in place.
func apply[T float](f vector.Function, values []T) {
	if singles, ok := any(values).([]float32); ok {
		f.Apply(singles, singles)
		return
	}
	for i, v := range values {
		values[i] = T(f.Of(float64(v)))
	}
}
