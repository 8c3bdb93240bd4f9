package ir

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// differentiable is an operation with a rule for reverse mode.
type differentiable interface {
	// backward returns the gradient at each argument. One that is zero, or not wanted, may be missing or the zero Value.
	backward(b *backprop) []Value
}

// derivation records a call of [Graph.Gradients], whose nodes suit only the sizes that the graph had then.
type derivation struct {
	// The nodes from first up to end are its own.
	first, end       int
	loss             Value
	sources, results []Value
}

// Gradients appends the nodes that compute the gradient of loss at each of sources.
func (g *Graph) Gradients(ctx context.Context, loss Value, sources []Value) []Value {
	d := derivation{first: len(g.nodes), loss: loss, sources: sources, results: make([]Value, len(sources))}
	if g.Fail(nil, errs.In("gradients", g.checkDerivation(d))); g.err != nil {
		return d.results
	}
	b := &backprop{g: g, sources: sources, wanted: g.dependents(sources), parts: map[Value][]Value{}, node: loss.Node}
	b.parts[loss] = []Value{b.fill(loss.Shape(), 1)}
	for _, n := range slices.Backward(g.nodes[:loss.Node.ID+1]) {
		if g.Fail(nil, ctx.Err()); g.err == nil && slices.ContainsFunc(n.Args, func(arg Value) bool { return b.wanted[arg] }) {
			b.visit(n)
		}
	}
	for i, v := range sources {
		b.node = v.Node
		if d.results[i] = b.total(v); d.results[i].Node == nil {
			d.results[i] = b.fill(v.Shape(), 0)
		}
	}
	d.end = len(g.nodes)
	g.derivations = append(g.derivations, d)
	return d.results
}

func (g *Graph) checkDerivation(d derivation) error {
	if err := g.check(d.loss); err != nil {
		return errs.Invalid("the loss %v", err)
	}
	if shape := d.loss.Shape(); !shape.DType.IsFloat() || shape.Len() != 1 {
		return errs.Invalid("the loss is %v, but must be one floating-point number", shape)
	}
	for i, v := range d.sources {
		if err := g.check(v); err != nil {
			return errs.Invalid("value %d %v", i+1, err)
		}
		if !v.Shape().DType.IsFloat() {
			return errs.Invalid("%v is %v, but only floating-point values have gradients", v.Node, v.Shape())
		}
	}
	return nil
}

// dependents returns the values that vary smoothly with the sources.
func (g *Graph) dependents(sources []Value) map[Value]bool {
	varies := map[Value]bool{}
	for _, v := range sources {
		varies[v] = true
	}
	for _, n := range g.nodes {
		if Is[StopGradient](n) || !slices.ContainsFunc(n.Args, func(arg Value) bool { return varies[arg] }) {
			continue
		}
		for i, shape := range n.Shapes {
			if shape.DType.IsFloat() {
				varies[n.Result(i)] = true
			}
		}
	}
	return varies
}

// backprop is one walk from a loss back to its sources.
type backprop struct {
	g       *Graph
	sources []Value
	wanted  map[Value]bool
	// parts holds what each reader of a value has added to its gradient.
	parts map[Value][]Value

	// node is the one being visited, with its first argument x, its first result y, and the gradient dy at that.
	node     *Node
	x, y, dy Value
	// other is the second argument of an elementwise operation.
	other Value
	// dys has the gradient at each result. One that the loss does not depend on is the zero Value, except the first.
	dys []Value
}

func (b *backprop) visit(n *Node) {
	b.node, b.dys = n, make([]Value, len(n.Shapes))
	for i := range b.dys {
		b.dys[i] = b.total(n.Result(i))
	}
	if !slices.ContainsFunc(b.dys, func(dy Value) bool { return dy.Node != nil }) {
		return
	}
	rule, ok := n.Op.(differentiable)
	switch {
	case n.Fusion != nil:
		b.g.Fail(n, errs.Unsupported("it is fused: take gradients before fusing"))
		return
	case !ok:
		b.noRule()
		return
	case b.dys[0].Node == nil:
		b.dys[0] = b.fill(n.Shapes[0], 0)
	}
	b.x, b.y, b.dy = n.Args[0], n.Result(0), b.dys[0]
	for i, dx := range rule.backward(b) {
		if dx.Node != nil && b.wants(i) {
			b.parts[n.Args[i]] = append(b.parts[n.Args[i]], dx)
		}
	}
}

func (b *backprop) noRule() []Value {
	b.g.Fail(b.node, errs.Unsupported("it has no gradient: if none should pass through it, use StopGradient"))
	return nil
}

func (b *backprop) wants(arg int) bool { return arg < len(b.node.Args) && b.wanted[b.node.Args[arg]] }

