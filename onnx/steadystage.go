package onnx

import (
	"context"
	"slices"
	"sort"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/format/mapped"
)

// shortfallName is that of the last operand of steady work. A NUL keeps it apart from the model's.
const shortfallName = "\x00shortfall"

// growth says how an operand of steady work depends on the cache's length: its size along an axis is that and more.
type growth struct{ axis, more int }

// atLength returns an operand, which may be nil, with the shape that it has at another length of the cache.
func (d *datum) atLength(length int) *datum {
	if d == nil || d.growth == nil {
		return d
	}
	resized := &datum{shape: d.shape.DType.Shape(d.shape.Dims...), room: d.room, growth: d.growth}
	resized.shape.Dims[d.growth.axis] = length + d.growth.more
	return resized
}

func atLength(operands []*datum, length int) []*datum {
	resized := make([]*datum, len(operands))
	for i, d := range operands {
		resized[i] = d.atLength(length)
	}
	return resized
}

// valuesAt returns the model's values at one length of the cache.
func (m *Model) valuesAt(ctx context.Context, w *work, operands []*datum, length int) (map[string]*value, error) {
	b := m.newStager(ctx, w, atLength(operands, length))
	return b.values, mapped.Guard(func() error { return b.addNodes(w.nodes) })
}

// buildSteadyStage makes the one stage of a model for all lengths of its cache, up to that which the operands have.
func (m *Model) buildSteadyStage(ctx context.Context, w *work, operands []*datum) (*stage, *ir.Graph, error) {
	first := operands[slices.IndexFunc(operands, func(d *datum) bool { return d != nil && d.growth != nil })]
	longest := first.shape.Dims[first.growth.axis] - first.growth.more
	shortest, err := m.valuesAt(ctx, w, operands, 1)
	if err == nil {
		// On the device, nothing would refuse a position that lies past the model's tables.
		_, err = m.valuesAt(ctx, w, operands, longest)
	}
	if err != nil {
		return nil, nil, err
	}
	b := m.newStager(ctx, w, operands)
	b.steady = &steady{shortest: shortest, span: longest - 1, shortfall: b.values[shortfallName], insides: map[[3]int]*value{}}
	for i, name := range w.operands {
		if d := operands[i]; d != nil && d.growth != nil {
			if b.values[name], err = b.enterGrowing(b.values[name], shortest[name]); err != nil {
				return nil, nil, err
			}
		}
	}
	st, g, err := b.build(w, operands)
	if err != nil {
		return nil, nil, err
	}
	if len(st.loops)+len(st.nodes) > 0 {
		return nil, nil, errs.Unsupported("its sizes depend on data")
	}
	taken, inputs := map[int]bool{}, len(g.Inputs())
	for _, name := range w.outputs {
		d := st.results[name]
		if d.room == nil && (b.values[name].varies() || d.kind != aTensor || d.slot < inputs || taken[d.slot]) {
			return nil, nil, errs.Unsupported("output %q neither stays in its room, nor is a new tensor of one shape", name)
		}
		taken[d.slot] = true
	}
	return st, g, nil
}

// reach returns the longest cache, up to most, for which one stage serves all lengths. It is 0 if there is none.
func (r *stages) reach(ctx context.Context, operands []*datum, most int) (int, error) {
	key := describeAll(atLength(operands, most))
	if longest, known := r.reaches.Get(key); known {
		return longest, nil
	}
	var reason error
	fails := func(length int) bool {
		_, _, err := r.model.buildSteadyStage(ctx, r.steady, atLength(operands, length))
		if err != nil {
			reason = err
		}
		return err != nil
	}
	longest := most
	switch {
	case !fails(most):
	case fails(2):
		longest = 0
	default: // The model has fewer positions than the room, or it changes its ways at some length.
		longest = 2 + sort.Search(most-3, func(i int) bool { return fails(3 + i) })
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if longest < most {
		logs.Log(logs.Debug, "longer caches are planned one length at a time", "length", longest, "reason", reason)
	}
	r.reaches.Add(key, longest)
	return longest, nil
}
