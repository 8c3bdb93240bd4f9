package onnx

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sort"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/format/mapped"
)

const (
	// shortfallName is that of the last operand of steady work. A NUL keeps it apart from the model's.
	shortfallName = "\x00shortfall"
	// mostSteadyPositions bounds what a steady run appends. A longer run seldom recurs, and its masks would span the room.
	mostSteadyPositions = 32
)

// growth says how an operand of steady work depends on the cache's length: its size along an axis is that and more.
type growth struct{ axis, more int }

// atLength returns operands without elements, with the shapes that they have at another length of the cache.
func atLength(operands []*datum, length int) []*datum {
	resized := slices.Clone(operands)
	for i, d := range operands {
		if d != nil && d.growth != nil {
			resized[i] = &datum{shape: d.shape.DType.Shape(d.shape.Dims...), room: d.room, growth: d.growth}
			resized[i].shape.Dims[d.growth.axis] = length + d.growth.more
		}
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
	if err == nil && len(st.loops)+len(st.nodes) > 0 {
		err = errs.Unsupported("its sizes depend on data")
	}
	for _, name := range w.outputs {
		if err == nil && b.values[name].varies() && st.results[name].room == nil {
			err = errs.Unsupported("output %q depends on the cache's length, and does not stay in its room", name)
		}
	}
	return st, g, err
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

// growingOperands marks the operands that grow with the cache, and returns its length and the most that its room allows.
// A mark that is wrong costs only speed, since the stage is made for just the shapes that the marks describe.
func (c *Cache) growingOperands(given data, fresh int) (operands []*datum, length, most int) {
	marked, room := maps.Clone(given), 0
	mark := func(name string, g growth) {
		d := *given[name]
		d.growth, marked[name] = &g, &d
	}
	for _, t := range c.ties {
		d := given[t.past.Name]
		if d.room == nil {
			continue
		}
		if room > 0 && (d.shape.Dims[t.axis] != length || d.room.shape.Dims[t.axis] != room) {
			return nil, 0, 0
		}
		length, room = d.shape.Dims[t.axis], d.room.shape.Dims[t.axis]
		mark(t.past.Name, growth{axis: t.axis})
	}
	for _, in := range c.untied {
		d := given[in.Name]
		if last := len(in.Dims) - 1; last > 0 && in.Dims[last].Size < 0 && d.shape.Dims[last] == length+fresh {
			mark(in.Name, growth{last, fresh})
		}
	}
	marked[shortfallName] = &datum{shape: executor.I32.Shape()}
	return pickData(marked, c.session.stages.steady.operands), length, room - fresh
}

// runSteadily runs the program that serves all lengths of the cache. It returns nil results if there is none.
func (c *Cache) runSteadily(ctx context.Context, stream *executor.Stream, given data) (data, error) {
	r, fresh := c.session.stages, c.newPositions(given)
	operands, length, most := c.growingOperands(given, fresh)
	if length < 1 || most < 2 || fresh < 1 || fresh > mostSteadyPositions {
		return nil, nil
	}
	longest, err := r.reach(ctx, operands, most)
	if err != nil || length > longest {
		return nil, err
	}
	inputs := data{}
	for i, d := range atLength(operands, longest) {
		name := r.steady.operands[i]
		switch inputs[name] = d; {
		case name == shortfallName:
			if d.tensor, err = c.keep(stream, name, d.shape); err == nil {
				err = stream.Memset32(d.tensor.Buffer(), uint32(longest-length))
			}
		case d == nil || d.growth == nil:
		case d.room != nil:
			d.tensor = operands[i].tensor
		default:
			if d.tensor, err = c.keep(stream, name, d.shape); err == nil {
				err = copyLines(stream, d.tensor, operands[i], 0)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	results, err := r.run(ctx, stream, r.steady, inputs)
	for _, d := range results {
		if d.room != nil {
			d.shape = d.shape.DType.Shape(d.shape.Dims...)
			d.shape.Dims[d.room.axis] -= longest - length
		}
	}
	return results, err
}

// keep returns a tensor that is the same from run to run, as a replay needs.
func (c *Cache) keep(stream *executor.Stream, name string, shape executor.Shape) (*executor.Tensor, error) {
	old := c.kept[name]
	if old != nil && old.Shape().Equal(shape) {
		return old, nil
	}
	tensor, err := zeros(stream, holdings{}, shape)
	if tensor != nil {
		if c.kept[name] = tensor; old != nil {
			err = errors.Join(err, old.Free())
		}
	}
	return tensor, err
}
