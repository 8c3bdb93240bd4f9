package miopen

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/tune/ops"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
)

const name = "miopen"

// Library is MIOpen on one device. It loads nothing until it has a problem that it may solve.
type Library struct {
	owner     driver.Device
	device    hip.Device
	processor string
	absent    bool
	Handle    gpuhost.Shared[*session]
}

// session is a handle and the stream that it is set to. Setting one makes MIOpen read the device's properties again.
type session struct {
	handle handle
	stream uintptr
}

// New returns the library for a device. Its owner closes Handle.
func New(owner driver.Device, device hip.Device, processor string, gate *captures.Gate) *Library {
	return &Library{owner: owner, device: device, processor: processor, Handle: gpuhost.Shared[*session]{
		Gate: gate, Create: newSession, Destroy: func(s *session) error { return destroy(s.handle) },
	}}
}

// newSession ends the process if any stream is capturing: from ROCm 6.3 MIOpen makes a handle on hipBLASLt, which exits
// when its blocking hipMemset fails. It makes one on rocBLAS too.
func newSession() (*session, error) {
	s := new(session)
	return s, rocblas.WithTensileOnly(func() error { return create(&s.handle) })
}

// open looks for the library first, so that a missing one waits for no capture.
func (l *Library) open(ctx context.Context) error {
	if _, err := API.Library.Load(); err != nil {
		return err
	}
	return l.device.Do(func() error { return l.Handle.Open(ctx) })
}

// Absent returns a library that never calls MIOpen. Its candidates compile the kernels of ours that they need,
// and must not be run.
func Absent(owner driver.Device) *Library { return &Library{owner: owner, absent: true} }

// use lends the handle, set to a stream. Planning sets one too, as the handle's last stream may be gone.
func (l *Library) use(stream uintptr, fn func(handle) error) error {
	return l.device.Do(func() error {
		return l.Handle.Use(func(s *session) error {
			if s.stream != stream {
				if err := setStream(s.handle, hip.Stream(stream)); err != nil {
					return err
				}
				s.stream = stream
			}
			return fn(s.handle)
		})
	})
}

// candidate returns the one that describe puts together.
func (l *Library) candidate(name string, describe func(*builder)) driver.Candidate {
	return driver.Candidate{Name: name, Build: func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		b := l.newBuilder(ctx)
		b.compile = func(p *expr.Program) (driver.Operation, error) { return ops.BuildStep(ctx, l.owner, load, name, p) }
		describe(b)
		if b.err != nil {
			return driver.Operation{}, errors.Join(b.err, b.close())
		}
		return driver.Operation{Workspace: b.workspace, Run: b.run, Close: b.close}, nil
	}}
}

// offer returns MIOpen's only candidate for a problem, unless there is a reason to decline it.
func (l *Library) offer(reason error, describe func(*builder)) []driver.Candidate {
	if reason != nil {
		return gpuhost.Declined(name, reason)
	}
	return []driver.Candidate{l.candidate(name, describe)}
}

// declineIf returns the reason as an error if the condition holds.
func declineIf(condition bool, reason string) error {
	if condition {
		return errs.Unsupported("%s", reason)
	}
	return nil
}
