package onnx

import (
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler"
)

// mostSteadyPositions bounds what a step appends. A longer run seldom recurs, and its masks would span the room.
const mostSteadyPositions = 32

// mostSettledBytes bounds an input that is copied for the sake of a replay, at about the cost of a launch.
const mostSettledBytes = 1 << 20

// step runs a cache's steady stage. It holds all that is the same from token to token, so that the host does little.
type step struct {
	programs *compiler.Family
	key      string
	source   compiler.Source
	results  data
	// shapes has each input, tied or not, as it is at the longest length.
	shapes data
	// It serves the lengths from first to longest.
	first, longest int
	// checked says that the session admits its inputs at all of those.
	checked bool
	// names are those of the program's inputs but the last, which is the shortfall.
	names  []string
	untied []Port
	// kept holds the inputs that are copied to where a replay expects them, and the outputs that are empty.
	kept            holdings
	inputs, outputs []*executor.Tensor
}

// markGrowth returns the shapes of a run's inputs, of which it marks those that grow with the cache. It also returns the
// cache's length, and the most that its room allows. A mark that is wrong costs only speed, since a stage is made for
// just the shapes that the marks describe.
func (c *Cache) markGrowth(given data, fresh int) (marked data, length, most int) {
	marked, room := data{}, 0
	for name, d := range given {
		marked[name] = &datum{shape: d.shape, room: d.room}
	}
	for _, t := range c.ties {
		d := marked[t.past.Name]
		if d.room == nil {
			continue
		}
		if room > 0 && (d.shape.Dims[d.room.axis] != length || d.room.shape.Dims[d.room.axis] != room) {
			return nil, 0, 0
		}
		length, room, d.growth = d.shape.Dims[d.room.axis], d.room.shape.Dims[d.room.axis], &growth{axis: d.room.axis}
	}
	for _, in := range c.untied {
		d := marked[in.Name]
		if last := len(in.Dims) - 1; last > 0 && in.Dims[last].Size < 0 && d.shape.Dims[last] == length+fresh {
			d.growth = &growth{last, fresh}
		}
	}
	return marked, length, room - fresh
}

// newStep returns nil if no program serves all lengths, or if this one is not among them. The inputs are checked.
func (c *Cache) newStep(ctx context.Context, given data) (*step, error) {
	r, fresh := c.session.stages, c.newPositions(given)
	marked, length, most := c.markGrowth(given, fresh)
	if length < 1 || most < 2 || fresh < 1 || fresh > mostSteadyPositions {
		return nil, nil
	}
	operandsOf := func(shapes data) []*datum {
		return append(pickData(shapes, r.whole.operands), &datum{shape: executor.I32.Shape()})
	}
	longest, err := r.reach(ctx, operandsOf(marked), most)
	if err != nil || length > longest {
		return nil, err
	}
	s := &step{programs: r.steady.programs, shapes: data{}, first: length, longest: longest, untied: c.untied, kept: holdings{}}
	for name, d := range marked {
		s.shapes[name] = d.atLength(longest)
	}
	s.names = slices.DeleteFunc(slices.Clone(r.whole.operands), func(name string) bool { return given[name] == nil })
	var st *stage
	if s.key, st, s.source, err = r.stageFor(ctx, r.steady, operandsOf(s.shapes)); err != nil {
		return nil, err
	}
	// Sizes that pass the check at two lengths pass it between them.
	_, refusal := c.session.check(s.shapes)
	s.results, s.checked = st.results, refusal == nil
	return s, nil
}

// lengthIn returns the cache's length if some inputs are the step's own at that length, and otherwise 0. s may be nil.
func (s *step) lengthIn(given data) (length int) {
	if s == nil || len(given) != len(s.shapes) {
		return 0
	}
	for name, want := range s.shapes {
		d := given[name]
		if d == nil || d.room != want.room || d.shape.DType != want.shape.DType || d.shape.Rank() != want.shape.Rank() {
			return 0
		}
		for axis, size := range d.shape.Dims {
			switch g := want.growth; {
			case g != nil && g.axis == axis && (length == 0 || length == size-g.more) && size > g.more:
				length = size - g.more
			case g != nil && g.axis == axis, size != want.shape.Dims[axis]:
				return 0
			}
		}
	}
	if length < s.first || length > s.longest {
		return 0
	}
	return length
}

