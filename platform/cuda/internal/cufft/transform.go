package cufft

import (
	"context"
	"errors"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

const workAlignment = 256

// FFT returns cuFFT's plan for a transform.
func FFT(device cu.Context, gate *captures.Gate, p fftdriver.Transform) []driver.Candidate {
	if p.Length() == 1 {
		return gpuhost.Declined("cufft", errs.Unsupported("a last axis of 1 is left to the portable kernel"))
	}
	return []driver.Candidate{{Name: "cufft", Build: func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		t := &transform{Transform: p, device: device}
		if err := t.buildPasses(ctx, load); err != nil {
			return driver.Operation{}, err
		}
		// As it plans, cuFFT compiles some of its kernels, and for a large prime factor waits for the whole device.
		plan := func() error { return device.Do(t.plan) }
		if err := gate.Between(ctx, func() error { return gpuhost.KeepSignals(plan) }); err != nil {
			return driver.Operation{}, err
		}
		return driver.Operation{Workspace: t.workOffset + int(t.workSize), Run: t.run, Close: t.close}, nil
	}}}
}

// Passes returns a candidate that only compiles the kernels of ours that go with cuFFT's plan.
func Passes(p fftdriver.Transform) []driver.Candidate {
	return []driver.Candidate{{Name: "cufft", Build: func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		return driver.Operation{Run: func(*driver.Call) error { return nil }}, (&transform{Transform: p}).buildPasses(ctx, load)
	}}}
}

// transform is a plan that owns no work area: each call brings its stream's, so calls on several streams may overlap.
type transform struct {
	fftdriver.Transform
	device cu.Context
	// copyInput and scale are passes of our own, or nil.
	copyInput, scale func(*driver.Call) error
	// The work area follows the copy of the input.
	workOffset int
	workSize   uint64

	mu     sync.Mutex // held from giving the handle a stream and a work area until its kernels are enqueued
	handle handle
}

func (t *transform) buildPasses(ctx context.Context, load driver.Loader) (err error) {
	var pass driver.Operation
	switch {
	case t.Real && t.Inverse:
		// cuFFT overwrites this input, and its result is undefined for one that is not a real signal's spectrum.
		pass, err = gpu.FFTSpectrum(t.Transform).Build(ctx, load)
		t.copyInput, t.workOffset = pass.Run, (pass.Workspace+workAlignment-1)&^(workAlignment-1)
	case t.Scale != 1:
		pass, err = gpu.FFTScale(t.Transform).Build(ctx, load)
		t.scale = pass.Run
	}
	return err
}

func (t *transform) kind() kind {
	single, double := kindC2C, kindZ2Z
	if t.Real && t.Inverse {
		single, double = kindC2R, kindZ2D
	} else if t.Real {
		single, double = kindR2C, kindD2Z
	}
	if t.DType == executor.C64 {
		return single
	}
	return double
}

func (t *transform) plan() error {
	var lengths []int64
	for _, n := range t.Lengths {
		lengths = append(lengths, int64(n))
	}
	if err := create(&t.handle); err != nil {
		return err
	}
	err := setAutoAllocation(t.handle, 0)
	if err == nil {
		// With no layouts, the operands are contiguous and the strides and distances are ignored.
		err = makePlan(t.handle, int32(len(lengths)), &lengths[0], nil, 1, 1, nil, 1, 1, t.kind(), int64(t.Batch), &t.workSize)
	}
	if err == nil {
		// Planning leaves a copy in flight on the default stream, for which ours do not wait.
		// A transform that overtakes it faults.
		err = cu.StreamSynchronize(0)
	}
	if err != nil {
		return errors.Join(err, destroy(t.handle))
	}
	return nil
}

func (t *transform) close() error { return t.device.Do(func() error { return destroy(t.handle) }) }

func (t *transform) run(call *driver.Call) error {
	x := call.Operands[0]
	if t.copyInput != nil {
		if err := t.copyInput(call); err != nil {
			return err
		}
		x = call.Workspace
	}
	if err := t.device.Do(func() error { return t.enqueue(call, x, call.Operands[1]) }); err != nil || t.scale == nil {
		return err
	}
	return t.scale(call)
}

func (t *transform) enqueue(call *driver.Call, x, y driver.Ptr) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := setStream(t.handle, cu.Stream(call.Stream.Handle())); err != nil {
		return err
	}
	if t.workSize > 0 {
		if err := setWorkArea(t.handle, call.Workspace+driver.Ptr(t.workOffset)); err != nil {
			return err
		}
	}
	direction := int32(forward)
	if t.Inverse {
		direction = inverse
	}
	switch t.kind() {
	case kindR2C:
		return execR2C(t.handle, x, y)
	case kindD2Z:
		return execD2Z(t.handle, x, y)
	case kindC2R:
		return execC2R(t.handle, x, y)
	case kindZ2D:
		return execZ2D(t.handle, x, y)
	case kindC2C:
		return execC2C(t.handle, x, y, direction)
	}
	return execZ2Z(t.handle, x, y, direction)
}
