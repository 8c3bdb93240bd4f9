package passes

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/ident"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// comparedBytes bounds the constants that are compared by content. Weights are large, and seldom equal.
const comparedBytes = 256

// simplify shortens chains of transposes and reshapes, computes equal nodes once, and drops what changes nothing and
// what no output needs.
func simplify(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	live, seen := g.Live(false), equals{first: make([]*ir.Node, len(g.Nodes())), byKey: map[string]*ir.Node{}}
	g, err := walk(ctx, g, func(b *builder, n *ir.Node) {
		if constant, ok := n.Op.(ir.Constant); ir.Is[ir.Input](n) || ok && len(constant.Data) > comparedBytes {
			b.Copy(n)
			return
		}
		if !live[n.ID] {
			return
		}
		op, args := shorten(n, b.Moved(n.Args...))
		if op == nil {
			b.Replace(n.Result(0), args[0])
			return
		}
		equal := seen.find(n.Device, op, args, func() *ir.Node {
			if ir.Is[ir.Transpose](n) || ir.Is[ir.Reshape](n) || ir.Is[ir.GatherElements](n) || applies(n, expr.Pow) {
				return b.instead(op, args...)
			}
			return b.Copy(n)
		})
		equal.KeepFloat32 = equal.KeepFloat32 || n.KeepFloat32
		b.become(equal)
	}).Finish()
	if err != nil {
		return nil, err
	}
	return prune(ctx, g)
}

// equals finds a node that computes the same as another.
type equals struct {
	// first has, for each node, the first that has it as its last argument. Most have no second, and so need no key.
	first []*ir.Node
	byKey map[string]*ir.Node
	key   []byte
}

// find calls add if there is no such node yet.
func (e *equals) find(device string, op ir.Op, args []ir.Value, add func() *ir.Node) *ir.Node {
	if len(args) > 0 {
		first := &e.first[args[len(args)-1].Node.ID]
		if *first == nil {
			*first = add()
			return *first
		}
		if n := *first; n != keyed {
			e.key = appendKey(e.key[:0], n.Device, n.Op, n.Args)
			e.byKey[string(e.key)], *first = n, keyed
		}
	}
	e.key = appendKey(e.key[:0], device, op, args)
	n := e.byKey[string(e.key)]
	if n == nil {
		n = add()
		e.byKey[string(e.key)] = n
	}
	return n
}

// keyed stands for a first reader that has its key.
var keyed = new(ir.Node)

func appendKey(key []byte, device string, op ir.Op, args []ir.Value) []byte {
	key = binary.AppendUvarint(ident.Append(key, op), uint64(len(args)))
	for _, arg := range args {
		key = binary.AppendUvarint(binary.AppendUvarint(key, uint64(arg.Node.ID)), uint64(arg.Index))
	}
	return append(key, device...)
}

// shorten returns the cheapest form of a node whose arguments are already short. A nil operation yields its argument.
func shorten(n *ir.Node, args []ir.Value) (ir.Op, []ir.Value) {
	switch op := n.Op.(type) {
	case ir.Transpose:
		x := args[0]
		if !ir.Is[ir.Transpose](x.Storage().Node) && !keepsOrder(x.Shape().Dims, op.Perm) {
			break
		}
		if inner, ok := x.Node.Op.(ir.Transpose); ok {
			x, op.Perm = x.Node.Args[0], ir.Permuted(inner.Perm, op.Perm)
		}
		if keepsOrder(x.Shape().Dims, op.Perm) {
			return reshaped(x, n.Shapes[0].Dims)
		}
		if y, ok := turnsBack(x, op); ok {
			return reshaped(y, n.Shapes[0].Dims)
		}
		return op, []ir.Value{x}
	case ir.Reshape:
		if dims := n.Shapes[0].Dims; ir.Is[ir.Reshape](args[0].Node) || slices.Equal(args[0].Shape().Dims, dims) || !slices.Equal(op.Dims, dims) {
			return reshaped(args[0], dims)
		}
	case ir.Elementwise:
		// A general power takes dozens of instructions.
		if applies(n, expr.Pow) && args[0].Shape().Equal(n.Shapes[0]) {
			if exponent, _ := args[1].Node.Number(); exponent == 2 {
				return mul, []ir.Value{args[0], args[0]}
			}
		}
	case ir.GatherElements:
		if indices := args[1].Node; ir.Is[ir.Broadcast](indices) {
			op.Spreads = true
			unspread := []executor.Shape{args[0].Shape(), indices.Args[0].Shape()}
			if shapes, err := op.Infer(unspread, nil); err == nil && shapes[0].Equal(n.Shapes[0]) {
				return op, []ir.Value{args[0], indices.Args[0]}
			}
		}
	case ir.Cast, ir.Broadcast, ir.Tile:
		if args[0].Shape().Equal(n.Shapes[0]) {
			return nil, args
		}
	case ir.Resize:
		if args[0].Shape().Equal(n.Shapes[0]) && !slices.ContainsFunc(op.Scales, func(s ir.Scale) bool { return s.From != s.To }) {
			return nil, args
		}
	case ir.Pad:
		if !slices.ContainsFunc(slices.Concat(op.Before, op.After), func(width int) bool { return width != 0 }) {
			return nil, args
		}
	case ir.Slice:
		if offset, ok := n.PartOfArgument(); ok && offset == 0 && args[0].Shape().Equal(n.Shapes[0]) {
			return nil, args
		}
	case ir.Concat:
		if i := slices.IndexFunc(args, func(v ir.Value) bool { return v.Shape().Equal(n.Shapes[0]) }); i >= 0 {
			return nil, args[i:]
		}
	}
	return n.Op, args
}

// turnsBack returns the value that x is a reshaped transpose of, if op puts its elements in their old order again.
func turnsBack(x ir.Value, op ir.Transpose) (ir.Value, bool) {
	turned := x.Storage().Node
	first, ok := turned.Op.(ir.Transpose)
	if !ok || x.Shape().Len() == 0 {
		return x, false
	}
	y := turned.Args[0]
	view, ok := ir.Whole(y).Transposed(first.Perm...).Reshaped(x.Shape().Dims...)
	if !ok {
		return x, false
	}
	view, _ = view.Transposed(op.Perm...).Reshaped(y.Shape().Len())
	_, ok = view.Axes[0].Stride()
	return y, ok
}

func reshaped(x ir.Value, dims []int) (ir.Op, []ir.Value) {
	if ir.Is[ir.Reshape](x.Node) {
		x = x.Node.Args[0]
	}
	if slices.Equal(x.Shape().Dims, dims) {
		return nil, []ir.Value{x}
	}
	return ir.Reshape{Dims: dims}, []ir.Value{x}
}

// keepsOrder reports whether a transpose leaves every element where it is in memory.
func keepsOrder(dims, perm []int) bool {
	var room [executor.MaxRank]int
	return slices.IsSorted(slices.DeleteFunc(append(room[:0], perm...), func(axis int) bool { return dims[axis] == 1 }))
}

// prune drops the nodes that no output needs, other than inputs.
func prune(ctx context.Context, g *ir.Graph) (*ir.Graph, error) {
	live := g.Live(false)
	dead := func(n *ir.Node) bool { return !live[n.ID] && !ir.Is[ir.Input](n) }
	return rewrite(ctx, g, dead, func(*builder, *ir.Node) {})
}
