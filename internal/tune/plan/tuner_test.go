package plan_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// rig makes candidates, and checks that planning leaves none of them, and no memory, behind.
type rig struct {
	t            *testing.T
	fake         *devicetest.Fake
	dev          *executor.Device
	builds, open atomic.Int64
}

func newRig(t *testing.T) *rig {
	for _, variable := range []string{"TF_CUDNN_USE_AUTOTUNE", "TF_DETERMINISTIC_OPS", "TF_CUDNN_WORKSPACE_LIMIT_IN_MB"} {
		t.Setenv(variable, "")
	}
	r := &rig{t: t, fake: devicetest.NewFake(t)}
	r.dev, _ = devicetest.Open(t, r.fake.Name)
	return r
}

func (r *rig) candidate(name string, workspace int, run func(*driver.Call) error) driver.Candidate {
	return driver.Candidate{Name: name, Build: func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		r.builds.Add(1)
		if _, err := load(ctx, driver.Source{Code: name}); err != nil || run == nil {
			return driver.Operation{}, errors.Join(err, assert.AnError)
		}
		r.open.Add(1)
		return driver.Operation{Workspace: workspace, Run: run, Close: func() error {
			r.open.Add(-1)
			return nil
		}}, nil
	}}
}

func (r *rig) fast() driver.Candidate { return r.candidate("fast", 0, copyOperand) }

func (r *rig) slow() driver.Candidate {
	return r.candidate("slow", 0, func(c *driver.Call) error {
		return errors.Join(c.Stream.Callback(func() { time.Sleep(15 * time.Millisecond) }), copyOperand(c))
	})
}

func (r *rig) unbuildable() driver.Candidate { return r.candidate("unbuildable", 0, nil) }

func (r *rig) plan(ctx context.Context, problem plan.Problem, opts tuning.Options) (report tuning.Report, err error) {
	p, err := plan.New(ctx, r.dev, problem, opts)
	if err == nil {
		report = p.Report()
		assert.EqualValues(r.t, 1, r.open.Load(), "only the winner stays built")
		require.NoError(r.t, p.Close())
	}
	if ctx.Err() != nil { // Planning may then have left work in flight.
		require.NoError(r.t, r.dev.Synchronize(r.t.Context()))
	}
	assert.Zero(r.t, r.open.Load())
	assert.Zero(r.t, r.fake.Modules.Load())
	assert.Zero(r.t, r.dev.MemoryStats().InUse)
	return report, err
}

func (r *rig) report(opts tuning.Options, candidates ...driver.Candidate) tuning.Report {
	return must(r.plan(r.t.Context(), problem(candidates...), opts))
}

func (r *rig) failure(opts tuning.Options, candidates ...driver.Candidate) error {
	_, err := r.plan(r.t.Context(), problem(candidates...), opts)
	return err
}

func TestAStandbyServesOnlyWhereTuningWillFollow(t *testing.T) {
	r, hasty := newRig(t), haste.With(t.Context(), true)
	chosen := func(ctx context.Context, standby driver.Candidate) (name string, listed bool) {
		p := problem()
		p.Standby = func() []driver.Candidate { return []driver.Candidate{standby} }
		p.Candidates = func() []driver.Candidate {
			listed = true
			return []driver.Candidate{r.fast()}
		}
		name = must(r.plan(haste.AnySize(ctx), p, tuning.Options{})).Chosen
		return name, listed
	}
	name, listed := chosen(haste.Borrowing(hasty), r.slow())
	assert.Equal(t, "slow", name)
	assert.False(t, listed)
	name, _ = chosen(haste.Borrowing(hasty), r.unbuildable())
	assert.Equal(t, "fast", name)
	name, _ = chosen(hasty, r.slow())
	assert.Equal(t, "fast", name)
}

func TestFastestWinsAndIsRemembered(t *testing.T) {
	r := newRig(t)
	failing := r.candidate("failing", 0, func(*driver.Call) error { return assert.AnError })
	p := problem(r.unbuildable(), failing, r.slow(), r.fast())
	report := must(r.plan(t.Context(), p, tuning.Options{}))
	assert.Equal(t, "fast", report.Chosen)
	require.ErrorIs(t, report.Candidates[0].Err, assert.AnError)
	require.ErrorIs(t, report.Candidates[1].Err, assert.AnError)
	assert.Greater(t, report.Candidates[2].Time, report.Candidates[3].Time)

	r.builds.Store(0)
	assert.Equal(t, report, must(r.plan(t.Context(), p, tuning.Options{})))
	assert.EqualValues(t, 1, r.builds.Load())

	p.Candidates = problem(r.slow(), r.candidate("fast", 0, nil)).Candidates
	assert.Equal(t, "slow", must(r.plan(t.Context(), p, tuning.Options{})).Chosen, "a choice that no longer builds is made again")
}

