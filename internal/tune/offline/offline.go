// Package offline makes devices that stand for GPUs which are not here. They compile for real and run nothing,
// so planning a program on one fills a kernel cache for that GPU.
package offline

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/cache"
)

// Vendor is what a platform lends to the devices that stand for its own.
type Vendor struct {
	// Prefix begins the names of its architectures.
	Prefix string
	// Describe checks an architecture, and describes its commonest card.
	Describe func(arch string) (driver.Description, error)
	Options  func() string
	Version  func() (string, error)
	Compile  func(arch string, src driver.Source) ([]byte, error)
	// Extend, if set, adds the providers of kernels that are the platform's own.
	Extend func(*Device) driver.Device
}

var (
	vendors sync.Map // from a prefix
	opened  atomic.Int64
)

// Register is called by a platform when it is imported.
func Register(v Vendor) { vendors.Store(v.Prefix, v) }

// Open returns a stand-in for a GPU. A zero ComputeUnits is that of the architecture's commonest card.
// chosen gives the candidates that tuning chose for a problem, if any are known.
func Open(gpu cache.Device, chosen func(cache.Key) []string) (*executor.Device, error) {
	d := &Device{chosen: chosen}
	for prefix, v := range vendors.Range {
		if strings.HasPrefix(gpu.Architecture, prefix.(string)) {
			d.vendor = v.(Vendor)
		}
	}
	if d.vendor.Prefix == "" {
		return nil, errs.Invalid("%q is not an architecture such as sm_90 or gfx942", gpu.Architecture)
	}
	var err error
	if d.desc, err = d.vendor.Describe(cache.BaseArchitecture(gpu.Architecture)); err != nil {
		return nil, err
	}
	d.desc.Name, d.desc.Accelerator, d.desc.MaxThreadsPerBlock, d.desc.Memory = gpu.Name, true, 1024, plenty
	if gpu.ComputeUnits > 0 {
		d.desc.ComputeUnits = gpu.ComputeUnits
	}
	name := fmt.Sprint("offline_", opened.Add(1))
	if err := executor.Register(name, platform{d}); err != nil {
		return nil, err
	}
	return executor.Open(name)
}

// platform serves one Open, so that a later search for the best device cannot pick it.
type platform struct{ dev *Device }

func (p platform) Devices() ([]driver.Description, error) {
	if p.dev.taken.Load() {
		return nil, driver.ErrNoDevice
	}
	return []driver.Description{p.dev.desc}, nil
}

func (p platform) Open(int) (driver.Device, error) {
	p.dev.taken.Store(true)
	if extend := p.dev.vendor.Extend; extend != nil {
		return extend(p.dev), nil
	}
	return p.dev, nil
}

const plenty = 1 << 46

// Device is a driver.Device, a driver.Compiler and a plan.Target.
type Device struct {
	idle
	vendor Vendor
	desc   driver.Description
	chosen func(cache.Key) []string
	taken  atomic.Bool
	next   atomic.Uint64
}

// Chosen implements plan.Target.
func (d *Device) Chosen(key cache.Key) []string { return d.chosen(key) }

// Description implements driver.Device.
func (d *Device) Description() driver.Description { return d.desc }

// Alloc returns addresses that overlap no others, with nothing behind them.
func (d *Device) Alloc(_ driver.MemoryKind, size int) (driver.Ptr, error) {
	return driver.Ptr(plenty + d.next.Add(uint64(size)) - uint64(size)), nil
}

// CompilerOptions implements driver.Cacheable.
func (d *Device) CompilerOptions() string { return d.vendor.Options() }

// CompilerVersion implements driver.Compiler.
func (d *Device) CompilerVersion() (string, error) { return d.vendor.Version() }

// Compile implements driver.Compiler.
func (d *Device) Compile(_ context.Context, src driver.Source) ([]byte, error) {
	return d.vendor.Compile(d.desc.Architecture, src)
}

// Placeholders returns a candidate under each library's bare name, which stands for all of its algorithms. Planning
// then compiles the kernels that follow the library's call.
func Placeholders(libraries ...string) (candidates []driver.Candidate) {
	for _, name := range libraries {
		candidates = append(candidates, driver.Candidate{Name: name, Build: func(context.Context, driver.Loader) (driver.Operation, error) {
			return driver.Operation{Run: func(*driver.Call) error { return nil }}, nil
		}})
	}
	return candidates
}
