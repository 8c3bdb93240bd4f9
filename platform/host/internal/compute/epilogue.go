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

// ending is an epilogue as the product's kernels do it: a bias and a residual, either of which may be absent, and bounds.
type ending[T float] struct {
	out     vector.Matrix[T]
	addends [2]vector.Matrix[T]
	bounds  []T
}

// fitsKernel reports whether the product's kernels can store rows of some length themselves.
func (e *epilogue[T]) fitsKernel(columns int) bool {
	return !e.out.isHalf() && e.alpha == 1 && e.beta == 0 && (e.bias == nil || !e.biasByRow) && columns%vector.Lanes[T]() == 0
}

// inKernel takes what store does. The results must then be given to activate.
func (e *epilogue[T]) inKernel(offset, stride, firstBias int) (end ending[T]) {
	end.out = vector.Matrix[T]{Data: e.out.native[offset:], Stride: stride}
	if e.bias != nil {
		end.addends[0].Data = e.bias[firstBias:]
	}
	if e.residual != nil {
		end.addends[1] = vector.Matrix[T]{Data: e.residual.native[offset:], Stride: stride}
	}
	end.bounds = e.bounds()
	return end
}

// bounds returns those of an activation that clamps, or else nil.
func (e *epilogue[T]) bounds() []T {
	if e.clamps() {
		return []T{0, e.ceiling()}
	}
	return nil
}

// clamps reports whether the activation only keeps results between 0 and its ceiling.
func (e *epilogue[T]) clamps() bool {
	return e.activates && (e.function == vector.Relu || e.function == vector.Relu6)
}

func (e *epilogue[T]) ceiling() T { return T(e.function.Of(math.Inf(1))) }

// activate applies an activation that does not clamp.
func (e *epilogue[T]) activate(results matrix[T]) {
	for i := 0; i < results.rows && e.activates && !e.clamps(); i++ {
		apply(e.function, results.row(i))
	}
}

// store finishes sums, which it may change. The results' rows lie stride apart from offset on, and their biases start
// at firstBias.
func (e *epilogue[T]) store(sums matrix[T], offset, stride, firstBias int, b *buffer) {
	ending := vector.Ending[T]{Scale: e.alpha, Low: T(math.Inf(-1)), High: T(math.Inf(1))}
	if e.clamps() {
		ending.Low, ending.High = 0, e.ceiling()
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
		e.activate(matrix[T]{results, rows, sums.columns, stride})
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
