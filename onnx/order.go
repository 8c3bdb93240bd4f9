package onnx

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// given stands for the producer of an input or an initializer.
const given = -1

// order returns the nodes that the outputs depend on, each after its producers.
// Nodes that the file has in such an order keep it.
func order(g *onnxpb.Graph) ([]*onnxpb.Node, error) {
	producer, err := producers(g)
	if err != nil {
		return nil, err
	}
	sorted, err := sortNodes(g.Nodes, producer)
	if err != nil {
		return nil, err
	}
	needed := map[string]bool{}
	for _, out := range g.Outputs {
		if _, ok := producer[out.Name]; !ok {
			return nil, errs.Invalid("nothing produces the output %q", out.Name)
		}
		needed[out.Name] = true
	}
	var live []*onnxpb.Node
	for _, n := range slices.Backward(sorted) {
		if slices.ContainsFunc(n.Outputs, func(name string) bool { return name != "" && needed[name] }) {
			live = append(live, n)
			for _, name := range reads(n) {
				needed[name] = true
			}
		}
	}
	slices.Reverse(live)
	return live, nil
}

// producers maps each value to the index of its node.
func producers(g *onnxpb.Graph) (map[string]int, error) {
	producer := map[string]int{}
	for _, in := range g.Inputs {
		if _, taken := producer[in.Name]; taken || in.Name == "" {
			return nil, errs.Invalid("input %q has no name of its own", in.Name)
		}
		producer[in.Name] = given
	}
	for _, t := range g.Initializers {
		producer[t.Name] = given
	}
	for i, n := range g.Nodes {
		for _, name := range n.Outputs {
			if _, taken := producer[name]; taken {
				return nil, errs.Invalid("node %q produces %q, which is already defined", nameOf(n), name)
			}
			if name != "" {
				producer[name] = i
			}
		}
	}
	return producer, nil
}

// sortNodes searches depth first with a stack of its own, since a chain may be a million nodes long.
func sortNodes(nodes []*onnxpb.Node, producer map[string]int) ([]*onnxpb.Node, error) {
	var (
		sorted     []*onnxpb.Node
		seen, done = make([]bool, len(nodes)), make([]bool, len(nodes))
		nextInput  = make([]int, len(nodes))
	)
	for root := range nodes {
		for stack := []int{root}; !done[root]; {
			i := stack[len(stack)-1]
			n := nodes[i]
			seen[i] = true
			if nextInput[i] == len(n.Inputs)+len(n.Captures) {
				done[i], sorted, stack = true, append(sorted, n), stack[:len(stack)-1]
				continue
			}
			names, at := n.Inputs, nextInput[i]
			if at >= len(names) {
				names, at = n.Captures, at-len(names)
			}
			name := names[at]
			nextInput[i]++
			switch p, ok := producer[name]; {
			case name == "":
			case !ok:
				return nil, errs.Invalid("node %q reads %q, which nothing produces", nameOf(n), name)
			case p == given || done[p]:
			case seen[p]:
				return nil, errs.Invalid("the graph has a cycle: node %q reads %q, which depends on that node", nameOf(n), name)
			default:
				stack = append(stack, p)
			}
		}
	}
	return sorted, nil
}

func nameOf(n *onnxpb.Node) string {
	return cmp.Or(n.Name, cmp.Or(n.Outputs...), n.Op)
}
