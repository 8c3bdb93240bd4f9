package offline

import (
	"context"
	"time"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// idle is the rest of a device, and its streams, events and modules. It accepts work and drops it,
// and refuses whatever would need a result.
type idle struct{}

var errNoResults = errs.Unsupported("a device that only compiles has no results")

func (idle) Free(driver.MemoryKind, driver.Ptr, int) error         { return nil }
func (idle) Available() (int, error)                               { return plenty, nil }
func (idle) NewStream(driver.Priority) (driver.Stream, error)      { return idle{}, nil }
func (idle) NewEvent(bool) (driver.Event, error)                   { return idle{}, nil }
func (idle) LoadModule([]byte) (driver.Module, error)              { return idle{}, nil }
func (idle) Function(string) (driver.Function, error)              { return idle{}, nil }
func (idle) Name() string                                          { return "" }
func (idle) Handle() uintptr                                       { return 0 }
func (idle) Copy(_, _ driver.Ptr, _ int) error                     { return nil }
func (idle) Write(driver.Ptr, []byte) error                        { return nil }
func (idle) Read([]byte, driver.Ptr) error                         { return errNoResults }
func (idle) Fill(driver.Ptr, uint32, int, int) error               { return nil }
func (idle) Record(driver.Event) error                             { return nil }
func (idle) Wait(driver.Event) error                               { return nil }
func (idle) Callback(func()) error                                 { return errNoResults }
func (idle) Done() (bool, error)                                   { return true, nil }
func (idle) Synchronize(context.Context) error                     { return nil }
func (idle) Since(driver.Event) (time.Duration, error)             { return 0, errNoResults }
func (idle) Capture(fn func() error) (driver.CommandBuffer, error) { return idle{}, fn() }
func (idle) Replay(driver.CommandBuffer) error                     { return nil }
func (idle) Launches() int                                         { return 0 }
func (idle) Close() error                                          { return nil }

func (idle) Launch(driver.Function, driver.LaunchDims, []uint64) error { return nil }
