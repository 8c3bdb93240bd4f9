package ir

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Body is a graph that a node runs. Its inputs are its parameters, and then the values of the node's own graph that
// it captures.
type Body struct {
	*Graph
	Captured []Value
}

// Enclose makes a body of the nodes that build adds, which leave g. It has no graph if g has failed.
func (g *Graph) Enclose(parameters []executor.Shape, build func(parameters []Value) []Value) Body {
	return g.enclose(parameters, build, func(Value) bool { return true })
}

// enclose captures the values from outside for which captures is true, and copies what computes the others.
func (g *Graph) enclose(parameters []executor.Shape, build func([]Value) []Value, captures func(Value) bool) Body {
	first, ports, derivations := len(g.nodes), len(g.ports), len(g.derivations)
	draws, given := g.state.Draws, g.addParameters(parameters)
	results := build(slices.Clone(given))
	for i, v := range results {
		if err := g.check(v); err != nil {
			g.Fail(nil, fmt.Errorf("result %d of a branch or a loop %w", i+1, err))
		}
	}
	if g.state.Draws > draws {
		g.Fail(nil, errs.Unsupported("a branch or a loop cannot draw random numbers: draw them outside it, a slice for each step"))
	}
	if len(g.ports) > ports {
		g.Fail(nil, errs.Invalid("a branch or a loop cannot declare inputs, variables, outputs or updates: declare them outside it"))
	}
	if g.err != nil {
		return Body{}
	}
	g.rigid = g.rigid || len(g.derivations) > derivations
	g.nodes, g.derivations = g.nodes[:first], g.derivations[:derivations]
	for i := range g.dims {
		g.dims[i].after = min(g.dims[i].after, first)
	}

	body := Body{Graph: &Graph{dims: g.dims.detached()}}
	r := &Rewriter{to: body.Graph}
	for _, v := range given {
		r.Copy(v.Node)
	}
	capture := func(values []Value) {
		for _, v := range values {
			if r.moved(v).Node == nil {
				r.Replace(v, body.addParameter(len(given)+len(body.Captured), v.Shape()))
				body.Captured = append(body.Captured, v)
			}
		}
	}
	for _, n := range Ancestors(results, func(v Value) bool { return Is[Input](v.Node) || v.Node.ID < first && captures(v) }) {
		capture(n.Reads())
		r.Copy(n)
	}
	capture(results)
	body.addResults(r.Moved(results...))
	g.Fail(nil, body.Err())
	return body
}

func (g *Graph) addParameter(i int, shape executor.Shape) Value {
	return g.Add(Node{Op: Input{Name: strconv.Itoa(i), Shape: shape}}).Result(0)
}

func (g *Graph) addParameters(shapes []executor.Shape) (parameters []Value) {
	for i, shape := range shapes {
		parameters = append(parameters, g.addParameter(i, shape))
	}
	return parameters
}

func (g *Graph) addResults(results []Value) {
	for i, v := range results {
		g.AddOutput(strconv.Itoa(i), v)
	}
}

// Holds reports whether a value is one of the graph's. One that was made inside a body is not.
func (g *Graph) Holds(v Value) bool {
	return v.Node != nil && v.Node.ID < len(g.nodes) && g.nodes[v.Node.ID] == v.Node
}

// Ancestors returns, in order, the nodes that compute some values from those that are given.
func Ancestors(values []Value, given func(Value) bool) (nodes []*Node) {
	seen := map[*Node]bool{}
	for stack := slices.Clone(values); len(stack) > 0; {
		v := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; !seen[v.Node] && !given(v) {
			seen[v.Node], nodes = true, append(nodes, v.Node)
			stack = append(stack, v.Node.Reads()...)
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
	return nodes
}

// inline adds a body's nodes, with args for its inputs, and returns its results.
func (g *Graph) inline(body *Graph, args []Value) (results []Value) {
	r := &Rewriter{to: g}
	for _, n := range body.nodes {
		if Is[Input](n) {
			r.Replace(n.Result(0), args[0])
			args = args[1:]
		} else {
			r.copyAs(n, n.asDeclared(), false)
		}
	}
	for _, out := range body.outputs {
		results = append(results, r.moved(out.Value))
	}
	return results
}

// fitted returns a body that takes other shapes, and has other sizes for its named dimensions.
func (g *Graph) fitted(inputs []executor.Shape, dims Dims) (*Graph, error) {
	fits := func(n *Node, shape executor.Shape) bool { return n.Shapes[0].Equal(shape) }
	if g.dims.agree(dims) && slices.EqualFunc(g.Inputs(), inputs, fits) {
		return g, nil
	}
	body := &Graph{dims: dims.detached()}
	body.addResults(body.inline(g, body.addParameters(inputs)))
	return body, body.Err()
}

// Results returns all of a node's values.
func (n *Node) Results() (results []Value) {
	for i := range n.Shapes {
		results = append(results, n.Result(i))
	}
	return results
}

func shapesOf(values []Value) []executor.Shape { return (&Node{Args: values}).ArgShapes() }

func (g *Graph) inputShapes() (shapes []executor.Shape) {
	for _, n := range g.Inputs() {
		shapes = append(shapes, n.Shapes[0])
	}
	return shapes
}