func TestLoneCandidateIsNotRun(t *testing.T) {
	r := newRig(t)
	assert.Zero(t, r.report(tuning.Options{}, r.slow()).Candidates[0].Time)
	assert.Zero(t, r.dev.MemoryStats().Allocations)
}

func TestAutotuneFollowsItsVariable(t *testing.T) {
	r := newRig(t)
	t.Setenv("TF_CUDNN_USE_AUTOTUNE", "0")
	assert.Equal(t, "slow", r.report(tuning.Options{}, r.unbuildable(), r.slow(), r.fast()).Chosen)
	assert.Equal(t, "fast", r.report(tuning.Options{Autotune: tuning.On}, r.slow(), r.fast()).Chosen)
	t.Setenv("TF_CUDNN_USE_AUTOTUNE", "maybe")
	assert.ErrorContains(t, r.failure(tuning.Options{}, r.fast()), "TF_CUDNN_USE_AUTOTUNE")
}

func TestWorkspaceLimit(t *testing.T) {
	r := newRig(t)
	greedy := r.candidate("greedy", 1<<20+1, copyOperand)
	t.Setenv("TF_CUDNN_WORKSPACE_LIMIT_IN_MB", "1")
	report := r.report(tuning.Options{}, greedy, r.slow())
	assert.Equal(t, "slow", report.Chosen)
	require.ErrorContains(t, report.Candidates[0].Err, "over the limit of 1048576")
	assert.Equal(t, "greedy", r.report(tuning.Options{WorkspaceLimit: 1<<20 + 1}, greedy, r.slow()).Chosen)
	assert.ErrorIs(t, r.failure(tuning.Options{WorkspaceLimit: tuning.NoWorkspace}, r.candidate("small", 1, copyOperand)), errors.ErrUnsupported)
}

func TestForcedCandidate(t *testing.T) {
	r := newRig(t)
	assert.Equal(t, "slow", r.report(tuning.Options{Candidate: "slow"}, r.fast(), r.slow()).Chosen)
	require.ErrorIs(t, r.failure(tuning.Options{Candidate: "unbuildable"}, r.fast(), r.unbuildable()), assert.AnError)
	err := r.failure(tuning.Options{Candidate: "other"}, r.fast(), r.slow())
	require.ErrorIs(t, err, executor.ErrInvalid)
	assert.ErrorContains(t, err, "offers fast, slow")

	assert.ErrorIs(t, r.failure(tuning.Options{Candidate: "unbuildable/engine"}, r.fast(), r.unbuildable()), assert.AnError)
	assert.ErrorIs(t, r.failure(tuning.Options{Candidate: "fast/engine"}, r.fast()), executor.ErrInvalid)
}

func TestNothingIsChosenOnALostDevice(t *testing.T) {
	r := newRig(t)
	lost := driver.Candidate{Name: "lost", Build: func(context.Context, driver.Loader) (driver.Operation, error) {
		return driver.Operation{}, driver.ErrDeviceLost
	}}
	assert.ErrorIs(t, r.failure(tuning.Options{}, lost, r.fast()), executor.ErrDeviceLost)
}

func TestFallbackIsTheLastResort(t *testing.T) {
	r := newRig(t)
	fallback := r.fast()
	fallback.Fallback = true
	assert.Equal(t, "slow", r.report(tuning.Options{}, fallback, r.slow()).Chosen)
	assert.Equal(t, "fast", r.report(tuning.Options{}, fallback, r.unbuildable()).Chosen)
	assert.ErrorIs(t, r.failure(tuning.Options{}), errors.ErrUnsupported)
}

func TestASureCandidateNeedsNoTrial(t *testing.T) {
	r := newRig(t)
	sure, broken := r.slow(), r.unbuildable()
	sure.Sure, broken.Sure = true, true
	assert.Equal(t, "slow", r.report(tuning.Options{}, r.fast(), sure).Chosen)
	assert.Equal(t, "fast", r.report(tuning.Options{}, broken, r.slow(), r.fast()).Chosen)
}

func TestDeterministicTakesTheFirstThatRepeats(t *testing.T) {
	r := newRig(t)
	atomics := r.candidate("atomics", 0, copyOperand)
	atomics.Nondeterministic = true
	t.Setenv("TF_DETERMINISTIC_OPS", "true")
	assert.Equal(t, "slow", r.report(tuning.Options{}, atomics, r.slow(), r.fast()).Chosen)
	assert.Equal(t, "atomics", r.report(tuning.Options{Deterministic: tuning.Off}, atomics, r.slow()).Chosen)
}

