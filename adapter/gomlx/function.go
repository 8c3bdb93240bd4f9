package gomlx

import (
	"fmt"
	"strconv"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/notimplemented"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// function translates each of GoMLX's operations to nodes of a graph as it is called.
type function struct {
	notimplemented.Function
	builder    *builder
	g          lowering
	parameters []string
	returned   bool
}

// value is what GoMLX holds as a compute.Value.
type value struct {
	owner *function
	node  graph.Value
}

// refusal unwinds from a failed check to [function.attempt], which spares each of some hundred operations its own
// error plumbing. It never leaves the package.
type refusal struct{ err error }

func check(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

func must[T any](x T, err error) T {
	check(err)
	return x
}

// inferred is must for the results of GoMLX's shape inference.
func inferred[T any](x T, err error) T { return must(x, invalid(err)) }

func need(ok bool, format string, args ...any) {
	if !ok {
		check(errs.Invalid(format, args...))
	}
}

// attempt runs a change to the graph, and returns its refusal or the graph's error.
func (f *function) attempt(what any, change func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = fmt.Errorf("gomlx: %v: %w", what, r.err)
		default: // GoMLX's shape inference panics at some wrong axes and ranks.
			err = errs.Invalid("gomlx: %v: the operands and axes do not fit together: %v", what, r)
		}
	}()
	if f.builder.backend.IsFinalized() {
		check(compute.ErrBackendFinalized)
	}
	need(!f.returned, "the function has already returned")
	f.g.sound()
	change()
	f.g.sound()
	return nil
}

// build is attempt for an operation with one result.
func (f *function) build(op compute.OpType, lower func() graph.Value) (compute.Value, error) {
	var node graph.Value
	if err := f.attempt(op, func() { node = lower() }); err != nil {
		return nil, err
	}
	return f.wrap(node), nil
}

// build3 is attempt for an operation with up to three results.
func (f *function) build3(op compute.OpType, lower func() (a, b, c graph.Value)) (_, _, _ compute.Value, err error) {
	var a, b, c graph.Value
	if err := f.attempt(op, func() { a, b, c = lower() }); err != nil {
		return nil, nil, nil, err
	}
	return f.wrap(a), f.wrap(b), f.wrap(c), nil
}

// absent stands for an operand or result that is nil to GoMLX.
var absent graph.Value

func (f *function) wrap(node graph.Value) compute.Value {
	if node == absent {
		return nil
	}
	return value{f, node}
}

func (f *function) unwrap(given compute.Value) (graph.Value, error) {
	v, ok := given.(value)
	if !ok || v.owner != f {
		return absent, errs.Invalid("an operand (a %T) is not a value of this function", given)
	}
	return v.node, nil
}

// node returns an operand.
func (f *function) node(v compute.Value) graph.Value { return must(f.unwrap(v)) }

// optional returns an operand that may be nil.
func (f *function) optional(v compute.Value) graph.Value {
	if v == nil {
		return absent
	}
	return f.node(v)
}

// shape describes an operand, which may be nil, for GoMLX's shape inference.
func (f *function) shape(v compute.Value) shapes.Shape {
	if v == nil {
		return shapes.Invalid()
	}
	return fromShape(f.node(v).Shape())
}

func (f *function) Builder() compute.Builder { return f.builder }

func (f *function) Shape(v compute.Value) (shapes.Shape, error) {
	node, err := f.unwrap(v)
	if err != nil {
		return shapes.Invalid(), errs.In("gomlx", err)
	}
	return fromShape(node.Shape()), nil
}

var errSharded = unsupported("a computation runs on one device, so nothing can be sharded")

func (f *function) Parameter(name string, shape shapes.Shape, sharding *compute.ShardingSpec) (compute.Value, error) {
	return f.build(compute.OpTypeParameter, func() graph.Value {
		if sharding != nil {
			check(errSharded)
		}
		input := f.g.Input(fmt.Sprintf("%s#%d", name, len(f.parameters)), must(toShape(shape)))
		f.parameters = append(f.parameters, name)
		return input
	})
}

func (f *function) Constant(flat any, dims ...int) (compute.Value, error) {
	return f.build(compute.OpTypeConstant, func() graph.Value {
		t, _, err := dtypes.FromAnySlice(flat)
		check(invalid(err))
		shape := must(toType(t)).Shape(dims...)
		check(shape.Validate())
		return f.g.ConstantBytes(shape, must(bytesOf(flat, shape)))
	})
}

// ConstantFromBuffer copies through the host, since a graph holds no device memory.
func (f *function) ConstantFromBuffer(given compute.Buffer, donate bool) (compute.Value, error) {
	return f.build(compute.OpTypeConstant, func() graph.Value {
		buf := must(f.builder.backend.own(given))
		shape := buf.tensor.Shape()
		flat := dtypes.MakeAnySlice(theirTypes[shape.DType], shape.Len())
		check(buf.ToFlatData(flat))
		if donate {
			check(buf.Finalize())
		}
		return f.g.ConstantBytes(shape, must(bytesOf(flat, shape)))
	})
}

func (f *function) Return(outputs []compute.Value, shardings []*compute.ShardingSpec) error {
	return f.attempt("Return", func() {
		for _, sharding := range shardings {
			if sharding != nil {
				check(errSharded)
			}
		}
		need(len(outputs) > 0, "there are no results")
		for i, node := range each(outputs, f.node) {
			f.g.Output(strconv.Itoa(i), node)
		}
		f.returned = true
	})
}
