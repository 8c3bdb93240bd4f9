package onnx

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// maxNameBytes bounds the names that inlining makes, since each begins with those of the calls around it.
const maxNameBytes = 1 << 28

// resolver replaces each call of one of the model's functions with that function's nodes, and gives every value of every
// graph a name of its own. One map can then hold them all, and a branch's nodes can take the place of their If.
type resolver struct {
	functions map[[2]string]*onnxpb.Function
	// uses counts the values that have wanted each name.
	uses map[string]int
	// initializers are those of the graphs within the model's.
	initializers                     []*onnxpb.Tensor
	nodes, entries, nameBytes, depth int
}

// scope is a graph, or one call of a function.
type scope struct {
	outer *scope
	names map[string]string
	// prefix begins the names within a call, and arguments holds the attributes that it was given.
	prefix    string
	arguments map[string]argument
}

// argument is an attribute, with the scope whose values it may read if it is a graph.
type argument struct {
	*onnxpb.Attribute
	scope *scope
}

// resolve returns the model's graph with no calls, and with the initializers of the graphs within it.
// The graph's own values keep their names.
func resolve(m *onnxpb.Model) (*onnxpb.Graph, error) {
	if len(m.Functions) == 0 && !slices.ContainsFunc(m.Graph.Nodes, hasGraph) {
		return m.Graph, nil
	}
	r := resolver{functions: map[[2]string]*onnxpb.Function{}, uses: map[string]int{"": 1}}
	for _, f := range m.Functions {
		r.functions[[2]string{f.Op, f.Overload}] = f
	}
	g, top := *m.Graph, &scope{names: map[string]string{}}
	for _, name := range definedBy(&g) {
		top.names[name], r.uses[name] = name, 1
	}
	var err error
	g.Nodes, err = r.addNodes(nil, g.Nodes, top)
	g.Initializers = slices.Concat(g.Initializers, r.initializers)
	return &g, err
}

func hasGraph(n *onnxpb.Node) bool {
	return slices.ContainsFunc(n.Attributes, func(a *onnxpb.Attribute) bool { return a.Graph != nil })
}

func definedBy(g *onnxpb.Graph) []string {
	names := namesOf(g.Inputs)
	for _, t := range g.Initializers {
		names = append(names, t.Name)
	}
	for _, n := range g.Nodes {
		names = append(names, n.Outputs...)
	}
	return names
}

func namesOf(infos []onnxpb.ValueInfo) (names []string) {
	for _, info := range infos {
		names = append(names, info.Name)
	}
	return names
}

// reads lists a node's inputs, and then the values that its graphs take from outside.
func reads(n *onnxpb.Node) []string {
	if n.Captures == nil {
		return n.Inputs
	}
	return slices.Concat(n.Inputs, n.Captures)
}

// undefined lists, once each, the values that a graph reads and does not define.
func undefined(g *onnxpb.Graph) (names []string) {
	seen := map[string]bool{"": true}
	for _, name := range definedBy(g) {
		seen[name] = true
	}
	note := func(read []string) {
		for _, name := range read {
			if !seen[name] {
				seen[name], names = true, append(names, name)
			}
		}
	}
	for _, n := range g.Nodes {
		note(reads(n))
	}
	note(namesOf(g.Outputs))
	return names
}

