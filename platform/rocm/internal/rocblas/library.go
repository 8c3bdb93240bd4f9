package rocblas

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

const name = "rocblas"

// leastWorkspace keeps a handle that has none from allocating its own, which it could do while a stream captures.
const leastWorkspace = 256

// Library is rocBLAS on one device. It loads nothing until a candidate is built.
type Library struct {
	device hip.Device
	Handle gpuhost.Shared[*session]
	// kernels fails unless the library loads and was built for the device.
	kernels func() (string, error)
}

// session is a handle with room for the scalars of its one call.
type session struct {
	handle handle
	f32    [4]float32
	f64    [4]float64
	// The modes that the last call left the handle in.
	querying, resultsOnDevice bool
}

// New returns the library for a device. Its owner closes Handle.
func New(device hip.Device, processor string, gate *captures.Gate) *Library {
	return &Library{
		device:  device,
		Handle:  gpuhost.Shared[*session]{Gate: gate, Create: newSession, Destroy: func(s *session) error { return destroy(s.handle) }},
		kernels: sync.OnceValues(func() (string, error) { return FindKernels(processor) }),
	}
}

func newSession() (*session, error) {
	s := new(session)
	if err := WithTensileOnly(func() error { return create(&s.handle) }); err != nil {
		return nil, err
	}
	// The first workspace that is set frees the handle's own, which must not be left to a stream that captures.
	if err := cmp.Or(setAtomicsMode(s.handle, noAtomics), setWorkspace(s.handle, 0, 0)); err != nil {
		return nil, errors.Join(err, destroy(s.handle))
	}
	return s, nil
}

func (l *Library) use(fn func(*session) error) error {
	return l.device.Do(func() error {
		return l.Handle.Use(func(s *session) error {
			if err := s.reset(); err != nil {
				return err
			}
			return fn(s)
		})
	})
}

// reset ends those modes. In the first a call would compute nothing, and in the second it would misread its scalars.
func (s *session) reset() error {
	if s.querying {
		if _, err := s.endQuery(); err != nil {
			return err
		}
	}
	if s.resultsOnDevice {
		if err := setPointerMode(s.handle, hostPointers); err != nil {
			return err
		}
		s.resultsOnDevice = false
	}
	return nil
}

func (s *session) endQuery() (size uint64, err error) {
	err = stopSizeQuery(s.handle, &size)
	s.querying = err != nil
	return size, err
}

// routine makes the library's calls for one run of an operation.
type routine func(*session, *driver.Call) error

func (l *Library) candidate(variant string, enqueue routine) driver.Candidate {
	return driver.Candidate{Name: name + "/" + variant, Build: func(ctx context.Context, _ driver.Loader) (driver.Operation, error) {
		if _, err := l.kernels(); err != nil {
			return driver.Operation{}, err
		}
		if err := l.device.Do(func() error { return l.Handle.Open(ctx) }); err != nil {
			return driver.Operation{}, err
		}
		return l.build(enqueue)
	}}
}

func (l *Library) build(enqueue routine) (driver.Operation, error) {
	var size uint64
	err := l.use(func(s *session) (err error) {
		if err := startSizeQuery(s.handle); err != nil {
			return err
		}
		s.querying = true
		// While it is asked for sizes, the library computes nothing and reads no operand.
		query := &driver.Call{Operands: make([]driver.Ptr, 3), Scalars: []float64{1, 0, 0, 0}}
		if err = enqueue(s, query); err == nil {
			size, err = s.endQuery()
		}
		return err
	})
	workspace := max(size, leastWorkspace)
	return driver.Operation{Workspace: int(workspace), Run: func(call *driver.Call) error {
		return l.use(func(s *session) error {
			if err := cmp.Or(setStream(s.handle, hip.Stream(call.Stream.Handle())), setWorkspace(s.handle, call.Workspace, workspace)); err != nil {
				return err
			}
			return enqueue(s, call)
		})
	}}, err
}

// scalars puts alpha and beta where the library can read them, in the type of the sum. A real type reads only the
// first part of each.
func (s *session) scalars(compute dataType, parts []float64) (alpha, beta unsafe.Pointer) {
	for i, part := range parts {
		s.f32[i], s.f64[i] = float32(part), part
	}
	if compute == dataF64 || compute == dataC128 {
		return unsafe.Pointer(&s.f64[0]), unsafe.Pointer(&s.f64[2])
	}
	return unsafe.Pointer(&s.f32[0]), unsafe.Pointer(&s.f32[2])
}

func fits32(sizes ...int) error {
	if slices.Max(sizes) > math.MaxInt32 {
		return errs.Unsupported("rocBLAS takes dimensions up to %d", math.MaxInt32)
	}
	return nil
}
