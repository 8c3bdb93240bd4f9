package ir

import (
	"fmt"
	"strings"
)

func (v Value) String() string {
	if len(v.Node.Shapes) > 1 {
		return fmt.Sprintf("%%%d.%d", v.Node.ID, v.Index)
	}
	return fmt.Sprintf("%%%d", v.Node.ID)
}

// String lists the nodes and then the outputs, one a line.
func (g *Graph) String() string {
	var b strings.Builder
	for _, n := range g.nodes {
		kind := n.Kind()
		if n.Fusion != nil {
			var kinds []string
			for _, member := range n.Fusion.Members() {
				kinds = append(kinds, member.Kind())
			}
			kind = n.Fusion.Pattern + "{" + strings.Join(kinds, " ") + "}"
		}
		fmt.Fprintf(&b, "%%%d %q = %s(%s) %s", n.ID, n.Name, kind, list(n.Args), list(n.Shapes))
		if n.Device != "" {
			fmt.Fprintf(&b, " on %q", n.Device)
		}
		b.WriteByte('\n')
	}
	for _, out := range g.outputs {
		fmt.Fprintf(&b, "output %q = %v\n", out.Name, out.Value)
	}
	return b.String()
}

func list[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, ", ")
}
