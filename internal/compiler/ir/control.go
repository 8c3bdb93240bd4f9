package ir

import (
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Control is an operation that runs bodies. It takes arguments of its own, and then what each body captures in turn.
// The compiler lowers it, since each body becomes a program.
type Control interface {
	Op
	Bodies() []*Graph
	withBodies([]*Graph) Control
	// parameters checks the operation's own arguments, counts them, and returns the shapes that it gives to a body.
	parameters(args []executor.Shape) (own int, shapes []executor.Shape, err error)
}

// AddControl adds a node that runs the given bodies, in place of any that op has, and returns its results.
// There are none if the graph has failed.
func (g *Graph) AddControl(node Node, op Control, bodies ...Body) []Value {
	var graphs []*Graph
	for _, body := range bodies {
		graphs, node.Args = append(graphs, body.Graph), slices.Concat(node.Args, body.Captured)
	}
	node.Op = op.withBodies(graphs)
	return g.Add(node).Results()
}

// MapBodies returns an operation with other bodies, which must take and yield the same shapes. After an error it is unchanged.
func MapBodies(op Control, change func(*Graph) (*Graph, error)) (_ Control, err error) {
	bodies := op.Bodies()
	for i, body := range bodies {
		if bodies[i], err = change(body); err != nil {
			return op, err
		}
	}
	return op.withBodies(bodies), nil
}

// captures deals the arguments after an operation's own out to its bodies.
func captures[T any](op Control, args []T, parameters int) (lists [][]T) {
	for _, body := range op.Bodies() {
		count := len(body.Inputs()) - parameters
		lists, args = append(lists, args[:count:count]), args[count:]
	}
	return lists
}

// fitBodies keeps a node's bodies in step with its arguments, whose shapes follow the named dimensions.
func (g *Graph) fitBodies(n *Node) error {
	op, ok := n.Op.(Control)
	if !ok {
		return nil
	}
	args, bodies := n.ArgShapes(), op.Bodies()
	own, parameters, err := op.parameters(args)
	if err != nil {
		return err
	}
	for i, captured := range captures(op, args[own:], len(parameters)) {
		if bodies[i], err = bodies[i].fitted(slices.Concat(parameters, captured), g.dims); err != nil {
			return err
		}
	}
	n.Op = op.withBodies(bodies)
	return nil
}

// If takes a predicate, and yields the results of one of two bodies.
type If struct{ Then, Else *Graph }

func (op If) Bodies() []*Graph                { return []*Graph{op.Then, op.Else} }
func (If) withBodies(bodies []*Graph) Control { return If{bodies[0], bodies[1]} }

func (If) parameters(args []executor.Shape) (int, []executor.Shape, error) {
	return 1, nil, needPredicate(args[0])
}

func needPredicate(shape executor.Shape) error {
	if shape.DType != executor.Bool || shape.Len() != 1 {
		return errs.Invalid("the predicate is %v, but must be one bool", shape)
	}
	return nil
}

func (op If) Infer([]executor.Shape, Dims) ([]executor.Shape, error) {
	then, otherwise := op.Then.OutputShapes(), op.Else.OutputShapes()
	if len(then) == 0 || !slices.EqualFunc(then, otherwise, executor.Shape.Equal) {
		return nil, errs.Invalid("one branch yields %v and the other %v: want results, and the same shapes from both", then, otherwise)
	}
	return then, nil
}

// While takes states, of which the first is a predicate, and has its body replace them for as long as that is true.
type While struct{ Body *Graph }

func (op While) Bodies() []*Graph                { return []*Graph{op.Body} }
func (While) withBodies(bodies []*Graph) Control { return While{bodies[0]} }

func (op While) parameters(args []executor.Shape) (int, []executor.Shape, error) {
	states := args[:len(op.Body.outputs)]
	return len(states), states, needPredicate(states[0])
}

func (op While) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	next := op.Body.OutputShapes()
	if !next[0].Equal(args[0]) {
		return nil, errs.Invalid("the predicate is %v at first, and then %v", args[0], next[0])
	}
	return next, keepsShapes(args[1:len(next)], next[1:])
}

