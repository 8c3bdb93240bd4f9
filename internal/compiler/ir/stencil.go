package ir

import (
	"bytes"
	"context"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/ident"
)

// Stencil repeats a rewriting for graphs that differ only in their sizes, without running it.
//
// It is cut from two samples, whose named dimensions are all different primes. Each number in them, and in what the
// rewriting makes of them, must be a constant times some of those dimensions. Sizes that are equal in both samples, or
// that divide one another, then do so whatever the dimensions are, and those are the facts that make a rewriting right.
// What was only worth doing at the samples' sizes is done at all of them.
type Stencil struct {
	from, to *outline
	// axes has an input's axis for each dimension.
	axes []inputAxis
	// ops and shapes have one entry for all the nodes that are alike.
	ops    []func(*drawing) Op
	shapes []func(*drawing) []executor.Shape
	blanks int
}

type inputAxis struct{ node, axis int }

// outline is a graph whose nodes take their operations and shapes from the lists of a stencil.
type outline struct {
	sample *Graph
	nodes  []outlined
	// values counts the arguments of all nodes.
	values int
}

type outlined struct {
	// op is -1 for an operation that never changes.
	op, shapes int
	body       *outline
}

// blank stands for a literal whose elements depend on the sizes, so that no pass relies on them.
type blank struct {
	Index int
	Shape executor.Shape
}

func (op blank) Infer([]executor.Shape, Dims) ([]executor.Shape, error) { return one(op.Shape, nil) }

// errUnlike is for samples from which no stencil can be cut.
var errUnlike = errs.Unsupported("it does not follow from the named dimensions by multiplication alone")

// NewStencil calls rewrite for each sample.
func NewStencil(ctx context.Context, samples [2]*Graph, rewrite func(context.Context, *Graph) (*Graph, error)) (_ *Stencil, err error) {
	if len(samples[0].nodes) != len(samples[1].nodes) {
		return nil, errUnlike
	}
	c := newCutter(samples)
	if samples, err = c.blankOut(ctx, samples); err != nil {
		return nil, err
	}
	if c.from, err = c.outline(samples[0], samples[1]); err != nil {
		return nil, err
	}
	for i, g := range samples {
		if samples[i], err = rewrite(ctx, g); err != nil {
			return nil, err
		}
	}
	if c.to, err = c.outline(samples[0], samples[1]); err != nil {
		return nil, err
	}
	return c.Stencil, nil
}

// Redraw returns what the rewriting makes of g, or nil if g is not the samples at other sizes, each of 2 or more.
func (s *Stencil) Redraw(g *Graph) *Graph {
	if len(g.nodes) != len(s.from.nodes) {
		return nil
	}
	d := &drawing{
		Stencil: s, source: g, graphs: map[*outline]*Graph{},
		drawnOps: make([]Op, len(s.ops)), drawnShapes: make([][]executor.Shape, len(s.shapes)), filled: make([]Op, s.blanks),
	}
	for _, at := range s.axes {
		dims := g.nodes[at.node].Shapes[0].Dims
		if at.axis >= len(dims) || dims[at.axis] < 2 {
			return nil
		}
		d.sizes = append(d.sizes, dims[at.axis])
	}
	if !d.fits() {
		return nil
	}
	drawn := d.graph(s.to)
	drawn.ports, drawn.state = g.ports, g.state
	return drawn
}

// drawing is a stencil at some sizes. It makes each part once, when that is first needed.
type drawing struct {
	*Stencil
	source      *Graph
	sizes       []int
	drawnOps    []Op
	drawnShapes [][]executor.Shape
	graphs      map[*outline]*Graph
	// filled has the source's literal for each blank.
	filled []Op
}

func (d *drawing) op(o *outline, id int) Op {
	i := o.nodes[id].op
	if i < 0 {
		return o.sample.nodes[id].Op
	}
	if d.drawnOps[i] == nil {
		d.drawnOps[i] = d.ops[i](d)
	}
	return d.drawnOps[i]
}