// enter accounts for a graph or a call, and gives its values new names. The caller must leave it.
func (r *resolver) enter(s *scope, defined []string) error {
	if r.depth++; r.depth > onnxpb.MaxNesting {
		return errs.Invalid("functions and graphs are nested deeper than the limit of %d, or a function calls itself", onnxpb.MaxNesting)
	}
	for _, name := range defined {
		if _, known := s.names[name]; known || name == "" {
			continue
		}
		wanted := s.prefix + name
		unique := wanted
		for ; r.uses[unique] > 0; r.uses[wanted]++ {
			unique = wanted + "#" + strconv.Itoa(r.uses[wanted])
		}
		s.names[name], r.uses[unique] = unique, 1
		if err := r.spend(0, 1, len(unique)); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) leave() { r.depth-- }

func (r *resolver) spend(nodes, entries, nameBytes int) error {
	r.nodes, r.entries, r.nameBytes = r.nodes+nodes, r.entries+entries, r.nameBytes+nameBytes
	if r.nodes > onnxpb.MaxNodes || r.entries > onnxpb.MaxEntries || r.nameBytes > maxNameBytes {
		return errs.Invalid("with its functions inlined, the model passes the limit of %d nodes, %d operands or %d bytes of names",
			onnxpb.MaxNodes, onnxpb.MaxEntries, maxNameBytes)
	}
	return nil
}

func (s *scope) rename(names []string) ([]string, error) {
	renamed := make([]string, len(names))
	for i, name := range names {
		found := name == ""
		for at := s; at != nil && !found; at = at.outer {
			renamed[i], found = at.names[name]
		}
		if !found {
			return nil, errs.Invalid("it reads %q, which nothing produces", name)
		}
	}
	return renamed, nil
}

func (r *resolver) addNodes(to, nodes []*onnxpb.Node, s *scope) (_ []*onnxpb.Node, err error) {
	for _, n := range nodes {
		if to, err = r.addNode(to, *n, s); err != nil {
			return nil, fmt.Errorf("%s %q: %w", n.Op, nameOf(n), err)
		}
	}
	return to, nil
}

func (r *resolver) addNode(to []*onnxpb.Node, n onnxpb.Node, s *scope) (_ []*onnxpb.Node, err error) {
	n.Name = s.prefix + nameOf(&n)
	if err := r.spend(1, len(n.Inputs)+len(n.Outputs)+len(n.Attributes), len(n.Name)); err != nil {
		return nil, err
	}
	if n.Inputs, err = s.rename(n.Inputs); err != nil {
		return nil, err
	}
	if n.Outputs, err = s.rename(n.Outputs); err != nil {
		return nil, err
	}
	arguments := s.substitute(n.Attributes)
	if f := r.functions[[2]string{n.Op, n.Overload}]; f != nil {
		return r.inline(to, &n, arguments, f)
	}
	n.Attributes = nil
	for _, a := range arguments {
		if a.Graph != nil {
			g, err := r.graph(*a.Graph, a.scope)
			if err != nil {
				return nil, errs.In(a.Name, err)
			}
			a.Attribute, n.Captures = &onnxpb.Attribute{Name: a.Name, Graph: g}, append(n.Captures, undefined(g)...)
		}
		n.Attributes = append(n.Attributes, a.Attribute)
	}
	return append(to, &n), r.spend(0, len(n.Captures), 0)
}

// substitute replaces each attribute that refers to one of the call's, and drops it if the call has no such one.
func (s *scope) substitute(attributes []*onnxpb.Attribute) (arguments []argument) {
	for _, a := range attributes {
		if a.Reference == "" {
			arguments = append(arguments, argument{a, s})
		} else if given, ok := s.arguments[a.Reference]; ok {
			renamed := *given.Attribute
			renamed.Name = a.Name
			arguments = append(arguments, argument{&renamed, given.scope})
		}
	}
	return arguments
}

func (r *resolver) inline(to []*onnxpb.Node, call *onnxpb.Node, arguments []argument, f *onnxpb.Function) (_ []*onnxpb.Node, err error) {
	if len(call.Inputs) > len(f.Inputs) || len(call.Outputs) > len(f.Outputs) {
		return nil, errs.Invalid("it has %d inputs and %d outputs, but the function has %d and %d",
			len(call.Inputs), len(call.Outputs), len(f.Inputs), len(f.Outputs))
	}
	if err := r.spend(0, len(f.Inputs)+len(f.Outputs)+len(f.Defaults), 0); err != nil {
		return nil, err
	}
	s := &scope{names: map[string]string{}, prefix: call.Name + "/", arguments: map[string]argument{}}
	for _, a := range f.Defaults {
		s.arguments[a.Name] = argument{a, s}
	}
	for _, a := range arguments {
		s.arguments[a.Name] = a
	}
	for i, name := range f.Inputs {
		if s.names[name] = ""; i < len(call.Inputs) {
			s.names[name] = call.Inputs[i]
		}
	}
	defer r.leave()
	if err := r.enter(s, definedBy(&onnxpb.Graph{Nodes: f.Nodes})); err != nil {
		return nil, err
	}
	if to, err = r.addNodes(to, f.Nodes, s); err != nil {
		return nil, err
	}
	results, err := s.rename(f.Outputs[:len(call.Outputs)])
	return append(to, identities(results, call.Outputs)...), err
}

// identities returns the nodes that give some values other names.
func identities(from, to []string) (nodes []*onnxpb.Node) {
	for i := range from {
		if to[i] != "" {
			nodes = append(nodes, &onnxpb.Node{Op: "Identity", Inputs: from[i : i+1], Outputs: to[i : i+1]})
		}
	}
	return nodes
}

// graph returns a graph within another, with only the nodes that its outputs depend on, each after its producers.
func (r *resolver) graph(g onnxpb.Graph, outer *scope) (_ *onnxpb.Graph, err error) {
	s := &scope{outer: outer, names: map[string]string{}, prefix: outer.prefix, arguments: outer.arguments}
	defer r.leave()
	if err := cmp.Or(r.enter(s, definedBy(&g)), r.spend(0, len(g.Outputs), 0)); err != nil {
		return nil, err
	}
	// Old exporters list initializers among the inputs.
	initialized := map[string]bool{}
	g.Initializers = slices.Clone(g.Initializers)
	for i, t := range g.Initializers {
		renamed := *t
		renamed.Name = s.names[t.Name]
		initialized[t.Name], g.Initializers[i] = true, &renamed
	}
	r.initializers = append(r.initializers, g.Initializers...)
	g.Inputs = slices.DeleteFunc(slices.Clone(g.Inputs), func(in onnxpb.ValueInfo) bool { return initialized[in.Name] })
	g.Outputs = slices.Clone(g.Outputs)
	for _, ports := range [][]onnxpb.ValueInfo{g.Inputs, g.Outputs} {
		names, err := s.rename(namesOf(ports))
		if err != nil {
			return nil, err
		}
		for i := range ports {
			ports[i].Name = names[i]
		}
	}
	if g.Nodes, err = r.addNodes(nil, g.Nodes, s); err != nil {
		return nil, err
	}
	closed := g
	for _, name := range undefined(&g) {
		closed.Inputs = append(closed.Inputs, onnxpb.ValueInfo{Name: name})
	}
	g.Nodes, err = order(&closed)
	return &g, err
}

// allNodes lists some nodes, and those of the graphs within them.
func allNodes(nodes []*onnxpb.Node) []*onnxpb.Node {
	all := slices.Clip(nodes)
	for i := 0; i < len(all); i++ {
		for _, a := range all[i].Attributes {
			if a.Graph != nil {
				all = append(all, a.Graph.Nodes...)
			}
		}
	}
	return all
}
