package gomlx

import (
	"errors"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapeinference"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/graph"
)

// steering is how the host carries out an operation that no graph can hold: one whose closures need several graphs, or
// whose results have sizes that only running it can tell.
type steering struct {
	args     []*value
	closures []*function
	// run returns new tensors.
	run func(r *run, outer frame, args tensors) (tensors, error)
}

// steer makes the operation one that the host carries out.
func (tr *translation) steer(args []compute.Value, closures []*function, do func(*run, frame, tensors) (tensors, error)) {
	// A run has no tensor for what each graph computes for itself, so that gets a copy which is said to vary.
	held := each(args, func(given compute.Value) *value {
		if v := tr.read(given); v.varies() {
			return v
		}
		v := tr.read(must(tr.op.owner.Identity(given)))
		v.source.varies = true
		return v
	})
	tr.op.steering, tr.op.varies = &steering{held, closures, do}, true
}

// closure returns a finished function that the operation may call, and makes operands of what that captures.
func (tr *translation) closure(given compute.Function, role string) *function {
	f, ok := given.(*function)
	if !tr.trial {
		return f
	}
	owner := tr.op.owner
	need(ok && f != nil && f.builder == owner.builder && (f.parent == nil || owner.within(f.parent)),
		"%s (a %T) is neither a function of this builder nor a closure that can be seen from here", role, given)
	need(f.results != nil, "%s has no results: call Return first", role)
	for _, v := range f.captured() {
		tr.mention(v)
	}
	tr.op.varies = true
	return f
}

// inline translates a function. It takes and gives values in the form in which they are stored.
func (tr *translation) inline(f *function, args []graph.Value) []graph.Value {
	for i, v := range f.parameters {
		tr.nodes[v] = args[i]
	}
	tr.translate(f.operations)
	return each(f.results, func(v *value) graph.Value { return tr.nodes[v] })
}

// asResults takes the operation's results from the form in which they are stored.
func (tr *translation) asResults(stored []graph.Value) []graph.Value {
	for i, v := range tr.op.results {
		stored[i] = tr.fromStored(stored[i], v.shape)
	}
	return stored
}

func (f *function) Call(callee compute.Function, inputs ...compute.Value) ([]compute.Value, error) {
	inputs = slices.Clone(inputs)
	return f.record(compute.OpTypeCall, func(tr *translation) []graph.Value {
		target := tr.closure(callee, "the function")
		tr.foresee(func() []shapes.Shape {
			if target.interrupted() {
				tr.steer(inputs, []*function{target}, func(r *run, outer frame, args tensors) (tensors, error) { return r.call(target, outer, args) })
			}
			return resultsOfCall(target, each(inputs, tr.shape))
		})
		return tr.asResults(tr.inline(target, each(inputs, tr.stored)))
	})
}

// resultsOfCall gives a result's axis that is a parameter's the size and name that the argument has.
func resultsOfCall(f *function, args []shapes.Shape) []shapes.Shape {
	need(len(args) == len(f.parameters), "the function takes %d inputs, but is given %d", len(f.parameters), len(args))
	for i, v := range f.parameters {
		fits := slices.EqualFunc(v.shape.Dimensions, args[i].Dimensions, func(want, got int) bool { return want == got || want == shapes.DynamicDim })
		need(fits && v.shape.DType == args[i].DType, "input %d is %v, but must be %v", i, args[i], v.shape)
	}
	results, renamed := shapesOf(f.results), map[string]string{}
	for _, shape := range results {
		for axis, name := range shape.AxisNames {
			switch from, own := f.axes[name]; {
			case !own || !shape.IsAxisDynamic(axis):
			case from.of.source == nil:
				arg := args[slices.Index(f.parameters, from.of)]
				shape.Dimensions[axis], shape.AxisNames[axis] = arg.Dimensions[from.axis], arg.AxisName(from.axis)
			default: // Each call may give it another size.
				if renamed[name] == "" {
					renamed[name] = shapes.UniqueAxisName("call")
				}
				shape.AxisNames[axis] = renamed[name]
			}
		}
	}
	return results
}

