package gpuhost

import (
	"errors"

	"github.com/streamexec/streamexec/executor/driver"
)

// branch draws a second stream into a capture, which both runtimes do for one that waits for a captured event.
type branch struct {
	trunk, side    driver.Stream
	forked, joined driver.Event
	pools          Pools
	handle         uintptr // side's, which is not to be asked once it has joined
}

// NewBranch implements driver.Brancher for trunk, a stream of a device whose libraries have the pools.
func NewBranch(dev driver.Device, current Current, trunk driver.Stream, pools Pools) (driver.Branch, error) {
	side, err := dev.NewStream(driver.NormalPriority)
	if err != nil {
		return nil, err
	}
	b := &branch{trunk: trunk, side: side, pools: pools, handle: side.Handle()}
	if err := b.prepare(dev, current); err != nil {
		return nil, errors.Join(err, b.Close(), side.Close())
	}
	return b, nil
}

func (b *branch) prepare(dev driver.Device, current Current) error {
	for _, field := range []*driver.Event{&b.forked, &b.joined} {
		e, err := dev.NewEvent(false)
		if err != nil {
			return err
		}
		*field = e
	}
	return current.Do(func() (err error) {
		for _, pool := range b.pools {
			err = errors.Join(err, pool.BeginCapture(b.handle))
		}
		return err
	})
}

func (b *branch) Stream() driver.Stream { return b.side }

func (b *branch) Fork() error { return follow(b.side, b.trunk, b.forked) }

func (b *branch) Join() error { return follow(b.trunk, b.side, b.joined) }

func follow(later, earlier driver.Stream, e driver.Event) error {
	if err := earlier.Record(e); err != nil {
		return err
	}
	return later.Wait(e)
}

func (b *branch) Close() (err error) {
	for _, pool := range b.pools {
		pool.EndCapture(b.handle)
	}
	for _, e := range []driver.Event{b.forked, b.joined} {
		if e != nil {
			err = errors.Join(err, e.Close())
		}
	}
	return err
}