// total sums a value's parts with one AddN, which is the form that fuses with an activation's gradient.
func (b *backprop) total(v Value) Value {
	switch parts := b.parts[v]; {
	case len(parts) == 0:
		return Value{}
	case len(parts) > 1:
		b.parts[v] = []Value{b.sum(parts)}
	}
	return b.parts[v][0]
}

// sum adds a gather's gradient straight into the rest, since it is mostly zeros.
func (b *backprop) sum(parts []Value) Value {
	i := slices.IndexFunc(parts, scattersIntoZeros)
	switch {
	case len(parts) == 1:
		return parts[0]
	case i < 0:
		return b.add(AddN{}, parts...)
	}
	scatter := parts[i].Node
	return b.add(scatter.Op, b.sum(slices.Delete(slices.Clone(parts), i, i+1)), scatter.Args[1], scatter.Args[2])
}

func scattersIntoZeros(v Value) bool {
	op, ok := v.Node.Op.(Scatter)
	if !ok || op.Op != expr.ReduceSum || len(v.Node.Args) == 0 {
		return false
	}
	fill, ok := v.Node.Args[0].Node.Op.(Fill)
	return ok && fill.Value == 0
}

// each makes the gradient at each argument that wants one.
func (b *backprop) each(gradient func(i int, arg Value) Value) []Value {
	dxs := make([]Value, len(b.node.Args))
	for i, arg := range b.node.Args {
		if b.wants(i) {
			dxs[i] = gradient(i, arg)
		}
	}
	return dxs
}

// keepStatistics gives the visited node an operation with more results, which only the backward pass reads.
func (b *backprop) keepStatistics(op Op) {
	if slices.ContainsFunc(b.dys[1:], func(dy Value) bool { return dy.Node != nil }) {
		b.g.Fail(b.node, errs.Unsupported("its statistics have no gradient"))
	}
	b.node.Op = op
	b.g.Fail(b.node, b.g.infer(b.node))
}

func (b *backprop) add(op Op, args ...Value) Value {
	return b.g.Add(Node{Name: b.node.Name + "/" + kindOf(op), Device: b.node.Device, Op: op, Args: slices.Clone(args)}).Result(0)
}

// addAll returns all the results of a new node.
func (b *backprop) addAll(op Op, args ...Value) (results []Value) {
	n := b.add(op, args...).Node
	for i := range n.Shapes {
		results = append(results, n.Result(i))
	}
	return results
}

// shape is that of a new value, which has none if the graph has failed.
func (b *backprop) shape(v Value) executor.Shape {
	if b.g.err != nil {
		return executor.Shape{}
	}
	return v.Shape()
}

func (b *backprop) apply(op expr.Op, args ...Value) Value { return b.add(Elementwise(op), args...) }

func (b *backprop) mul(x, y Value) Value { return b.apply(expr.Mul, x, y) }

func (b *backprop) fill(shape executor.Shape, x float64) Value {
	return b.add(Fill{Shape: shape, Value: x})
}

// with applies an operation to a value and a number.
func (b *backprop) with(op expr.Op, v Value, x float64) Value { return b.apply(op, v, b.scalar(v, x)) }

// scalar is a number of the same type as a value.
func (b *backprop) scalar(like Value, x float64) Value { return b.fill(b.shape(like).DType.Shape(), x) }

// where is v where a condition holds, and 0 elsewhere.
func (b *backprop) where(condition, v Value) Value {
	return b.apply(expr.Select, condition, v, b.scalar(v, 0))
}

func (b *backprop) cast(v Value, to executor.DType) Value {
	if b.shape(v).DType == to {
		return v
	}
	return b.add(Cast{To: to}, v)
}

// widen takes a half type to F32, since it could not hold a count.
func (b *backprop) widen(v Value) Value {
	if b.shape(v).DType == executor.F64 {
		return v
	}
	return b.cast(v, executor.F32)
}

func (b *backprop) reshape(v Value, dims ...int) Value {
	if slices.Equal(b.shape(v).Dims, dims) {
		return v
	}
	return b.add(Reshape{Dims: dims}, v)
}

// sumTo undoes the broadcasting of dims to those of v.
func (b *backprop) sumTo(v Value, dims ...int) Value {
	from := b.shape(v).Dims
	var axes []int
	for d, size := range from {
		if i := d - len(from) + len(dims); size != 1 && (i < 0 || dims[i] == 1) {
			axes = append(axes, d)
		}
	}
	if len(axes) > 0 {
		v = b.add(Reduce{Op: expr.ReduceSum, Axes: axes}, v)
	}
	return b.reshape(v, dims...)
}
