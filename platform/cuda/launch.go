package cuda

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

var (
	_ cu.Barrier        = (*stream)(nil)
	_ cu.Current        = (*stream)(nil)
	_ launcher.Extended = (*stream)(nil)
)

// launchState is the memory that a stream's launches pass to the driver, kept so that they allocate none.
type launchState struct {
	// needsContext is set on the default stream, which means nothing without a context, and on one that is
	// capturing, where a refused launch could spoil the capture.
	needsContext atomic.Bool

	mu         sync.Mutex
	call       cabi.Bound
	params     []unsafe.Pointer
	config     cu.LaunchConfig
	attributes [2]cu.LaunchAttribute
	// released is set while the last kernel may be one that lets the next start early.
	released bool
}

func (s *stream) Launch(fn driver.Function, dims driver.LaunchDims, args []uint64) error {
	l, f := &s.launch, fn.(*function)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.params = gpuhost.Params(l.params, args)
	l.configure(s.handle, &dims, nil)
	// This is start's usual outcome, with no frame in between. A launch that fails enqueues nothing.
	if !l.needsContext.Load() && f.allows(dims.SharedMemory) &&
		cu.BindLaunchKernelEx(&l.call, &l.config, f.handle, gpuhost.First(l.params), nil) && l.call.Succeeds() {
		l.released = false
		return nil
	}
	err := s.start(f, dims, l.params)
	l.released = l.released && err != nil
	return err
}

func (s *stream) LaunchEx(fn driver.Function, dims driver.LaunchDims, opts launcher.Options, params []unsafe.Pointer) error {
	if opts.Releases = opts.Releases && s.dev.major >= 9; opts.Releases {
		if err := s.dev.loadBarrier(); err != nil {
			return &driver.LaunchError{Kernel: fn.Name(), Dims: dims, Err: err}
		}
	}
	if opts.Hospitable {
		if err := fn.(*function).beHospitable(); err != nil {
			return &driver.LaunchError{Kernel: fn.Name(), Dims: dims, Err: err}
		}
	}
	s.launch.mu.Lock()
	defer s.launch.mu.Unlock()
	return s.launchWith(fn.(*function), dims, opts, params)
}

// launchWith needs launch.mu.
func (s *stream) launchWith(f *function, dims driver.LaunchDims, opts launcher.Options, params []unsafe.Pointer) error {
	l := &s.launch
	attributes := l.attributes[:0]
	if opts.Cluster != (driver.Dim3{}) {
		a := cu.LaunchAttribute{ID: cu.ClusterDimension}
		a.X, a.Y, a.Z = gpuhost.Extents(opts.Cluster)
		attributes = append(attributes, a)
	}
	if opts.Programmatic && s.dev.overlaps {
		attributes = append(attributes, cu.LaunchAttribute{ID: cu.ProgrammaticStreamSerialization, X: 1})
	}
	l.configure(s.handle, &dims, attributes)
	if err := s.start(f, dims, params); err != nil {
		return &driver.LaunchError{Kernel: f.name, Dims: dims, Err: err}
	}
	l.released = opts.Releases
	return nil
}

func (l *launchState) configure(s cu.Stream, dims *driver.LaunchDims, attributes []cu.LaunchAttribute) {
	c := &l.config
	c.GridX, c.GridY, c.GridZ = gpuhost.Extents(dims.Grid)
	c.BlockX, c.BlockY, c.BlockZ = gpuhost.Extents(dims.Block)
	c.SharedMemory, c.Stream = uint32(dims.SharedMemory), s
	c.Attributes, c.Count = gpuhost.First(attributes), uint32(len(attributes))
}

// start usually makes one foreign call and not two. The function and the stream both name their context, so the launch
// cannot land in another. A driver that wants the context current as well refuses the launch and enqueues nothing,
// and the second try leaves the thread ready for the launches that follow.
func (s *stream) start(f *function, dims driver.LaunchDims, params []unsafe.Pointer) error {
	if err := f.allowSharedMemory(dims.SharedMemory); err != nil {
		return err
	}
	gpuhost.TraceLaunch(f.name, dims)
	launch := func() error { return cu.LaunchKernelEx(&s.launch.config, f.handle, gpuhost.First(params), nil) }
	if !s.launch.needsContext.Load() {
		if err := launch(); !cu.Is(err, cu.InvalidContext, cu.InvalidHandle, cu.ContextIsDestroyed, cu.InvalidValue) {
			return err
		}
	}
	return s.Do(launch)
}
