package passes

import (
	"context"
	"math"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// AttendInPlace has attention read a cache where it lies, and not a copy of the part that is filled.
func AttendInPlace(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	if !slices.ContainsFunc(g.Nodes(), (*ir.Node).Appends) {
		return g, nil
	}
	// All layers share these.
	masks, lengths := map[[2]any]ir.Value{}, map[[3]any]ir.Value{}
	return rewrite(ctx, g, ir.Is[ir.Attention], func(b *builder, n *ir.Node) {
		op, bases, room := onCaches(n)
		if room == 0 {
			b.Copy(n)
			return
		}
		q, filled := op.Q.Dims, op.K.Dims[2]
		op.K, op.V = withLength(op.K, room), withLength(op.V, room)
		if op.Lengths = executor.I32; op.Causal {
			op.Diagonal -= filled - q[2]
		}
		// A diagonal that is fixed would move with a length that is not.
		var places ir.Value
		if keys := bases[op.Placed.K.Operand].Node; ir.Is[ir.ScatterInPlace](keys) && !op.Causal {
			places = b.Moved(keys.Args[1])[0]
		}
		each := [3]any{q[0], filled, places}
		if lengths[each].Node == nil {
			lengths[each] = b.lengths(op.Lengths.Shape(q[0]), filled, places)
		}
		args := append(b.Moved(op.Bases(bases[0], bases[1], bases[2])...), lengths[each])
		if old := n.Arg("Mask"); old.Node != nil {
			mask := b.Moved(old)[0]
			key, dims := [2]any{mask, room}, mask.Shape().Dims
			if last := len(dims) - 1; last < 0 || dims[last] != filled || filled == room {
				masks[key] = mask
			} else if masks[key].Node == nil {
				hidden := b.value("/hidden", ir.Fill{Shape: mask.Shape().DType.Shape(), Value: math.Inf(-1)})
				masks[key] = b.value("/mask", ir.Pad{Before: make([]int, len(dims)), After: append(make([]int, last), room-filled)}, mask, hidden)
			}
			args = append(args, masks[key])
		}
		b.CopyWith(n, op, args...)
	})
}

// lengths counts each sequence's keys: most, or fewer if there are places that were appended to and they end sooner.
func (b *builder) lengths(shape executor.Shape, most int, places ir.Value) ir.Value {
	if places.Node == nil {
		return b.value("/lengths", ir.Fill{Shape: shape, Value: float64(most)})
	}
	return b.value("/lengths", ir.Filled{Shape: shape, Most: most}, places)
}

// onCaches returns a node's attention as a placed one, with the arguments that hold Q, K and V. room is 0 unless its
// keys and values are the first positions of caches that have room for so many.
func onCaches(n *ir.Node) (op ir.Attention, bases [3]ir.Value, room int) {
	op = n.Op.(ir.Attention)
	if op.Lengths != 0 || op.Statistics || op.Spans {
		return op, bases, 0
	}
	bases = [3]ir.Value{n.Arg("Q"), n.Arg("K"), n.Arg("V")}
	if !op.Placed.IsSet() {
		choices := ir.ChoicesOf(n, ir.MovedFrom)
		choices[0] = choices[0][:min(len(choices[0]), 1)]
		placed, chosen, ok := op.Among(choices)
		if !ok {
			return op, bases, 0
		}
		op, bases = placed, [3]ir.Value{chosen[0].Base, chosen[1].Base, chosen[2].Base}
	}
	k, v := &op.Placed.K, &op.Placed.V
	if room = extend(k, op.K, bases[k.Operand]); room != extend(v, op.V, bases[v.Operand]) {
		room = 0
	}
	return op, bases, room
}

// extend returns the positions that a cache has, if a view of some heads can be extended to all of them, and otherwise 0.
func extend(view *dnndriver.HeadView, heads executor.Shape, cache ir.Value) (room int) {
	if !cache.Node.Appends() || view.Offset != 0 {
		return 0
	}
	op, _ := cache.Node.Op.(ir.Append)
	if scatter, ok := cache.Node.Op.(ir.ScatterInPlace); ok {
		op.Axis = scatter.Axis
	}
	room, stride, d := cache.Shape().Dims[op.Axis], cache.Shape().Strides()[op.Axis], heads.Dims
	if d[2] == 1 && stride%d[3] == 0 {
		view.Position = stride
	}
	if view.Position != stride || d[2] > room || (d[0]-1)*view.Batch+(d[1]-1)*view.Head+(room-1)*stride+d[3] > cache.Shape().Len() {
		return 0
	}
	return room
}

func withLength(heads executor.Shape, length int) executor.Shape {
	return heads.DType.Shape(heads.Dims[0], heads.Dims[1], length, heads.Dims[3])
}
