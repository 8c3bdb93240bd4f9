package gomlx

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"
	"golang.org/x/sync/errgroup"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// team is the runs of one computation on several devices.
type team struct {
	size int

	mu      sync.Mutex
	meeting *meeting
	// left is closed once any member has finished, after which none can meet it.
	left chan struct{}
}

type meeting struct {
	offers  []tensors
	arrived int
	full    chan struct{}
}

// together calls do for each run at the same time. If any fails, it frees the results of the others.
func together(runs []*run, do func(*run) (tensors, error)) (results []tensors, err error) {
	results = make([]tensors, len(runs))
	if len(runs) == 1 {
		results[0], err = do(runs[0])
		return results, err
	}
	t := &team{size: len(runs), left: make(chan struct{})}
	leave := sync.OnceFunc(func() { close(t.left) })
	group, ctx := errgroup.WithContext(context.Background())
	for i, r := range runs {
		r.team, r.ctx = t, ctx
		group.Go(func() error {
			made, err := do(r)
			if err == nil {
				results[i] = made
				leave()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, free(results...))
	}
	return results, nil
}

// meet returns what each member offers, once all have come and their devices have finished their work.
func (r *run) meet(offer tensors) ([]tensors, error) {
	t := r.team
	if t == nil {
		return []tensors{offer}, nil
	}
	if err := r.stream.Synchronize(r.ctx); err != nil {
		return nil, err
	}
	t.mu.Lock()
	if t.meeting == nil {
		t.meeting = &meeting{offers: make([]tensors, t.size), full: make(chan struct{})}
	}
	m := t.meeting
	m.offers[r.rank] = offer
	if m.arrived++; m.arrived == t.size {
		close(m.full)
		t.meeting = nil
	}
	t.mu.Unlock()
	select {
	case <-m.full:
	case <-t.left:
	case <-r.ctx.Done():
		return nil, r.ctx.Err()
	}
	select {
	case <-m.full:
		return m.offers, nil
	default:
		return nil, errs.Invalid("AllReduce: another device has finished without reaching it")
	}
}

// AllReduce has each device copy the operands of its whole group, and reduce them in the group's order. So all get the same bits.
func (f *function) AllReduce(operands []compute.Value, kind compute.ReduceOpType, groups [][]int) ([]compute.Value, error) {
	groups = each(groups, slices.Clone)
	detach(&operands)
	gathered, err := f.record(compute.OpTypeAllReduce, func(tr *translation) []graph.Value {
		tr.foresee(func() []shapes.Shape {
			if len(groups) == 0 {
				groups = [][]int{span(0, f.builder.replicas)}
			}
			need(slices.Equal(slices.Sorted(slices.Values(slices.Concat(groups...))), span(0, f.builder.replicas)) &&
				!slices.ContainsFunc(groups, func(group []int) bool { return len(group) != len(groups[0]) }),
				"the groups %v must be of one size, and name each of the %d devices once", groups, f.builder.replicas)
			need(len(operands) > 0, "there are no operands")
			tr.steer(operands, nil, func(r *run, _ frame, args tensors) (tensors, error) { return r.gather(args, groups) })
			return slices.Repeat(each(operands, tr.shape), len(groups[0]))
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f.record(compute.OpTypeAllReduce, func(tr *translation) []graph.Value {
		tr.yields(each(gathered, tr.shape)[:len(operands)]...)
		combine := map[compute.ReduceOpType]binaryOp{
			compute.ReduceOpSum: lowering.Add, compute.ReduceOpProduct: lowering.Mul, compute.ReduceOpMax: lowering.Max, compute.ReduceOpMin: lowering.Min,
		}[kind]
		need(combine != nil, "there is no reduction %v", kind)
		totals := each(gathered[:len(operands)], tr.node)
		for i, v := range gathered[len(operands):] {
			totals[i%len(totals)] = combine(tr.g, totals[i%len(totals)], tr.node(v))
		}
		return totals
	})
}

// gather returns copies of the tensors of each member of this run's group.
func (r *run) gather(own tensors, groups [][]int) (tensors, error) {
	offers, err := r.meet(own)
	if err != nil {
		return nil, err
	}
	var all tensors
	for _, rank := range groups[slices.IndexFunc(groups, func(group []int) bool { return slices.Contains(group, r.rank) })] {
		if !slices.EqualFunc(own, offers[rank], func(a, b *executor.Tensor) bool { return a.Shape().Equal(b.Shape()) }) {
			return nil, errs.Invalid("AllReduce: the operands of replicas %d and %d differ in shape", r.rank, rank)
		}
		all = append(all, offers[rank]...)
	}
	if all, err = r.copies(all); err != nil {
		return nil, err
	}
	// No member may free what it offered until all have copied it.
	if _, err := r.meet(nil); err != nil {
		return nil, errors.Join(err, free(all))
	}
	return all, nil
}
