// Package host registers the platform "host", which runs on the CPU in pure Go. Import it for that effect:
//
//	import _ "github.com/streamexec/streamexec/platform/host"
//
// It has one device, which uses all of the processors that GOMAXPROCS allows. Its streams are asynchronous and its
// launches have a GPU's limits, so code that is tested on it meets the same errors as on a GPU. Stream priorities
// have no effect.
//
// With STREAMEXEC_ADVERSARIAL=1 its streams run as late and as far out of order as their dependencies allow, so that a
// missing wait gives a wrong result every time.
package host

import (
	"cmp"
	"runtime"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/env"
)

const name = "host"

func init() {
	if err := executor.Register(name, platform{}); err != nil {
		panic(err)
	}
}

// machine holds the facts that the operating system gives.
type machine struct {
	processor     string
	cache, memory int
}

var thisMachine = sync.OnceValue(func() machine {
	const usualCache, usualMemory = 8 << 20, 4 << 30
	m := probeMachine()
	return machine{cmp.Or(m.processor, runtime.GOARCH+" processor"), cmp.Or(m.cache, usualCache), cmp.Or(m.memory, usualMemory)}
})

type platform struct{}

func (platform) Devices() ([]driver.Description, error) {
	return []driver.Description{device{}.Description()}, nil
}

func (platform) Open(int) (driver.Device, error) {
	late, err := env.Adversarial()
	return device{late}, err
}

// device owns nothing, as all that are open share the process's memory and threads.
type device struct{ late bool }

var _ driver.GoDevice = device{}

func (device) Description() driver.Description {
	m := thisMachine()
	return driver.Description{
		Platform:     name,
		Name:         m.processor,
		Architecture: runtime.GOARCH,
		ComputeUnits: runtime.GOMAXPROCS(0),
		WarpSize:     1,
		// Every supported GPU allows this much, so a launch that passes here is portable.
		MaxThreadsPerBlock: 1024,
		SharedMemory:       48 << 10,
		Cache:              m.cache,
		Memory:             m.memory,
		Versions:           map[string]string{"go": runtime.Version()},
	}
}

func (d device) NewStream(driver.Priority) (driver.Stream, error) {
	return &stream{queue{late: d.late}}, nil
}

func (device) NewEvent(bool) (driver.Event, error) { return &event{}, nil }

func (device) Go(s driver.Stream, name string, fn func() error) error {
	s.(*stream).enqueue(task{name, fn})
	return nil
}

func (device) Close() error { return nil }
