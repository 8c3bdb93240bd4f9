// Package gomlx is a back end for GoMLX (github.com/gomlx/compute) that compiles each computation to a program.
//
// Importing it registers the back end "streamexec". The program imports the platforms that it wants too:
//
//	import (
//		_ "github.com/streamexec/streamexec/adapter/gomlx"
//		_ "github.com/streamexec/streamexec/platform/all"
//	)
//
// The back end's configuration lists names for [executor.Open], as in GOMLX_BACKEND=streamexec:cuda:0,cuda:1, and may add
// "tf32" to allow that. Capabilities lists what it supports.
package gomlx

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/program"
)

// Name is the back end's name in GOMLX_BACKEND and compute.NewWithConfig.
const Name = "streamexec"

func init() { compute.Register(Name, open) }

type backend struct {
	devices []*device
	options program.Options
	// opened lists the devices that are its own to close.
	opened []*executor.Device

	// mu is held for reading during each use of a device, so that Finalize waits for them.
	mu        sync.RWMutex
	finalized bool
	// held maps each live tensor and computation to what releases it.
	held sync.Map
	// buffers counts those that it has made.
	buffers atomic.Uint64
}

// device runs everything on one stream, so a buffer is always ready for the next computation that is given it.
type device struct {
	number  compute.DeviceNum
	dev     *executor.Device
	stream  *executor.Stream
	fixings fixings
}

// New returns a back end on a device that is already open, which compiles with opts.
// Finalizing the back end releases all that it made, and leaves the device open.
func New(dev *executor.Device, opts program.Options) (compute.Backend, error) {
	return NewOnDevices([]*executor.Device{dev}, opts)
}

// NewOnDevices is [New] for several devices of one platform, which GoMLX numbers in that order.
func NewOnDevices(devices []*executor.Device, opts program.Options) (compute.Backend, error) {
	if len(devices) == 0 || slices.Contains(devices, nil) {
		return nil, errs.Invalid("gomlx: the device is nil")
	}
	b := &backend{options: opts}
	for i, dev := range devices {
		if platform(dev) != platform(devices[0]) {
			b.Finalize()
			return nil, errs.Invalid("gomlx: the devices must be of one platform, but are %v and %v", devices[0], dev)
		}
		stream, err := dev.NewStream()
		if err != nil {
			b.Finalize()
			return nil, errs.In("gomlx", err)
		}
		b.devices = append(b.devices, &device{number: compute.DeviceNum(i), dev: dev, stream: stream, fixings: fixings{dev: dev}})
	}
	return b, nil
}

func platform(dev *executor.Device) string {
	name, _, _ := strings.Cut(dev.String(), ":")
	return name
}

func open(config string) (made compute.Backend, err error) {
	var opened []*executor.Device
	defer func() {
		for _, dev := range opened {
			if err != nil {
				_ = dev.Close() // The first error is the one that explains.
			}
		}
	}()
	names := strings.Split(config, ",")
	opts := program.Options{AllowTF32: slices.Contains(names, "tf32")}
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "tf32" }); len(names) == 0 {
		names = []string{""}
	}
	// GoMLX leaves all fusion to its back end.
	if os.Getenv("TF_ROCM_FUSION_ENABLE") == "" {
		opts.Fusion.Enable = fusion.On
	}
	for _, name := range names {
		dev, err := executor.Open(name)
		if err != nil {
			return nil, errs.In("gomlx", err)
		}
		opened = append(opened, dev)
	}
	if made, err = NewOnDevices(opened, opts); err == nil {
		made.(*backend).opened = opened
	}
	return made, err
}

func (b *backend) Name() string   { return Name }
func (b *backend) String() string { return Name }
func (b *backend) Description() string {
	return Name + " on " + strings.Join(each(b.devices, (*device).String), ", ")
}
func (b *backend) NumDevices() int { return len(b.devices) }

func (d *device) String() string { return fmt.Sprintf("%v (%s)", d.dev, d.dev.Description().Name) }

func (b *backend) DeviceDescription(n compute.DeviceNum) string {
	d, err := b.device(n)
	if err != nil {
		return err.Error()
	}
	return d.String()
}

func (b *backend) device(n compute.DeviceNum) (*device, error) {
	if n < 0 || int(n) >= len(b.devices) {
		return nil, errs.Invalid("there is no device %d: the back end has %d, numbered from 0", n, len(b.devices))
	}
	return b.devices[n], nil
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
	for _, d := range b.devices {
		_ = d.stream.Synchronize(context.Background())
	}
	for _, free := range b.held.Range {
		_ = free.(func() error)()
	}
	b.held.Clear()
	for _, d := range b.devices {
		_ = d.stream.Close()
	}
	for _, dev := range b.opened {
		_ = dev.Close()
	}
}
