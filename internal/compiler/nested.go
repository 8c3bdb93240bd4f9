package compiler

import (
	"context"
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/tuning"
)

const (
	// unrecorded is more launches of nested programs than one recording should hold. A longer scan replays each step.
	unrecorded = 1 << 14
	// stepsAhead bounds the steps of such a scan that are enqueued and not finished, which no context could stop.
	stepsAhead = 256
)

// nested is the plan of a step that runs programs. It takes the place of its kernel's Run.
type nested interface {
	ir.Planned
	run(ctx context.Context, s *executor.Stream, operands tensors) error
	report() Report
	// launches counts those of one run, up to [unrecorded], which also stands for a run that cannot be recorded.
	launches() int
}

// nestedOf returns nil unless the kernel runs programs.
func nestedOf(k *ir.Kernel) nested {
	n, _ := k.Planned.(nested)
	return n
}

// nestedLaunches counts those of the programs that the steps run.
func (s *schedule) nestedLaunches() (count int) {
	for _, step := range s.steps {
		if n := nestedOf(step.kernel); n != nil {
			count += n.launches()
		}
	}
	return count
}

// bodies are the programs of a branch or a loop.
type bodies []*Program

func (bodies) Report() tuning.Report { return tuning.Report{} }
func (bodies) launches() int         { return unrecorded }

func (all bodies) report() Report {
	r := all[0].Report
	for _, p := range all[1:] {
		r.Steps = slices.Concat(r.Steps, p.Report.Steps)
		r.ArenaBytes, r.ConstantBytes = max(r.ArenaBytes, p.Report.ArenaBytes), r.ConstantBytes+p.Report.ConstantBytes
	}
	return r
}

func (all bodies) Close() (err error) {
	for _, p := range all {
		err = errors.Join(err, p.Close())
	}
	return err
}

// branch runs an [ir.If].
type branch struct{ bodies }

func (b branch) run(ctx context.Context, s *executor.Stream, operands tensors) error {
	predicate, err := readPredicate(ctx, s, operands[0].Buffer())
	if err != nil {
		return err
	}
	p, inputs := b.bodies[0], operands[1:]
	if !predicate {
		p, inputs = b.bodies[1], inputs[len(p.Inputs):]
	}
	return p.replayer.run(ctx, s, inputs[:len(p.Inputs)], operands[len(operands)-len(p.Outputs):])
}

// while runs an [ir.While].
type while struct{ bodies }

func (w while) run(ctx context.Context, s *executor.Stream, operands tensors) error {
	states := len(w.bodies[0].Outputs)
	return loop(s, w.bodies[0], states, 0, operands, func(f *frame) error {
		for {
			if again, err := readPredicate(ctx, s, f.inputs()[0]); !again || err != nil {
				return err
			}
			if err := f.step(ctx, s); err != nil {
				return err
			}
		}
	})
}

// scan runs an [ir.ScanLoop].
type scan struct {
	bodies
	states, inputs, steps int
	reverse               bool
}

func (l *scan) launches() int {
	body := l.bodies[0]
	copies := l.inputs + len(body.Outputs) - l.states
	each := len(body.schedule.steps) + len(body.schedule.deliveries) + body.schedule.nestedLaunches() + copies
	return min(min(l.steps, unrecorded)*each, unrecorded)
}

func (l *scan) run(ctx context.Context, s *executor.Stream, operands tensors) error {
	body, paced := l.bodies[0], l.launches() == unrecorded && !s.Capturing()
	inputs, outputs := operands[l.states:][:l.inputs], operands[len(body.Inputs)+l.states:]
	return loop(s, body, l.states, l.inputs, operands, func(f *frame) (err error) {
		for i := 0; i < l.steps && err == nil; i++ {
			at := i
			if l.reverse {
				at = l.steps - 1 - i
			}
			if err = eachSlice(f.inputs()[l.states:], inputs, at, s.Copy); err != nil {
				return err
			}
			if err = f.step(ctx, s); err != nil {
				return err
			}
			err = eachSlice(f.outputs()[l.states:], outputs, at, func(own, slice *executor.Buffer) error { return s.Copy(slice, own) })
			if err == nil && paced && (i+1)%stepsAhead == 0 {
				err = s.Synchronize(ctx)
			}
		}
		return err
	})
}

// eachSlice pairs a frame's buffers with one slice of each of some tensors.
func eachSlice(own memory, whole tensors, at int, visit func(own, slice *executor.Buffer) error) error {
	for i, t := range whole {
		slice, err := t.Buffer().View(at*own[i].Size(), own[i].Size())
		if err != nil {
			return err
		}
		if err := visit(own[i], slice); err != nil {
			return err
		}
	}
	return nil
}

// frame is the memory of a loop's body. Every other step has the same, so that two recordings serve them all.
type frame struct {
	body *Program
	// next is now with the states that are read and those that are written exchanged.
	now, next memory
}

func (f *frame) inputs() memory  { return f.now[1:][:len(f.body.Inputs)] }
func (f *frame) outputs() memory { return f.now[1+len(f.body.Inputs):] }

func (f *frame) step(ctx context.Context, s *executor.Stream) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f.now, f.next = f.next, f.now
	if r := f.body.replayer; r.routine != nil && !s.Capturing() {
		return r.call(s, f.next)
	}
	return f.body.schedule.under(ctx)(s, f.next)
}

// loop gives steps a frame that holds the first states, and then hands over those that it holds last.
func loop(s *executor.Stream, body *Program, states, sliced int, operands tensors, steps func(*frame) error) error {
	var all arena
	spans := []span{{all.take(body.schedule.arena).offset, body.schedule.arena}}
	for _, port := range slices.Concat(body.Inputs[:states+sliced], body.Outputs) {
		spans = append(spans, span{all.take(port.Shape.Size()).offset, port.Shape.Size()})
	}
	return withArena(s, all.size, operands[states+sliced:len(body.Inputs)], nil, func(s *executor.Stream, m memory) (err error) {
		own := make(memory, len(spans))
		for i, place := range spans {
			if own[i], err = m[0].View(place.offset, place.size); err != nil {
				return err
			}
		}
		f := &frame{body: body, now: slices.Insert(own, 1+states+sliced, m[1:]...)}
		f.next = slices.Clone(f.now)
		copy(f.next[1:], f.outputs()[:states])
		copy(f.next[1+len(body.Inputs):], f.inputs()[:states])
		if err := eachSlice(f.inputs(), operands[:states], 0, s.Copy); err != nil {
			return err
		}
		if err := steps(f); err != nil {
			return err
		}
		return eachSlice(f.inputs(), operands[len(body.Inputs):][:states], 0, func(own, result *executor.Buffer) error { return s.Copy(result, own) })
	})
}
