package passes

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// AttendInPlace has attention read a cache where it lies, and not a copy of the part that is filled. It sees through the
// reshapes, transposes and broadcasts by which exporters repeat the keys for each head of a group.
func AttendInPlace(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), (*ir.Node).Appends) {
		return g, nil
	}
	// All layers share these.
	masks, lengths := map[[2]any]ir.Value{}, map[[3]any]ir.Value{}
	return rewrite(ctx, g, ir.Is[ir.Attention], func(b *builder, n *ir.Node) {
		op := n.Op.(ir.Attention)
		if op.Layout != dnn.HeadsFirst || op.Lengths != 0 || op.Statistics {
			b.Copy(n)
			return
		}
		keys, values := cacheOf(n.Args[1]), cacheOf(n.Args[2])
		if keys.Node == nil || values.Node == nil || !slices.Equal(keys.Shape().Dims[:3], values.Shape().Dims[:3]) {
			b.Copy(n)
			return
		}
		q, filled, room := n.Args[0].Shape().Dims, n.Args[1].Shape().Dims[2], keys.Shape().Dims[2]
		if op.Lengths = executor.I32; op.Causal {
			op.Diagonal -= filled - q[2]
		}
		// A diagonal that is fixed would move with a length that is not.
		var places ir.Value
		if ir.Is[ir.ScatterInPlace](keys.Node) && !op.Causal {
			places = b.Moved(keys.Node.Args[1])[0]
		}
		each := [3]any{q[0], filled, places}
		if lengths[each].Node == nil {
			lengths[each] = b.lengths(op.Lengths.Shape(q[0]), filled, places)
		}
		args := append(b.Moved(n.Args[0], keys, values), lengths[each])
		for _, mask := range b.Moved(n.Args[3:]...) {
			key, dims := [2]any{mask, room}, mask.Shape().Dims
			if last := len(dims) - 1; last < 0 || dims[last] != filled {
				masks[key] = mask
			} else if masks[key].Node == nil {
				masks[key] = b.value("/mask", ir.Pad{Before: make([]int, len(dims)), After: append(make([]int, last), room-filled)}, mask)
			}
			args = append(args, masks[key])
		}
		b.become(b.node("", op, args...))
	})
}

// lengths counts each sequence's keys: most, or fewer if there are places that were appended to and they end sooner.
func (b *builder) lengths(shape executor.Shape, most int, places ir.Value) ir.Value {
	if places.Node == nil {
		return b.value("/lengths", ir.Fill{Shape: shape, Value: float64(most)})
	}
	return b.value("/lengths", ir.Filled{Shape: shape, Most: most}, places)
}

// cacheOf returns the cache of which v holds the first positions, with each head once or several times in a row.
func cacheOf(v ir.Value) ir.Value {
	cache, view := viewOf(v)
	if view == nil || cache.Shape().Rank() != 4 {
		return ir.Value{}
	}
	c, strides, d := cache.Shape().Dims, cache.Shape().Strides(), v.Shape().Dims
	wanted := runs{{c[0], strides[0]}, {c[1], strides[1]}, {d[1] / c[1], 0}, {d[2], strides[2]}, {c[3], 1}}
	if d[0] != c[0] || d[3] != c[3] || d[1]%c[1] != 0 || !slices.Equal(view.merged(), wanted.merged()) {
		return ir.Value{}
	}
	return cache
}

// runs lists the elements of a value in order, as nested loops over those of another. The outermost comes first.
type runs []run

type run struct{ size, stride int }

// viewOf returns nil runs unless v only rearranges the start of a cache.
func viewOf(v ir.Value) (cache ir.Value, view runs) {
	if v.Node.Appends() {
		for i, stride := range v.Shape().Strides() {
			view = append(view, run{v.Shape().Dims[i], stride})
		}
		return v, view
	}
	switch v.Node.Op.(type) {
	case ir.Reshape:
		return viewOf(v.Node.Args[0])
	case ir.Slice, ir.Transpose, ir.Broadcast:
	default:
		return cache, nil
	}
	cache, view = viewOf(v.Node.Args[0])
	dims := v.Shape().Dims
	axes := view.split(padded(v.Node.Args[0].Shape().Dims, len(dims)))
	if axes == nil || v.Shape().Len() == 0 {
		return cache, nil
	}
	switch op := v.Node.Op.(type) {
	case ir.Transpose:
		axes = ir.Permuted(axes, op.Perm)
	case ir.Broadcast:
		for i, size := range dims {
			if len(axes[i]) == 0 {
				axes[i] = runs{{size, 0}}
			}
		}
	case ir.Slice:
		for _, r := range op.Ranges {
			if r.Axis < 0 || r.Start != 0 || r.Step != 0 || len(axes[r.Axis]) != 1 {
				return cache, nil
			}
			axes[r.Axis][0].size = dims[r.Axis]
		}
	}
	return cache, slices.Concat(axes...)
}

// merged returns the fewest runs that list the same elements.
func (all runs) merged() (merged runs) {
	for _, r := range all {
		if last := len(merged) - 1; last >= 0 && r.size > 1 && merged[last].stride == r.size*r.stride {
			merged[last] = run{merged[last].size * r.size, r.stride}
		} else if r.size != 1 {
			merged = append(merged, r)
		}
	}
	return merged
}

// split deals the runs out to some axes. It returns nil if one would be cut unevenly.
func (all runs) split(dims []int) []runs {
	axes, left := make([]runs, len(dims)), all.merged()
	for i, size := range dims {
		for size != 1 {
			if len(left) == 0 || size == 0 || left[0].size == 0 {
				return nil
			}
			switch r := left[0]; {
			case size%r.size == 0:
				axes[i], left, size = append(axes[i], r), left[1:], size/r.size
			case r.size%size == 0:
				left[0].size = r.size / size
				axes[i], size = append(axes[i], run{size, r.stride * left[0].size}), 1
			default:
				return nil
			}
		}
	}
	return axes
}