func (d *drawing) shapesOf(n outlined) []executor.Shape {
	if d.drawnShapes[n.shapes] == nil {
		d.drawnShapes[n.shapes] = d.shapes[n.shapes](d)
	}
	return d.drawnShapes[n.shapes]
}

// fits compares the source with the samples as they would be at these sizes, and fills the blanks.
func (d *drawing) fits() bool {
	var ops comparer
	for id, n := range d.source.nodes {
		want := d.op(d.from, id)
		if b, ok := want.(blank); ok && n.Literal() {
			if d.filled[b.Index] == nil {
				d.filled[b.Index] = n.Op
			}
			want = d.filled[b.Index]
		}
		if !wiredAlike(n, d.from.sample.nodes[id]) || !ops.same(n.Op, want) ||
			!slices.EqualFunc(n.Shapes, d.shapesOf(d.from.nodes[id]), executor.Shape.Equal) {
			return false
		}
	}
	return sameOutputs(d.source, d.from.sample)
}

func (d *drawing) graph(o *outline) *Graph {
	if g := d.graphs[o]; g != nil {
		return g
	}
	g := &Graph{nodes: make([]*Node, len(o.nodes)), outputs: slices.Clone(o.sample.outputs), dims: d.source.dims.detached(), rigid: true}
	nodes, values := make([]Node, len(o.nodes)), make([]Value, 0, o.values)
	moved := func(old []Value) []Value {
		first := len(values)
		for _, v := range old {
			values = append(values, g.nodes[v.Node.ID].Result(v.Index))
		}
		return slices.Clip(values[first:])
	}
	for id, old := range o.sample.nodes {
		n := &nodes[id]
		*n, g.nodes[id] = *old, n
		n.Op, n.Args, n.Shapes = d.op(o, id), moved(old.Args), d.shapesOf(o.nodes[id])
		if b, ok := n.Op.(blank); ok {
			n.Op = d.filled[b.Index]
		}
		if f := old.Fusion; f != nil {
			n.Fusion = &Fusion{f.Pattern, d.graph(o.nodes[id].body), moved(f.Args)}
		}
	}
	for i, out := range g.outputs {
		g.outputs[i].Value.Node = g.nodes[out.Value.Node.ID]
	}
	d.graphs[o] = g
	return g
}

// wiredAlike compares all of two nodes but their names, operations, shapes and fused bodies.
func wiredAlike(a, b *Node) bool {
	if a.Device != b.Device || a.KeepFloat32 != b.KeepFloat32 || !slices.EqualFunc(a.Args, b.Args, samePlace) {
		return false
	}
	if a.Fusion == nil || b.Fusion == nil {
		return a.Fusion == b.Fusion
	}
	return a.Fusion.Pattern == b.Fusion.Pattern && slices.EqualFunc(a.Fusion.Args, b.Fusion.Args, samePlace)
}

func samePlace(a, b Value) bool { return a.Node.ID == b.Node.ID && a.Index == b.Index }

func sameOutputs(a, b *Graph) bool {
	return slices.EqualFunc(a.outputs, b.outputs, func(x, y Output) bool { return x.Name == y.Name && samePlace(x.Value, y.Value) })
}

// comparer has room for the keys of two operations.
type comparer struct{ a, b []byte }

// same reads no weights that lie in one place.
func (c *comparer) same(a, b Op) bool {
	if x, ok := a.(Constant); ok {
		y, ok := b.(Constant)
		return ok && x.Shape.Equal(y.Shape) && (len(x.Data) == 0 || &x.Data[0] == &y.Data[0] || bytes.Equal(x.Data, y.Data))
	}
	c.a, c.b = ident.Append(c.a[:0], a), ident.Append(c.b[:0], b)
	return bytes.Equal(c.a, c.b)
}
