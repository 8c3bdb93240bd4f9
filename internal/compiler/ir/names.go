package ir

import (
	"slices"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// SetFinder gives the graph the names that its values have in the file that it was made from.
func (g *Graph) SetFinder(find func(name string) (Value, bool)) { g.finder = find }

// Find returns the value of a name, and fails if there is none. It tries the finder, the outputs, and then the nodes.
func (g *Graph) Find(name string) Value {
	if g.finder != nil {
		if v, ok := g.finder(name); ok {
			return v
		}
	}
	for _, out := range g.outputs {
		if out.Name == name {
			return out.Value
		}
	}
	for _, n := range slices.Backward(g.nodes) {
		if input, _ := n.Op.(Input); n.Name == name || input.Name == name && name != "" {
			return n.Result(0)
		}
	}
	g.Fail(nil, errs.Invalid("there is no value named %q", name))
	return Value{}
}
