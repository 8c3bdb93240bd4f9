package gomlx

import (
	"errors"
	"slices"
	"strconv"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// translation makes a graph of recorded operations, at sizes that are known.
//
// An operation's function first shows it all the operands and the shapes of the results, and then adds nodes. The same
// function serves the trial in which the operation is recorded. There the shapes are GoMLX's, the operands are
// stand-ins, and the trial ends before the nodes if a size is unknown.
type translation struct {
	g lowering
	// op is the one that is being translated.
	op    *operation
	trial bool
	// nodes holds values in the form in which they are stored.
	nodes map[*value]graph.Value
	// numbers holds what a run has found for the [operation.numbers].
	numbers map[*value]int
	// packed holds the bytes that some nodes were unpacked from.
	packed    map[graph.Value]graph.Value
	evaluator ir.Evaluator
}

// absent stands for an operand or result that is nil to GoMLX.
var absent graph.Value

func newTranslation() *translation {
	return &translation{g: lowering{graph.New()}, nodes: map[*value]graph.Value{}, packed: map[graph.Value]graph.Value{}}
}

var errPostponed = errors.New("the sizes are not known yet")

// try fills in an operation's operands and results.
func try(op *operation) {
	defer func() {
		if r := recover(); r != nil && r != any(errPostponed) {
			panic(r)
		}
	}()
	tr := newTranslation()
	tr.op, tr.trial = op, true
	op.lower(tr)
	tr.g.sound()
	need(op.results != nil, "its translation states no results")
}

// translate adds the nodes of some operations, whose other operands it has.
func (tr *translation) translate(operations []*operation) {
	outer := tr.op
	for _, op := range operations {
		tr.op = op
		check(attempt(op.kind, func() {
			results := op.lower(tr)
			for i, v := range op.results {
				if tr.g.sound(); v != nil && results[i] != absent {
					tr.nodes[v] = tr.toStored(results[i], v.shape)
				}
			}
		}))
	}
	tr.op = outer
}

// mention makes v an operand, whose shape alone may be read.
func (tr *translation) mention(v *value) *value {
	if tr.trial && !slices.Contains(tr.op.operands, v) {
		need(tr.op.results == nil, "its translation reads an operand after stating its results")
		tr.op.operands, v.used = append(tr.op.operands, v), true
	}
	return v
}

// read is mention for an operand whose elements are read.
func (tr *translation) read(given compute.Value) *value {
	v := tr.mention(tr.op.owner.operand(given))
	if tr.trial && v.varies() {
		tr.op.varies = true
	}
	return v
}

// uses makes operands of those values that are not nil.
func (tr *translation) uses(values ...compute.Value) { each(values, tr.shape) }

// shape describes an operand, which may be nil, for GoMLX's shape inference.
func (tr *translation) shape(given compute.Value) shapes.Shape {
	if given == nil {
		return shapes.Invalid()
	}
	return tr.shapeOf(tr.read(given))
}

func (tr *translation) shapeOf(v *value) shapes.Shape {
	if tr.trial {
		return v.shape.Clone()
	}
	return heldShape(tr.nodes[v].Shape(), v.shape)
}

// stored returns an operand in the form in which it is stored.
func (tr *translation) stored(given compute.Value) graph.Value {
	v := tr.read(given)
	if _, ok := tr.nodes[v]; !ok && tr.trial {
		tr.nodes[v] = tr.g.Input(strconv.Itoa(len(tr.nodes)), standIn(v.shape))
	}
	return tr.nodes[v]
}

// node returns an operand. Integers of less than a byte have been widened.
func (tr *translation) node(given compute.Value) graph.Value {
	return tr.fromStored(tr.stored(given), given.(*value).shape)
}

// optional returns an operand that may be nil.
func (tr *translation) optional(v compute.Value) graph.Value {
	if v == nil {
		return absent
	}
	return tr.node(v)
}

// yields states the shapes of the results, of which an invalid one is absent.
func (tr *translation) yields(results ...shapes.Shape) {
	if !tr.trial {
		return
	}
	op := tr.op
	op.results = each(results, func(shape shapes.Shape) *value {
		if !shape.Ok() {
			return nil
		}
		return &value{owner: op.owner, order: op.order, shape: checked(shape), source: op}
	})
	if slices.ContainsFunc(slices.Concat(results, shapesOf(op.operands)), shapes.Shape.IsDynamic) {
		panic(errPostponed)
	}
}

// infer is yields for the one result of GoMLX's shape inference.
func (tr *translation) infer(shape shapes.Shape, err error) shapes.Shape {
	tr.yields(inferred(shape, err))
	return shape
}

// foresee is yields for an operation that has no trial of its nodes. It calls results only in the trial.
func (tr *translation) foresee(results func() []shapes.Shape) {
	if tr.trial {
		tr.yields(results()...)
		panic(errPostponed)
	}
}

// detach replaces lists with copies, which a caller cannot change.
func detach[T any](lists ...*[]T) {
	for _, list := range lists {
		*list = slices.Clone(*list)
	}
}

// copyOf is detach for an optional struct.
func copyOf[T any](given *T) *T {
	if given == nil {
		return nil
	}
	return new(*given)
}
