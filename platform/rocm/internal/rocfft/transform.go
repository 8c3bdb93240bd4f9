package rocfft

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

const (
	name          = "rocfft"
	workAlignment = 256
)

// setUpOnce needs a current device. A second call of rocfft_setup would replace the kernel cache under its users.
var setUpOnce = sync.OnceValue(setup)

// FFT returns rocFFT's plan for a transform.
func FFT(device hip.Device, gate *captures.Gate, p fftdriver.Transform) []driver.Candidate {
	if p.Length() == 1 {
		return gpuhost.Declined(name, errs.Unsupported("a last axis of 1 is left to the portable kernel"))
	}
	return []driver.Candidate{{Name: name, Build: func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		t := &transform{Transform: p, device: device}
		err := device.Do(setUpOnce)
		if err == nil {
			err = t.buildCopy(ctx, load)
		}
		if err == nil {
			// Planning runs hipRTC, and makes blocking copies.
			create := func() error { return device.Do(t.create) }
			err = gate.Between(ctx, func() error { return gpuhost.KeepSignals(create) })
		}
		if err != nil {
			return driver.Operation{}, errors.Join(err, t.close())
		}
		return driver.Operation{Workspace: t.workOffset + int(t.workSize), Run: t.run, Close: t.close}, nil
	}}}
}

// transform never shows X to rocFFT, which may overwrite its input even out of place. A complex signal is copied to Y
// and transformed there, and the input of a real transform is copied to the start of the workspace.
type transform struct {
	fftdriver.Transform
	device    hip.Device
	copyInput func(*driver.Call) error
	// rocFFT's work buffer follows any copy of the input.
	workOffset int
	workSize   uint64
	plan       plan

	mu        sync.Mutex // held from setting the fields below until the kernels are enqueued
	execution execution
	in, out   driver.Ptr
}

// input returns where rocFFT reads.
func (t *transform) input(call *driver.Call) driver.Ptr {
	if t.Real {
		return call.Workspace
	}
	return call.Operands[1]
}

func (t *transform) buildCopy(ctx context.Context, load driver.Loader) error {
	size := t.Rows() * t.Width() * t.DType.Size()
	if t.kind() == realForward {
		size = t.Rows() * t.Length() * t.Part().Size()
	}
	if t.Real {
		t.workOffset = (size + workAlignment - 1) &^ (workAlignment - 1)
	}
	if t.kind() == realInverse {
		// The result is undefined for an input that is not a real signal's spectrum. This pass also scales.
		pass, err := gpu.FFTSpectrum(t.Transform).Build(ctx, load)
		t.copyInput = pass.Run
		return err
	}
	t.copyInput = func(call *driver.Call) error {
		if to, x := t.input(call), call.Operands[0]; to != x {
			return call.Stream.Copy(to, x, size)
		}
		return nil
	}
	return nil
}

func (t *transform) kind() kind {
	switch {
	case t.Real && t.Inverse:
		return realInverse
	case t.Real:
		return realForward
	case t.Inverse:
		return complexInverse
	}
	return complexForward
}

func (t *transform) create() error {
	var d description
	if err := createDescription(&d); err != nil {
		return err
	}
	if err := errors.Join(t.createPlan(d), destroyDescription(d)); err != nil {
		return err
	}
	if err := getWorkSize(t.plan, &t.workSize); err != nil {
		return err
	}
	return createExecution(&t.execution)
}

// createPlan may leave a plan to destroy even if it fails.
func (t *transform) createPlan(d description) error {
	if t.Scale != 1 && t.kind() != realInverse {
		if err := setScale(d, t.Scale); err != nil {
			return err
		}
	}
	var lengths []uint64
	for _, n := range slices.Backward(t.Lengths) {
		lengths = append(lengths, uint64(n))
	}
	where, width := inPlace, single
	if t.Real {
		where = outOfPlace
	}
	if t.DType == executor.C128 {
		width = double
	}
	return createPlan(&t.plan, where, t.kind(), width, uint64(len(lengths)), &lengths[0], uint64(t.Batch), d)
}

func (t *transform) close() error {
	return t.device.Do(func() (err error) {
		if t.execution != 0 {
			err = destroyExecution(t.execution)
		}
		if t.plan != 0 {
			err = errors.Join(err, destroyPlan(t.plan))
		}
		return err
	})
}

func (t *transform) run(call *driver.Call) error {
	if err := t.copyInput(call); err != nil {
		return err
	}
	return t.device.Do(func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if err := setStream(t.execution, call.Stream.Handle()); err != nil {
			return err
		}
		if t.workSize > 0 {
			if err := setWorkBuffer(t.execution, call.Workspace+driver.Ptr(t.workOffset), t.workSize); err != nil {
				return err
			}
		}
		t.in, t.out = t.input(call), call.Operands[1]
		return execute(t.plan, &t.in, &t.out, t.execution)
	})
}
