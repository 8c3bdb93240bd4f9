package gpuhost

import (
	"context"
	"errors"
	"time"

	"github.com/streamexec/streamexec/executor/driver"
)

// ErrNotReady is a query's answer while work is unfinished.
var ErrNotReady = errors.New("not ready")

// Done reads the result of a query.
func Done(err error) (bool, error) {
	if errors.Is(err, ErrNotReady) {
		return false, nil
	}
	return err == nil, err
}

// Events is a runtime's functions for events, whose handles are H.
type Events[H any] struct {
	Create                      func(event *H, flags uint32) error
	Query, Synchronize, Destroy func(H) error
	Elapsed                     func(milliseconds *float32, start, end H) error
	// DisableTiming is a flag for Create.
	DisableTiming uint32
}

// Event is a driver.Event.
type Event[H any] struct {
	Handle H
	api    *Events[H]
	device Current
}

// New creates an event on a device.
func (api *Events[H]) New(device Current, timing bool) (driver.Event, error) {
	var flags uint32
	if !timing {
		flags = api.DisableTiming
	}
	e := &Event[H]{api: api, device: device}
	if err := device.Do(func() error { return api.Create(&e.Handle, flags) }); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Event[H]) call(fn func(H) error) error {
	return e.device.Do(func() error { return fn(e.Handle) })
}

// Done implements driver.Event.
func (e *Event[H]) Done() (bool, error) { return Done(e.call(e.api.Query)) }

// Synchronize implements driver.Event.
func (e *Event[H]) Synchronize(ctx context.Context) error {
	return Wait(ctx, func() error { return e.call(e.api.Synchronize) }, e.Done)
}

// Since implements driver.Event.
func (e *Event[H]) Since(start driver.Event) (time.Duration, error) {
	var milliseconds float32
	err := e.device.Do(func() error { return e.api.Elapsed(&milliseconds, start.(*Event[H]).Handle, e.Handle) })
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

// Close implements driver.Event.
func (e *Event[H]) Close() error { return e.call(e.api.Destroy) }
