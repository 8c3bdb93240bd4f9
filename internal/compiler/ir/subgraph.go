package ir

import (
	"slices"
	"strconv"
	"strings"
)

// Subgraph makes a graph of some of g's nodes, which are in order, with an output for each result. It has its own copy
// of each Constant and Fill that they read, and an input for each of the other values, which are returned as args.
// Its nodes are placed nowhere.
func (g *Graph) Subgraph(members []*Node, results []Value) (sub *Graph, args []Value, err error) {
	sub = &Graph{dims: g.dims.detached()}
	r := &Rewriter{from: g, to: sub}
	for _, n := range members {
		for _, v := range n.Reads() {
			switch {
			case r.moved(v).Node != nil:
			case v.Node.Literal():
				r.Copy(v.Node).Device = ""
			default:
				r.Add(Node{Op: Input{Name: strconv.Itoa(len(args)), Shape: v.Shape()}}, v)
				args = append(args, v)
			}
		}
		r.Copy(n).Device = ""
	}
	for i, v := range results {
		sub.AddOutput(strconv.Itoa(i), r.moved(v))
	}
	return sub, args, sub.Err()
}

// Reads lists the node's arguments, and what it would read if it ran unfused.
func (n *Node) Reads() []Value {
	if n.Fusion == nil {
		return n.Args
	}
	return slices.Concat(n.Args, n.Fusion.Args)
}

// Literal reports whether the node's value is written in the graph itself.
func (n *Node) Literal() bool { return Is[Constant](n) || Is[Fill](n) }

// DeviceName spells a device's name as a node holds it.
func DeviceName(name string) string {
	if name = strings.ToLower(strings.TrimSpace(name)); name != "" && !strings.Contains(name, ":") {
		name += ":0"
	}
	return name
}
