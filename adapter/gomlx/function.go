package gomlx

import (
	"context"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/notimplemented"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// function records GoMLX's operations, whose shapes may have axes of unknown size. A [translation] makes a graph of
// them once the sizes are known.
type function struct {
	notimplemented.Function
	builder *builder
	name    string
	parent  *function

	parameters, results []*value
	// names are the parameters'. They need not be unique.
	names      []string
	operations []*operation
	// axes says where each name of an axis was first seen, which is what gives it its size.
	axes map[string]namedAxis
}

type namedAxis struct {
	of   *value
	axis int
}

// value is what GoMLX holds as a compute.Value.
type value struct {
	owner *function
	// order is that of its operation among all of the builder's.
	order int
	shape shapes.Shape
	// source is nil for a parameter.
	source *operation
	used   bool
	// differentiated says that the gradient of its layer norm is taken, which needs the statistics.
	differentiated bool
}

// operation is one recorded call.
type operation struct {
	kind  compute.OpType
	owner *function
	order int
	// operands are all that it reads, even for a size alone, or through a closure. A result is nil if it is absent.
	operands, results []*value
	// lower adds its nodes to a graph. It is called for each set of sizes, and so must not read a caller's slices.
	lower func(*translation) []graph.Value
	// varies says that it depends on more than constants and shapes.
	varies bool
	// elementwise says that, given tensors for its scalars, it works on each element.
	elementwise bool
	// numbers are the operands that decide a size, and that only a run can compute.
	numbers []*value
	// steering is set if it cannot be part of a graph.
	steering *steering
}

func (v *value) varies() bool { return v.source == nil || v.source.varies }

func (b *builder) newFunction(name string, parent *function) *function {
	f := &function{builder: b, name: name, parent: parent, axes: map[string]namedAxis{}}
	f.ErrFn = func(op compute.OpType) error { return unsupported("gomlx: %v is not supported", op) }
	return f
}

func (f *function) Name() string             { return f.name }
func (f *function) Builder() compute.Builder { return f.builder }

func (f *function) Parent() compute.Function {
	if f.parent == nil {
		return nil
	}
	return f.parent
}

func (f *function) Closure() (compute.Function, error) {
	if err := f.change("Closure", func() {}); err != nil {
		return nil, err
	}
	return f.builder.newFunction("", f), nil
}

// within reports whether f is outer, or a closure inside it.
func (f *function) within(outer *function) bool {
	return f == outer || f.parent != nil && f.parent.within(outer)
}

// change is [attempt] for a function that must still be open.
func (f *function) change(what any, do func()) error {
	return errs.In("gomlx", attempt(what, func() {
		if f.builder.backend.IsFinalized() {
			check(compute.ErrBackendFinalized)
		}
		need(f.results == nil, "the function has already returned")
		do()
	}))
}

// record checks an operation and keeps it. One whose sizes are all known is translated once on trial, so that what is
// wrong with it is an error of this call, which GoMLX can answer by using other operations.
func (f *function) record(kind compute.OpType, lower func(*translation) []graph.Value) (results []compute.Value, err error) {
	err = f.change(kind, func() {
		op := &operation{kind: kind, owner: f, order: f.builder.next(), lower: lower}
		try(op)
		f.operations = append(f.operations, op)
		results = each(op.results, func(v *value) compute.Value {
			if v == nil {
				return nil
			}
			f.nameAxes(v)
			return v
		})
	})
	return results, err
}

// build is record for an operation with one result.
func (f *function) build(kind compute.OpType, lower func(*translation) graph.Value) (compute.Value, error) {
	results, err := f.record(kind, func(tr *translation) []graph.Value { return []graph.Value{lower(tr)} })
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// build3 is record for an operation with up to three results.
func (f *function) build3(kind compute.OpType, lower func(*translation) (a, b, c graph.Value)) (_, _, _ compute.Value, _ error) {
	results, err := f.record(kind, func(tr *translation) []graph.Value {
		a, b, c := lower(tr)
		return []graph.Value{a, b, c}
	})
	results = append(results, nil, nil, nil)
	return results[0], results[1], results[2], err
}

// nameAxes notes the names that v is the first to have. A parameter's hide those of the outer functions.
func (f *function) nameAxes(v *value) {
	for axis, name := range v.shape.AxisNames {
		_, seen := f.axes[name]
		if v.source != nil {
			_, seen = f.findAxis(name)
		}
		if name != "" && !seen {
			f.axes[name] = namedAxis{v, axis}
		}
	}
}

func (f *function) findAxis(name string) (namedAxis, bool) {
	if found, ok := f.axes[name]; ok || f.parent == nil {
		return found, ok
	}
	return f.parent.findAxis(name)
}

// operand returns a value of this function, or of one that it is inside.
func (f *function) operand(given compute.Value) *value {
	v, ok := given.(*value)
	need(ok && v != nil && f.within(v.owner), "an operand (a %T) is not a value of this function", given)
	return v
}

func (f *function) Shape(v compute.Value) (shapes.Shape, error) { return f.builder.OpShape(v) }

var errSharded = unsupported("nothing can be sharded: use DistributedSPMD, which gives each device its own inputs")

func (f *function) Parameter(name string, shape shapes.Shape, sharding *compute.ShardingSpec) (made compute.Value, err error) {
	err = f.change(compute.OpTypeParameter, func() {
		if sharding != nil {
			check(errSharded)
		}
		v := &value{owner: f, order: f.builder.next(), shape: portable(shape)}
		f.parameters, f.names, made = append(f.parameters, v), append(f.names, name), v
		f.nameAxes(v)
	})
	return made, err
}

func (f *function) Constant(flat any, dims ...int) (compute.Value, error) {
	var shape shapes.Shape
	var data []byte
	err := f.change(compute.OpTypeConstant, func() {
		t, _, err := dtypes.FromAnySlice(flat)
		check(invalid(err))
		shape = shapes.Make(t, dims...)
		data = slices.Clone(must(bytesOf(flat, shape)))
	})
	if err != nil {
		return nil, err
	}
	return f.constant(shape, data)
}

// ConstantFromBuffer copies through the host, since a graph holds no device memory.
func (f *function) ConstantFromBuffer(given compute.Buffer, donate bool) (compute.Value, error) {
	var buf *buffer
	var data []byte
	err := f.change(compute.OpTypeConstant, func() {
		buf = must(f.builder.backend.own(given))
		data = make([]byte, buf.tensor.Shape().Size())
		check(buf.read(context.Background(), data))
		if donate {
			check(buf.Finalize())
		}
	})
	if err != nil {
		return nil, err
	}
	return f.constant(buf.shape, data)
}

// constant gives every graph the same memory, by which their programs know that they can share one upload.
func (f *function) constant(shape shapes.Shape, data []byte) (compute.Value, error) {
	return f.build(compute.OpTypeConstant, func(tr *translation) graph.Value {
		tr.yields(shape)
		return tr.fromStored(tr.g.apply(ir.Constant{Shape: must(storedShape(shape)), Data: data})[0], shape)
	})
}

func (f *function) Return(outputs []compute.Value, shardings []*compute.ShardingSpec) error {
	return f.change("Return", func() {
		if slices.ContainsFunc(shardings, func(s *compute.ShardingSpec) bool { return s != nil }) {
			check(errSharded)
		}
		need(len(outputs) > 0, "there are no results")
		results := each(outputs, f.operand)
		each(shapesOf(results), portable)
		f.results = results
		for _, v := range f.results {
			v.used = true
		}
	})
}

// captured lists the values of outer functions that f reads.
func (f *function) captured() []*value {
	read := slices.Clone(f.results)
	for _, op := range f.operations {
		read = append(read, op.operands...)
	}
	return slices.DeleteFunc(read, func(v *value) bool { return v.owner == f })
}

// interrupted reports whether f needs more than one graph.
func (f *function) interrupted() bool {
	return slices.ContainsFunc(f.operations, func(op *operation) bool { return op.steering != nil || len(op.numbers) > 0 })
}

func shapesOf(values []*value) []shapes.Shape {
	return each(values, func(v *value) shapes.Shape { return v.shape.Clone() })
}
