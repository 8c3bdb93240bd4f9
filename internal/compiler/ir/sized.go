package ir

import (
	"cmp"
	"slices"
)

// sized is an operation whose settings may hold the handles of symbols. A graph resolves those as it adds the node,
// so that no other method sees one.
type sized interface {
	// withSizes returns the operation with each list of sizes replaced.
	withSizes(replace func([]int) []int) Op
}

func (op Reshape) withSizes(replace func([]int) []int) Op   { return Reshape{replace(op.Dims)} }
func (op Broadcast) withSizes(replace func([]int) []int) Op { return Broadcast{replace(op.Dims)} }
func (op Tile) withSizes(replace func([]int) []int) Op      { return Tile{replace(op.Repeats)} }

func (op Fill) withSizes(replace func([]int) []int) Op {
	op.Shape.Dims = replace(op.Shape.Dims)
	return op
}

func (op Iota) withSizes(replace func([]int) []int) Op {
	op.Shape.Dims = replace(op.Shape.Dims)
	return op
}

func (op Resize) withSizes(replace func([]int) []int) Op {
	op.Sizes = replace(op.Sizes)
	return op
}

func (op Pad) withSizes(replace func([]int) []int) Op {
	op.Before, op.After = replace(op.Before), replace(op.After)
	return op
}

func (op Slice) withSizes(replace func([]int) []int) Op {
	op.Ranges = slices.Clone(op.Ranges)
	for i, r := range op.Ranges {
		sizes := replace([]int{r.Start, r.End, r.Step})
		op.Ranges[i] = Range{r.Axis, sizes[0], sizes[1], sizes[2]}
	}
	return op
}

// Size is a [Fill] with a size for its number, which it becomes in any graph.
type Size struct {
	Fill
	Size int
}

func (op Size) withSizes(replace func([]int) []int) Op {
	op.Value = float64(replace([]int{op.Size})[0])
	return op.Fill
}

// asDeclared returns the node with its handles, to be resolved again.
func (n *Node) asDeclared() Node {
	node := *n
	if n.declared != nil {
		node.Op = n.declared
	}
	return node
}

// resolveSizes gives a node's operation numbers for its handles, and keeps what it was for [Graph.Bind].
func (g *Graph) resolveSizes(n *Node) error {
	op, ok := n.Op.(sized)
	if !ok || len(g.dims) == 0 && !Is[Size](n) {
		return nil
	}
	var err error
	symbolic := false
	n.Op = op.withSizes(func(sizes []int) []int {
		resolved, unresolved := g.dims.resolve(sizes)
		if err = cmp.Or(err, unresolved); err != nil {
			return sizes
		}
		symbolic = symbolic || !slices.Equal(sizes, resolved)
		return resolved
	})
	if symbolic {
		n.declared = op.(Op)
	}
	return err
}