// run is [stages.run] for inputs of a length.
func (s *step) run(ctx context.Context, stream *executor.Stream, given data, length int) (data, error) {
	if err := s.feed(stream, given, length); err != nil {
		return nil, err
	}
	made := holdings{}
	err := s.programs.With(ctx, s.key, s.source, func(p *compiler.Program) (err error) {
		if s.outputs == nil {
			s.outputs = make([]*executor.Tensor, len(p.Outputs))
		}
		for i, port := range p.Outputs {
			if s.outputs[i], err = s.outputFor(stream, made, s.outputs[i], port.Shape); err != nil {
				return err
			}
		}
		return p.Run(ctx, stream, s.inputs, s.outputs)
	})
	if err != nil {
		return nil, errors.Join(err, made.keepOnly(nil))
	}
	results, all := make(data, len(s.results)), make([]datum, 0, len(s.results))
	for name, d := range s.results {
		if d.room == nil {
			tensor := s.outputs[d.slot-len(s.inputs)]
			all = append(all, datum{shape: tensor.Shape(), tensor: tensor})
			delete(s.kept, tensor)
		} else {
			past := given[s.names[d.slot]]
			all = append(all, datum{shape: d.shape.DType.Shape(d.shape.Dims...), tensor: past.tensor, room: past.room})
			all[len(all)-1].shape.Dims[d.room.axis] -= s.longest - length
		}
		results[name] = &all[len(all)-1]
	}
	return results, nil
}

// outputFor returns a new tensor, unless the last one is empty and still the step's.
func (s *step) outputFor(stream *executor.Stream, made holdings, last *executor.Tensor, shape executor.Shape) (*executor.Tensor, error) {
	if s.kept[last] {
		return last, nil
	}
	tensor, err := executor.NewTensor(stream, shape)
	if err == nil && shape.Len() == 0 {
		s.kept[tensor] = true
	} else if err == nil {
		made[tensor] = true
	}
	return tensor, err
}

// feed fills in the program's inputs.
func (s *step) feed(stream *executor.Stream, given data, length int) (err error) {
	if s.inputs == nil {
		s.inputs = make([]*executor.Tensor, len(s.names)+1)
	}
	keep := func(i int, shape executor.Shape) (err error) {
		if !s.kept[s.inputs[i]] {
			s.inputs[i], err = zeros(stream, s.kept, shape)
		}
		return err
	}
	for i, name := range s.names {
		if want := s.shapes[name]; want.room != nil || want.growth == nil && !s.wanders(i, given[name].tensor) {
			s.inputs[i] = given[name].tensor
		} else if err = keep(i, want.shape); err == nil {
			err = copyLines(stream, s.inputs[i], given[name], 0)
		}
		if err != nil {
			return err
		}
	}
	if err := keep(len(s.names), executor.I32.Shape()); err != nil {
		return err
	}
	return stream.Memset32(s.inputs[len(s.names)].Buffer(), uint32(s.longest-length))
}

// wanders reports whether the caller has given a small input in more than one place. A replay needs it in one.
func (s *step) wanders(i int, now *executor.Tensor) bool {
	last := s.inputs[i]
	return last != nil && last.Buffer().Pointer() != now.Buffer().Pointer() && now.Buffer().Size() <= mostSettledBytes &&
		slices.ContainsFunc(s.untied, func(in Port) bool { return in.Name == s.names[i] })
}

// close frees what the step keeps. s may be nil.
func (s *step) close() error {
	if s == nil {
		return nil
	}
	return s.kept.keepOnly(nil)
}
