package blas

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// axis is one dimension of an operand.
type axis struct{ count, stride int }

// view is an operand whose shape and strides have been checked.
type view struct {
	plan.Operand
	axes []axis
}

// newView checks an operand of the given rank, or with batched, of at least that rank.
func newView(o plan.Operand, strides []int, rank int, batched bool) (view, error) {
	v := view{Operand: o.Strided(strides)}
	switch err, t := v.Validate(), o.Shape.DType; {
	case err != nil:
		return v, err
	case !t.IsFloat() && !t.IsComplex():
		return v, errs.Unsupported("%s is %v: want f16, bf16, f32, f64, c64 or c128", o.Name, o.Shape)
	case o.Shape.Rank() < rank || o.Shape.Rank() > rank && !batched:
		return v, errs.Invalid("%s is %v, but %s", o.Name, o.Shape, [...]string{1: "a vector has one axis", 2: "a matrix has two axes"}[rank])
	}
	if len(strides) == 0 || o.Shape.Len() == 0 {
		strides = o.Shape.Strides()
	}
	for i, count := range o.Shape.Dims {
		v.axes = append(v.axes, axis{count, strides[i]})
	}
	if o.Output && overlapsItself(v.axes) {
		return v, errs.Invalid("%s is written, but its strides %v make the axes of %v overlap", o.Name, strides, o.Shape)
	}
	return v, nil
}

func overlapsItself(axes []axis) bool {
	reach := 0
	for _, a := range slices.SortedFunc(slices.Values(axes), func(a, b axis) int { return cmp.Compare(a.stride, b.stride) }) {
		if a.count > 1 {
			if a.stride <= reach {
				return true
			}
			reach += (a.count - 1) * a.stride
		}
	}
	return false
}

func sameType(first view, others ...view) error {
	for _, v := range others {
		if v.Shape.DType != first.Shape.DType {
			return errs.Invalid("%s is %v, but %s is %v", first.Name, first.Shape.DType, v.Name, v.Shape.DType)
		}
	}
	return nil
}

// vector is a view of one axis.
type vector struct {
	view
	length, increment int
}

func newVector(o plan.Operand, strides []int) (vector, error) {
	v, err := newView(o, strides, 1, false)
	if err != nil {
		return vector{}, err
	}
	only := v.axes[0]
	if only.count <= 1 {
		only.stride = 1
	} else if only.stride == 0 {
		return vector{}, errs.Unsupported("%s has a stride of 0: copy it first", o.Name)
	}
	return vector{v, only.count, only.stride}, nil
}

// matrix is a view of a batch of matrices, after any transposing.
type matrix struct {
	view
	batch         []axis
	rows, columns int
	// transposed says that its columns are stored as rows, which are leading apart.
	transposed bool
	leading    int
}

func newMatrix(o plan.Operand, strides []int, transpose, batched bool) (matrix, error) {
	v, err := newView(o, strides, 2, batched)
	if err != nil {
		return matrix{}, err
	}
	last := len(v.axes) - 1
	rows, columns := v.axes[last-1], v.axes[last]
	m := matrix{view: v, batch: v.axes[:last-1], rows: rows.count, columns: columns.count, transposed: transpose}
	if transpose {
		m.rows, m.columns = m.columns, m.rows
	}
	if m.leading = leading(rows, columns); m.leading == 0 && !o.Output {
		m.leading, m.transposed = leading(columns, rows), !transpose
	}
	if m.leading == 0 {
		want := "rows or columns"
		if o.Output {
			want = "rows"
		}
		return m, errs.Unsupported("%s has strides %v, but needs separate %s of adjacent elements", o.Name, strides, want)
	}
	return m, nil
}

// leading returns the distance between lines of adjacent elements, or 0 if they are not adjacent or the lines overlap.
func leading(lines, elements axis) int {
	switch {
	case elements.count > 1 && elements.stride != 1:
		return 0
	case lines.count <= 1:
		return max(elements.count, 1)
	case lines.stride < elements.count:
		return 0
	}
	return lines.stride
}