// If translates only one branch if the predicate depends on nothing but shapes. The other may not suit them.
func (f *function) If(predicate compute.Value, then, otherwise compute.Function) ([]compute.Value, error) {
	return f.record(compute.OpTypeIf, func(tr *translation) []graph.Value {
		yes, no := tr.closure(then, "the true branch"), tr.closure(otherwise, "the false branch")
		tr.foresee(func() []shapes.Shape {
			need(tr.shape(predicate).Equal(shapes.Make(dtypes.Bool)), "the predicate is %v, but must be one Bool", tr.shape(predicate))
			results, agree := resultsOfIf(yes, no)
			if yes.interrupted() || no.interrupted() || !agree && tr.read(predicate).varies() {
				tr.steer([]compute.Value{predicate}, []*function{yes, no}, func(r *run, outer frame, args tensors) (tensors, error) {
					holds, err := r.read(args[0])
					if err != nil {
						return nil, err
					}
					return r.call([]*function{no, yes}[holds], outer, nil)
				})
			}
			return results
		})
		branch := func(f *function) func() []graph.Value { return func() []graph.Value { return tr.inline(f, nil) } }
		if !tr.read(predicate).varies() {
			return tr.asResults(tr.inline([]*function{no, yes}[tr.number(predicate)], nil))
		}
		return tr.asResults(tr.g.If(tr.node(predicate), branch(yes), branch(no)))
	})
}

// resultsOfIf also reports whether the branches are sure to give the same sizes.
func resultsOfIf(yes, no *function) (results []shapes.Shape, agree bool) {
	need(len(yes.parameters)+len(no.parameters) == 0, "a branch has parameters")
	need(len(yes.results) == len(no.results), "one branch has %d results, and the other %d", len(yes.results), len(no.results))
	results, agree = shapesOf(yes.results), true
	for i, a := range results {
		b := no.results[i].shape
		need(a.DType == b.DType && slices.Equal(a.Dimensions, b.Dimensions), "result %d is %v in one branch, and %v in the other", i, a, b)
		for axis, name := range a.AxisNames {
			if _, own := yes.axes[name]; a.IsAxisDynamic(axis) && (own || name != b.AxisName(axis)) {
				if agree = false; name != b.AxisName(axis) {
					a.AxisNames[axis] = shapes.UniqueAxisName("if")
				}
			}
		}
	}
	return results, agree
}

func (f *function) While(condition, step compute.Function, state ...compute.Value) ([]compute.Value, error) {
	state = slices.Clone(state)
	return f.record(compute.OpTypeWhile, func(tr *translation) []graph.Value {
		test, body := tr.closure(condition, "the condition"), tr.closure(step, "the body")
		tr.foresee(func() []shapes.Shape {
			results, resizes, err := shapeinference.While(each(state, tr.shape), shapesOf(test.parameters), shapesOf(test.results),
				shapesOf(body.parameters), shapesOf(body.results), true)
			check(invalid(err))
			if resizes || test.interrupted() || body.interrupted() {
				tr.steer(state, []*function{test, body}, func(r *run, outer frame, args tensors) (tensors, error) {
					return r.loop(test, body, outer, args)
				})
			}
			return results
		})
		return tr.asResults(tr.g.While(each(state, tr.stored),
			func(state []graph.Value) graph.Value { return tr.inline(test, state)[0] },
			func(state []graph.Value) []graph.Value { return tr.inline(body, state) }))
	})
}

func (r *run) loop(test, body *function, outer frame, initial tensors) (tensors, error) {
	state, err := r.copies(initial)
	for err == nil {
		var verdict, next tensors
		if verdict, err = r.call(test, outer, state); err != nil {
			break
		}
		holds := 0
		holds, err = r.read(verdict[0])
		if err = errors.Join(err, free(verdict)); err != nil {
			break
		}
		if holds == 0 {
			return state, nil
		}
		if next, err = r.call(body, outer, state); err == nil {
			state, err = next, free(state)
		}
	}
	return nil, errors.Join(err, free(state))
}
