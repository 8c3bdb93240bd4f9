package compiler

import (
	"context"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

// region is the kind of memory that holds a value.
type region uint8

const (
	inArena region = iota
	inConstant
	inInput
	inOutput
)

// home is where a value lives during a run.
type home struct {
	region region
	// index is the number of an input or output.
	index    int
	span     span
	constant *executor.Buffer
}

// view is a tensor that a run needs.
type view struct {
	home
	shape executor.Shape
	// part says that it is only some of its home's memory, from offset bytes on.
	part   bool
	offset int
}

type step struct {
	name   string
	kernel *ir.Kernel
	lane   int
	// operands index the schedule's views.
	operands []int
}

// delivery copies a view to an output that no step writes.
type delivery struct{ view, output int }

// schedule is a list of steps with their memory planned. It does not change, and does not refer to the graph.
type schedule struct {
	views []view
	// steps are in an order that one stream can follow. stages holds the same ones, by stage and then by lane.
	steps      []step
	stages     [][][]step
	deliveries []delivery
	// assigned names the outputs that steps leave in their variables' memory. Nothing is written to those.
	assigned map[string]bool
	// arena counts bytes, and inputs the tensors that a run is given.
	arena, inputs int
}

// scheduler holds what is needed only while a schedule is made.
type scheduler struct {
	schedule
	homes map[ir.Value]home
	// latest is each value's newest view, which the next reader can usually share.
	latest map[ir.Value]int
}

func newSchedule(ctx context.Context, tasks []*task, constants map[ir.Value]*executor.Buffer, inputs []*ir.Node, outputs []ir.Output,
	lanes stager,
) (*schedule, error) {
	values := len(constants) + len(inputs) + len(tasks)
	s := scheduler{homes: make(map[ir.Value]home, values), latest: make(map[ir.Value]int, values)}
	s.inputs, s.views, s.steps = len(inputs), make([]view, 0, values), make([]step, 0, len(tasks))
	for v, b := range constants {
		s.homes[v] = home{region: inConstant, constant: b}
	}
	for i, n := range inputs {
		s.homes[n.Result(0)] = home{region: inInput, index: i}
	}
	s.assigned = map[string]bool{}
	for _, t := range apart(tasks) {
		if t.assignsInPlace() {
			s.homes[t.node.Result(0)] = s.homes[t.overwrites]
		}
		if t.assigns != "" {
			s.assigned[t.assigns] = true
		}
	}
	for i, out := range outputs {
		if s.assigned[out.Name] {
			continue
		}
		v := out.Value.Storage()
		if _, housed := s.homes[v]; housed {
			s.deliveries = append(s.deliveries, delivery{s.view(ir.Operand{Value: v, Shape: v.Shape()}), i})
		} else {
			s.homes[v] = home{region: inOutput, index: i}
		}
	}
	stages, index := lanes.cut(ctx, tasks), make(map[*task]int, len(tasks))
	s.planArena(ctx, tasks, stages)
	for _, t := range tasks {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		next := step{name: t.node.String(), kernel: t.kernel, operands: make([]int, 0, len(t.Operands))}
		for _, o := range t.Operands {
			next.operands = append(next.operands, s.view(o))
		}
		index[t], s.steps = len(s.steps), append(s.steps, next)
	}
	for _, st := range stages {
		s.stages = append(s.stages, s.stepsOf(st, index))
	}
	result := s.schedule // A pointer into s would keep the graph, and its weights, alive.
	return &result, nil
}

func (s *scheduler) stepsOf(st stage, index map[*task]int) [][]step {
	lanes := make([][]step, len(st))
	for i, lane := range st {
		for _, t := range lane {
			s.steps[index[t]].lane = i
			lanes[i] = append(lanes[i], s.steps[index[t]])
		}
	}
	return lanes
}

func (s *scheduler) view(o ir.Operand) int {
	v := o.Memory()
	if i, ok := s.latest[v]; !ok || !s.views[i].shape.Equal(o.Shape) || s.views[i].offset != o.Offset {
		s.latest[v] = len(s.views)
		s.views = append(s.views, view{s.homes[v], o.Shape, o.Value.Shape().Size() < v.Shape().Size(), o.Offset})
	}
	return s.latest[v]
}

// under returns [schedule.enqueue] with its context.
func (s *schedule) under(ctx context.Context) func(*executor.Stream, memory) error {
	return func(stream *executor.Stream, m memory) error { return s.enqueue(ctx, stream, m) }
}

// enqueue puts one run on a stream. Only the steps that run programs heed ctx.
func (s *schedule) enqueue(ctx context.Context, stream *executor.Stream, m memory) error {
	views, err := s.open(m)
	if err != nil {
		return err
	}
	for _, lanes := range s.stages {
		if err := runLanes(ctx, stream, lanes, views); err != nil {
			return err
		}
	}
	return s.deliver(stream, m, views)
}

func runLanes(ctx context.Context, stream *executor.Stream, lanes [][]step, views tensors) error {
	if len(lanes) == 1 {
		return runSteps(ctx, stream, lanes[0], views)
	}
	pieces := make([]func(*executor.Stream) error, len(lanes))
	for i, steps := range lanes {
		pieces[i] = func(s *executor.Stream) error { return runSteps(ctx, s, steps, views) }
	}
	return stream.Fork(pieces...)
}

func runSteps(ctx context.Context, stream *executor.Stream, steps []step, views tensors) error {
	operands := make(tensors, 0, 16)
	for _, step := range steps {
		operands = operands[:0]
		for _, i := range step.operands {
			operands = append(operands, views[i])
		}
		var err error
		if step.kernel.Run != nil {
			err = step.kernel.Run(stream, operands)
		} else {
			err = nestedOf(step.kernel).run(ctx, stream, operands)
		}
		if err != nil {
			return errs.In(step.name, err)
		}
	}
	return nil
}

func (s *schedule) deliver(stream *executor.Stream, m memory, views tensors) error {
	for _, d := range s.deliveries {
		if err := stream.Copy(m[1+s.inputs+d.output], views[d.view].Buffer()); err != nil {
			return err
		}
	}
	return nil
}

// open makes a tensor of each view.
func (s *schedule) open(m memory) (views tensors, err error) {
	views = make(tensors, len(s.views))
	for i, v := range s.views {
		b := v.constant
		switch v.region {
		case inArena:
			if b, err = m[0].View(v.span.offset, v.span.size); err != nil {
				return nil, err
			}
		case inInput:
			b = m[1+v.index]
		case inOutput:
			b = m[1+s.inputs+v.index]
		}
		if v.part {
			if b, err = b.View(v.offset, v.shape.Size()); err != nil {
				return nil, err
			}
		}
		if views[i], err = b.Tensor(v.shape); err != nil {
			return nil, err
		}
	}
	return views, nil
}
