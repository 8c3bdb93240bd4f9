// Package hsa is a small interface to the HSA runtime, the layer of ROCm below HIP: agents, their memory pools,
// signals, queues, and the dispatch of kernels from a code object. Most programs want package executor instead.
//
// Any goroutine may call any method. What enqueued work uses is kept until that work has finished, even if it is closed
// sooner. Errors match those of package executor, such as ErrInvalid, ErrClosed and ErrNoDevice. A kernel that faults
// makes the HSA runtime abort the process.
package hsa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocr"
)

// Runtime is a use of the HSA runtime, which a process may have several of.
type Runtime struct {
	self    *resource
	version string
	agents  []*Agent
	gpus    []rocr.Agent
	kernarg *Pool // host memory for kernels' arguments

	mu     sync.Mutex // guards every resource of the runtime
	live   map[*resource]struct{}
	queues []*Queue
}

// Open starts the runtime and finds its agents.
func Open() (*Runtime, error) {
	switch err := rocr.Init(); {
	case cabi.Code(err) == int(rocr.OutOfResources):
		return nil, errs.Of(executor.ErrNoDevice, "hsa: open: /dev/kfd is missing or cannot be opened (%v)", err)
	case err != nil:
		return nil, errs.In("hsa: open", err)
	}
	rt := &Runtime{live: map[*resource]struct{}{}}
	rt.self = &resource{rt: rt, kind: "runtime"}
	if err := rt.discover(); err != nil {
		return nil, errs.In("hsa: open", errors.Join(err, rocr.ShutDown()))
	}
	return rt, nil
}

func (rt *Runtime) discover() error {
	var major, minor uint16
	handles, err := rocr.Agents()
	if err == nil {
		err = errors.Join(
			rocr.SystemGetInfo(rocr.VersionMajor, unsafe.Pointer(&major)), rocr.SystemGetInfo(rocr.VersionMinor, unsafe.Pointer(&minor)))
	}
	if err != nil {
		return err
	}
	rt.version = fmt.Sprintf("%d.%d", major, minor)
	for _, handle := range handles {
		if err := rt.addAgent(handle); err != nil {
			return err
		}
	}
	return nil
}

// Version returns the version of HSA that the runtime implements, such as "1.1".
func (rt *Runtime) Version() string { return rt.version }

// Agents returns the machine's CPUs and GPUs.
func (rt *Runtime) Agents() []*Agent { return slices.Clone(rt.agents) }

// Close releases everything that was made from the runtime. Unfinished work is abandoned.
func (rt *Runtime) Close() error {
	return rt.self.do("close", func() (err error) {
		for len(rt.queues) > 0 { // They go first, since their work uses the rest.
			err = errors.Join(err, rt.queues[0].res.close())
		}
		for r := range rt.live {
			err = errors.Join(err, r.close())
		}
		rt.self.closed = true
		return errors.Join(err, rocr.ShutDown())
	})
}

// resource is something of the runtime's that is released once it is closed and no packet uses it.
type resource struct {
	rt      *Runtime
	kind    string
	release func() error
	closed  bool
	users   int
}

func (rt *Runtime) own(kind string, release func() error) *resource {
	r := &resource{rt: rt, kind: kind, release: release}
	rt.live[r] = struct{}{}
	return r
}

var errNotMade = errs.Invalid("the value was not made by this package")

// do calls fn under the runtime's lock, if the resource is open.
func (r *resource) do(action string, fn func() error) error {
	if r == nil {
		return errs.In("hsa: "+action, errNotMade)
	}
	r.rt.mu.Lock()
	defer r.rt.mu.Unlock()
	err := r.usableIn(r.rt)
	if err == nil {
		err = fn()
	}
	return errs.In("hsa: "+action, err)
}

// poll repeats do until fn is done, without holding the lock in between.
func (r *resource) poll(ctx context.Context, action string, fn func() (done bool, err error)) error {
	ctx, cancel := context.WithCancel(ctx) // Wait polls only for a context that can end.
	defer cancel()
	return gpuhost.Wait(ctx, nil, func() (done bool, err error) {
		err = r.do(action, func() (err error) {
			done, err = fn()
			return err
		})
		return done, err
	})
}

func (r *resource) usableIn(rt *Runtime) error {
	switch {
	case r == nil:
		return errNotMade
	case r.rt != rt:
		return errs.Invalid("the %s belongs to another runtime", r.kind)
	case r.closed:
		return errs.Of(executor.ErrClosed, "the %s is closed", r.kind)
	}
	return nil
}

func (r *resource) close() error {
	r.closed = true
	delete(r.rt.live, r)
	return r.collect()
}

func (r *resource) collect() error {
	if !r.closed || r.users > 0 {
		return nil
	}
	return r.release()
}
