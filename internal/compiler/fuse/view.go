package fuse

import (
	"slices"

	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// view says where a value's elements lie among those of another, its base.
type view struct {
	base          ir.Value
	offset        int
	dims, strides []int
	// nodes lead from the base to the value.
	nodes []*ir.Node
}

// viewOf looks back through at most depth reshapes, transposes and slices.
func (p *pass) viewOf(v ir.Value, depth int) view {
	n, shape := v.Node, v.Shape()
	whole := view{base: v, dims: shape.Dims, strides: shape.Strides()}
	if depth == 0 || !p.free(n) || shape.Len() == 0 {
		return whole
	}
	var inner view
	switch op := n.Op.(type) {
	case ir.Transpose:
		inner = p.viewOf(n.Args[0], depth-1).transposed(op.Perm)
	case ir.Slice:
		inner = p.viewOf(n.Args[0], depth-1)
		for _, r := range op.Ranges {
			axis := (r.Axis + shape.Rank()) % shape.Rank()
			first, step, _ := r.Over(inner.dims[axis])
			inner.offset += first * inner.strides[axis]
			inner.strides[axis] *= step
		}
	case ir.Reshape:
		// The axes that this merges need not be adjacent in memory, since it parts them again.
		if nodes, before := p.mergedTranspose(n); nodes != nil {
			inner = p.viewOf(nodes[0].Args[0], depth-1)
			if inner.strides = inner.stridesAs(before); inner.strides == nil {
				return whole
			}
			inner.dims, inner.nodes = before, append(inner.nodes, nodes...)
			return inner.transposed(swapLast[:])
		}
		inner = p.viewOf(n.Args[0], depth-1)
		if inner.strides = inner.stridesAs(shape.Dims); inner.strides == nil {
			return whole
		}
	default:
		return whole
	}
	inner.dims, inner.nodes = shape.Dims, append(inner.nodes, n)
	return inner
}

func (v view) transposed(perm []int) view {
	v.dims, v.strides = ir.Permuted(v.dims, perm), ir.Permuted(v.strides, perm)
	return v
}

// stridesAs returns the strides of the same elements under other dimensions, or nil if those need a copy.
func (v view) stridesAs(dims []int) []int {
	strides := make([]int, len(dims))
	// The axes from next on have been taken. Of their elements, left remain to be handed out, a stride apart.
	next, left, stride := len(v.dims), 1, 1
	for i, size := range slices.Backward(dims) {
		for left%size != 0 {
			next--
			if left == 1 {
				stride = v.strides[next]
			} else if v.dims[next] > 1 && v.strides[next] != left*stride {
				return nil
			}
			left *= v.dims[next]
		}
		strides[i], stride, left = stride, stride*size, left/size
	}
	return strides
}

// is reports whether the view has an offset and strides. That of an axis of size 1 does not matter.
func (v view) is(offset int, strides ...int) bool {
	for i, size := range v.dims {
		if size > 1 && v.strides[i] != strides[i] {
			return false
		}
	}
	return v.offset == offset
}
