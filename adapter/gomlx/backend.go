// Package gomlx is a back end for GoMLX (github.com/gomlx/compute) that compiles each computation to one program.
//
// Importing it registers the back end "streamexec". The program imports the platforms that it wants too:
//
//	import (
//		_ "github.com/streamexec/streamexec/adapter/gomlx"
//		_ "github.com/streamexec/streamexec/platform/all"
//	)
//
// The back end's configuration is a name for [executor.Open], as in GOMLX_BACKEND=streamexec:cuda:1.
// Shapes are static, and there are no closures, so no While, If or Sort. Capabilities lists the rest.
package gomlx

import (
	"context"
	"fmt"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/program"
)

// Name is the back end's name in GOMLX_BACKEND and compute.NewWithConfig.
const Name = "streamexec"

func init() { compute.Register(Name, open) }

// backend runs everything on one stream, so a buffer is always ready for the next computation that is given it.
type backend struct {
	dev     *executor.Device
	stream  *executor.Stream
	options program.Options
	ownsDev bool

	// mu is held for reading during each use of the device, so that Finalize waits for them.
	mu        sync.RWMutex
	finalized bool
	// held maps each live tensor and program to what releases it.
	held sync.Map
}

// New returns a back end on a device that is already open, which compiles with opts.
// Finalizing the back end releases all that it made, and leaves the device open.
func New(dev *executor.Device, opts program.Options) (compute.Backend, error) {
	if dev == nil {
		return nil, errs.Invalid("gomlx: the device is nil")
	}
	stream, err := dev.NewStream()
	if err != nil {
		return nil, errs.In("gomlx", err)
	}
	return &backend{dev: dev, stream: stream, options: opts}, nil
}

func open(device string) (compute.Backend, error) {
	dev, err := executor.Open(device)
	if err != nil {
		return nil, errs.In("gomlx", err)
	}
	b, err := New(dev, program.Options{})
	if err != nil {
		_ = dev.Close() // The first error is the one that explains.
		return nil, err
	}
	b.(*backend).ownsDev = true
	return b, nil
}

func (b *backend) Name() string        { return Name }
func (b *backend) String() string      { return Name }
func (b *backend) Description() string { return Name + " on " + b.DeviceDescription(0) }
func (b *backend) NumDevices() int     { return 1 }

func (b *backend) DeviceDescription(n compute.DeviceNum) string {
	if err := checkDevice(n); err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%v (%s)", b.dev, b.dev.Description().Name)
}

func checkDevice(n compute.DeviceNum) error {
	if n != 0 {
		return errs.Invalid("there is no device %d: a back end has only device 0", n)
	}
	return nil
}

func (b *backend) HasSharedBuffers() bool { return false }

func (b *backend) NewSharedBuffer(compute.DeviceNum, shapes.Shape) (compute.Buffer, any, error) {
	return nil, nil, errNotShared
}

var errNotShared = unsupported("gomlx: buffers are not shared with the host: use BufferFromFlatData and ToFlatData")

// use runs fn unless the back end is finalized.
func (b *backend) use(what string, fn func() error) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.finalized {
		return errs.In("gomlx: "+what, compute.ErrBackendFinalized)
	}
	return errs.In("gomlx: "+what, fn())
}

// release frees a held tensor or program. A second call does nothing.
func (b *backend) release(resource any) error {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if free, ok := b.held.LoadAndDelete(resource); ok {
		return free.(func() error)()
	}
	return nil
}

// discard is release for GoMLX's Finalize methods and the garbage collector, which have nobody to tell of an error.
func (b *backend) discard(resource any) { _ = b.release(resource) }

func (b *backend) IsFinalized() bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.finalized
}

// Finalize cannot report errors, so it releases as much as it can.
func (b *backend) Finalize() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.finalized {
		return
	}
	b.finalized = true
	_ = b.stream.Synchronize(context.Background())
	for _, free := range b.held.Range {
		_ = free.(func() error)()
	}
	b.held.Clear()
	_ = b.stream.Close()
	if b.ownsDev {
		_ = b.dev.Close()
	}
}