func keepsShapes(states, next []executor.Shape) error {
	if !slices.EqualFunc(states, next, executor.Shape.Equal) {
		return errs.Invalid("a step takes the state %v and yields %v, but must keep its shapes", states, next)
	}
	return nil
}

// ScanLoop takes states, and then inputs whose first axes count the steps. Its body takes the states and a slice of
// each input, and yields the next states and then a slice of each of the node's other results.
type ScanLoop struct {
	Body           *Graph
	States, Inputs int
	// Reverse starts with the last slices.
	Reverse bool
}

func (ScanLoop) Kind() string        { return "Scan" }
func (op ScanLoop) Bodies() []*Graph { return []*Graph{op.Body} }

func (op ScanLoop) withBodies(bodies []*Graph) Control {
	op.Body = bodies[0]
	return op
}

// Parameters returns the shapes that the body takes.
func (op ScanLoop) Parameters(args []executor.Shape) ([]executor.Shape, error) {
	shapes, inputs := slices.Clone(args[:op.States]), args[op.States:][:op.Inputs]
	if len(inputs) == 0 {
		return nil, errs.Invalid("a scan needs an input, whose first axis counts its steps")
	}
	for _, x := range inputs {
		if x.Rank() == 0 || x.Dims[0] != inputs[0].Dims[0] {
			return nil, errs.Invalid("the inputs of a scan are %v, but must have first axes of one size", inputs)
		}
		shapes = append(shapes, x.DType.Shape(x.Dims[1:]...))
	}
	return shapes, nil
}

func (op ScanLoop) parameters(args []executor.Shape) (int, []executor.Shape, error) {
	shapes, err := op.Parameters(args)
	return len(shapes), shapes, err
}

func (op ScanLoop) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	results := op.Body.OutputShapes()
	if len(results) == 0 {
		return nil, errs.Invalid("it has neither a state nor an output")
	}
	for i := op.States; i < len(results); i++ {
		results[i].Dims = slices.Concat(args[op.States].Dims[:1], results[i].Dims)
	}
	return results, keepsShapes(args[:op.States], results[:min(op.States, len(results))])
}

// Take carries over an [If] whose predicate is known, as the nodes of one branch.
func (r *Rewriter) Take(old *Node, predicate bool) {
	op, branch := old.Op.(If), 1
	if predicate {
		branch = 0
	}
	first := len(r.to.nodes)
	for i, v := range r.to.inline(op.Bodies()[branch], r.Moved(captures(op, old.Args[1:], 0)[branch]...)) {
		r.Replace(old.Result(i), v)
	}
	for _, n := range r.to.nodes[first:] {
		if n.KeepFloat32 = n.KeepFloat32 || old.KeepFloat32; n.Device == "" {
			n.Device = old.Device
		}
	}
}

// Detached returns an old node's operation with bodies that hold their own constants, so that each compiles as well as
// any graph, and the new values that it takes. A scan loses the outputs that are not read, and results lists the rest.
func (r *Rewriter) Detached(old *Node, read map[Value]bool) (op Control, args, results []Value) {
	op, args = old.Op.(Control), r.Moved(old.Args...)
	own, parameters, _ := op.parameters(old.ArgShapes()) // It was checked when the node was added.
	scan, isScan := op.(ScanLoop)
	results = slices.DeleteFunc(old.Results(), func(v Value) bool { return isScan && v.Index >= scan.States && !read[v] })
	bodies, lists := op.Bodies(), captures(op, args[own:], len(parameters))
	args = args[:own:own]
	for i, captured := range lists {
		body := r.to.enclose(parameters, func(given []Value) (kept []Value) {
			all := r.to.inline(bodies[i], slices.Concat(given, captured))
			for _, v := range results {
				kept = append(kept, all[v.Index])
			}
			return kept
		}, Value.Varies)
		bodies[i], args = body.Graph, append(args, body.Captured...)
	}
	return op.withBodies(bodies), args, results
}