func TestCandidateThatDropsNaNIsRejected(t *testing.T) {
	r := newRig(t)
	dropper := r.candidate("dropper", 0, func(c *driver.Call) error { return c.Stream.Fill(c.Operands[1], 0, 1, vector.Size()) })
	keeper := r.slow()
	dropper.MayDropNaN, keeper.MayDropNaN = true, true
	for _, autotune := range []tuning.Switch{tuning.On, tuning.Off} {
		report := r.report(tuning.Options{Autotune: autotune}, dropper, keeper)
		assert.Equal(t, "slow", report.Chosen)
		assert.ErrorContains(t, report.Candidates[0].Err, "NaN")
	}
}

func TestChoiceWithoutRoomForATrialIsNotRemembered(t *testing.T) {
	r := newRig(t)
	p := problem(r.slow(), r.fast())
	require.NoError(t, r.dev.SetMemoryLimit(512))
	assert.Equal(t, "slow", must(r.plan(t.Context(), p, tuning.Options{})).Chosen)
	require.NoError(t, r.dev.SetMemoryLimit(0))
	assert.Equal(t, "fast", must(r.plan(t.Context(), p, tuning.Options{})).Chosen)
}

func TestWorkspaceThatDoesNotFitRejectsOnlyItsCandidate(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.dev.SetMemoryLimit(1<<20))
	report := r.report(tuning.Options{}, r.candidate("huge", 2<<20, copyOperand), r.candidate("modest", 4096, copyOperand))
	assert.Equal(t, "modest", report.Chosen)
	assert.ErrorIs(t, report.Candidates[0].Err, executor.ErrOutOfMemory)
}

func TestCancellationStopsPlanning(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancelling := r.candidate("cancelling", 0, func(*driver.Call) error {
		cancel()
		return nil
	})
	var lateRuns atomic.Int64
	late := r.candidate("late", 0, func(*driver.Call) error {
		lateRuns.Add(1)
		return nil
	})
	p := problem(cancelling, late)
	_, err := r.plan(ctx, p, tuning.Options{})
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, lateRuns.Load())

	r.builds.Store(0)
	_, err = r.plan(ctx, p, tuning.Options{})
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, r.builds.Load())
}

func TestHalfEnqueuedFailureIsChargedToItsOwner(t *testing.T) {
	r := newRig(t)
	host := r.fake.Device.(driver.GoDevice)
	r.dev, _ = devicetest.Open(t, "host")
	broken := plan.Only("broken", func(c *driver.Call) error {
		return errors.Join(host.Go(c.Stream, "first half", func() error { return assert.AnError }), errors.New("second half"))
	})
	p := must(plan.New(t.Context(), r.dev, problem(append(broken, plan.Only("sound", copyOperand)...)...), tuning.Options{}))
	assert.Equal(t, "sound", p.Report().Chosen)
}

func TestCandidateMayPlanWhileItIsBuilt(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	dropper := r.candidate("dropper", 0, func(c *driver.Call) error { return c.Stream.Fill(c.Operands[1], 0, 1, vector.Size()) })
	dropper.MayDropNaN = true
	nesting := r.candidate("nesting", 0, copyOperand)
	build := nesting.Build
	nesting.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		inner, err := plan.New(ctx, r.dev, problem(r.slow(), r.fast()), tuning.Options{})
		if err == nil {
			err = inner.Close()
		}
		if err != nil {
			return driver.Operation{}, err
		}
		return build(ctx, load)
	}
	for _, nesting.Fallback = range []bool{false, true} {
		report, err := r.plan(ctx, problem(dropper, nesting), tuning.Options{Autotune: tuning.Off})
		require.NoError(t, err)
		assert.Equal(t, "nesting", report.Chosen)
	}
}

func TestCancellationDoesNotWaitForARunningCandidate(t *testing.T) {
	r, finish := newRig(t), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	endless := r.candidate("endless", 0, func(c *driver.Call) error {
		return c.Stream.Callback(func() {
			cancel()
			<-finish
		})
	})
	_, err := plan.New(ctx, r.dev, problem(endless, r.fast()), tuning.Options{})
	close(finish)
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, r.dev.Synchronize(t.Context()))
	assert.Equal(t, "fast", r.report(tuning.Options{}, r.fast()).Chosen)
}

func TestBuildThatRunsOutOfMemoryGetsThePoolsCache(t *testing.T) {
	r := newRig(t)
	hungry := r.fast()
	build := hungry.Build
	hungry.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		if r.dev.MemoryStats().Reserved > 0 {
			return driver.Operation{}, driver.ErrOutOfMemory
		}
		return build(ctx, load)
	}
	require.NoError(t, must(r.dev.Alloc(1)).Free())
	assert.Equal(t, "fast", r.report(tuning.Options{}, hungry).Chosen)
}
