package executor_test

import (
	"testing"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

// hooked is a device whose streams pass through wrap.
type hooked struct {
	driver.Device
	wrap func(driver.Stream) driver.Stream
}

func (d hooked) NewStream(p driver.Priority) (driver.Stream, error) {
	s, err := d.Device.NewStream(p)
	return d.wrap(s), err
}

func openHooked(t *testing.T, wrap func(driver.Stream) driver.Stream) *executor.Device {
	fake := devicetest.NewFake(t)
	fake.Device = hooked{fake.Device, wrap}
	return must(executor.Open(fake.Name))
}
