package cublas

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// A workspace replaces the handle's own, which streams would share and a capture would allocate.
const (
	smallWorkspace = 4 << 20
	largeWorkspace = 32 << 20 // what NVIDIA recommends for Hopper
)

// large reports whether the product of a problem's sizes is enough for its speed to depend much on the algorithm.
func large(sizes ...int) bool {
	work := 1.0
	for _, size := range sizes {
		work *= float64(size)
	}
	return work >= 1<<22
}

func workspaceFor(sizes ...int) int {
	if large(sizes...) {
		return largeWorkspace
	}
	return smallWorkspace
}

// session is a cuBLAS handle with room for the scalars of its one call.
type session struct {
	handle      handle
	alpha, beta scalar
	pointers    pointerMode
}

func newSession() (*session, error) {
	s := new(session)
	if err := create(&s.handle); err != nil {
		return nil, err
	}
	if err := setMathMode(s.handle, fullPrecisionReduction); err != nil {
		return nil, errors.Join(err, destroy(s.handle))
	}
	return s, nil
}

// point says where the scalars of the next call are. Were each call to put the mode back instead, a failure to do so
// would leave the next one reading host addresses on the device.
func (s *session) point(mode pointerMode) error {
	if mode == s.pointers {
		return nil
	}
	err := setPointerMode(s.handle, mode)
	if err == nil {
		s.pointers = mode
	}
	return err
}

// classic returns a candidate that calls enqueue with a handle that has the call's stream, workspace and pointer mode.
func (l *Library) classic(workspace int, mode pointerMode, enqueue func(*session, *driver.Call) error) driver.Candidate {
	run := func(call *driver.Call) error {
		return use(l.ctx, &l.Handles, call.Stream.Handle(), func(s *session) error {
			// Setting the stream forgets the workspace, so it comes first.
			if err := setStream(s.handle, cu.Stream(call.Stream.Handle())); err != nil {
				return err
			}
			if err := setWorkspace(s.handle, call.Workspace, uint64(workspace)); err != nil {
				return err
			}
			if err := s.point(mode); err != nil {
				return err
			}
			return enqueue(s, call)
		})
	}
	return driver.Candidate{Name: "cublas", Build: func(context.Context, driver.Loader) (driver.Operation, error) {
		// Making the first handle now finds a missing library, and lets a capture set one aside.
		err := use(l.ctx, &l.Handles, gpuhost.NoStream, func(*session) error { return nil })
		return driver.Operation{Workspace: workspace, Run: run}, err
	}}
}

func (p *product) multiply(s *session, call *driver.Call) error {
	a, b, c := call.Operands[0], call.Operands[1], call.Operands[2]
	alpha, beta := s.alpha.set(p.scale, factor(call, 0)), s.beta.set(p.scale, factor(call, 1))
	if p.batch == 1 {
		return gemmEx(s.handle, p.left.op, p.right.op, int32(p.m), int32(p.n), int32(p.k),
			alpha, b, p.data, int32(p.left.leading), a, p.data, int32(p.right.leading),
			beta, c, p.data, int32(p.out.leading), p.compute, defaultAlgorithm)
	}
	return gemmStridedBatchedEx(s.handle, p.left.op, p.right.op, int32(p.m), int32(p.n), int32(p.k),
		alpha, b, p.data, int32(p.left.leading), int64(p.left.stride), a, p.data, int32(p.right.leading), int64(p.right.stride),
		beta, c, p.data, int32(p.out.leading), int64(p.out.stride), int32(p.batch), p.compute, defaultAlgorithm)
}
