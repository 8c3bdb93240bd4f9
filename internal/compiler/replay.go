package compiler

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/trace"
	"github.com/streamexec/streamexec/internal/compiler/ir"
)

const (
	// leastReplayed is the fewest launches for which one replay is cheaper.
	leastReplayed = 3
	// patience is how many runs in a row may fail to replay before operands are staged, and stagedRuns how long that
	// lasts before the caller's own tensors get another chance.
	patience, stagedRuns = 48, 1024
	// Where that would copy too much, operands of up to tinyBytes are staged alone, as a loss is among a training step's
	// weights. That costs so little that it needs less patience.
	tinyBytes, tinyPatience = 512, 4
	// A step that is replayed saves about what it costs to copy stagedPerStep bytes, and a copy costs a few launches.
	stagedPerStep, stepsPerCopy = 32 << 10, 4
)

// replayer runs a schedule as one command buffer wherever it can.
type replayer struct {
	schedule *schedule
	// routine is nil if the schedule is always enqueued step by step.
	routine *executor.Routine

	// staged is the place of each input and output after the arena, or nil if they are too large to copy.
	// Variables, donated inputs, their new values and what is empty are not copied, and have the zero span.
	staged []span
	// stagedSize is that of an arena with those places.
	stagedSize int
	patience   int64
	misses     atomic.Int64
	// arenas is set in a [Family].
	arenas *arenas
}

func newReplayer(dev *executor.Device, s *schedule, g *ir.Graph) (r *replayer, err error) {
	r = &replayer{schedule: s}
	nested := s.nestedLaunches()
	if len(s.steps)+len(s.deliveries)+nested < leastReplayed || nested >= unrecorded || trace.Enabled() {
		return r, nil
	}
	if sizes := movableSizes(s, g); r.stage(sizes, math.MaxInt) {
		r.patience = patience
	} else if r.stage(sizes, tinyBytes) {
		r.patience = tinyPatience
	}
	r.routine, err = dev.NewRoutine(s.under(context.Background()))
	return r, err
}

// movableSizes has the size of each input and output, or 0 for one that must stay where it is.
func movableSizes(s *schedule, g *ir.Graph) (sizes []int) {
	reserve := func(size int, moves bool) {
		if !moves {
			size = 0
		}
		sizes = append(sizes, size)
	}
	written := map[*ir.Node]bool{}
	for _, n := range g.Nodes() {
		if n.Traits().Overwrites {
			written[n.Args[0].Storage().Node] = true
		}
	}
	for _, n := range g.Inputs() {
		input := n.Op.(ir.Input)
		donated := slices.ContainsFunc(g.State().Donations, func(a ir.Assignment) bool { return a.Variable == input.Name })
		reserve(n.Shapes[0].Size(), !input.Variable && !donated && !written[n])
	}
	updates := g.State().Outputs // They are in the graph's order.
	for _, out := range g.Outputs() {
		isUpdate := len(updates) > 0 && updates[0] == out.Name
		if reserve(out.Value.Shape().Size(), !isUpdate && !s.assigned[out.Name]); isUpdate {
			updates = updates[1:]
		}
	}
	return sizes
}

// stage gives places to the operands of up to some size, unless copying them would cost more than a replay saves.
func (r *replayer) stage(sizes []int, largest int) bool {
	s := r.schedule
	after, places, copies := arena{size: s.arena}, make([]span, len(sizes)), 0
	for i, size := range sizes {
		if 0 < size && size <= largest {
			places[i] = span{after.take(size).offset, size}
			copies++
		}
	}
	if copies == 0 || after.size-s.arena > len(s.steps)*stagedPerStep || copies*stepsPerCopy > len(s.steps) {
		return false
	}
	r.staged, r.stagedSize = places, after.size
	return true
}

func (r *replayer) run(ctx context.Context, stream *executor.Stream, inputs, outputs tensors) error {
	size, enqueue := r.schedule.arena, r.call
	if r.routine == nil || stream.Capturing() {
		enqueue = r.schedule.under(ctx)
	} else if misses := r.misses.Add(1); r.staged != nil && misses%(r.patience+stagedRuns) > r.patience {
		size, enqueue = r.stagedSize, r.callStaged
	}
	size, err := r.arenas.fit(stream, size)
	if err != nil {
		return err
	}
	return withArena(stream, size, inputs, outputs, enqueue)
}

func (r *replayer) call(stream *executor.Stream, m memory) error {
	replayed, err := stream.Call(r.routine, m)
	if replayed {
		r.misses.Store(0)
	}
	return err
}

// callStaged serves a caller whose tensors are never twice in the same place, by working on copies that are.
func (r *replayer) callStaged(stream *executor.Stream, m memory) error {
	copies, firstOutput := slices.Clone(m), 1+r.schedule.inputs
	for i, place := range r.staged {
		if place == (span{}) {
			continue
		}
		b, err := m[0].View(place.offset, place.size)
		if err != nil {
			return err
		}
		copies[1+i] = b
	}
	if err := copyMoved(stream, copies[:firstOutput], m); err != nil {
		return err
	}
	if _, err := stream.Call(r.routine, copies); err != nil {
		return err
	}
	return copyMoved(stream, m[firstOutput:], copies[firstOutput:])
}

// copyMoved fills each buffer of dst from its counterpart, unless they are one.
func copyMoved(stream *executor.Stream, dst, src memory) error {
	for i, b := range dst {
		if b == src[i] {
			continue
		}
		if err := stream.Copy(b, src[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) close() error {
	if r == nil || r.routine == nil {
		return nil
	}
	return r.routine.Close()
}

// memory is what one run works in: its arena, its inputs and its outputs.
type memory = []*executor.Buffer

// withArena gives the arena back to the pool at once, which reuses it only after the work that enqueue made.
func withArena(stream *executor.Stream, size int, inputs, outputs tensors, enqueue func(*executor.Stream, memory) error) error {
	arena, err := stream.Alloc(size)
	if err != nil {
		return errs.In("arena", err)
	}
	m := append(make(memory, 0, 1+len(inputs)+len(outputs)), arena)
	for _, ports := range [...]tensors{inputs, outputs} {
		for _, t := range ports {
			m = append(m, t.Buffer())
		}
	}
	return errors.Join(enqueue(stream, m), arena.Free())
}
