package executor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/base/trace"
)

type (
	// Description holds the fixed facts about a device: name, architecture, compute units, memory and versions.
	Description = driver.Description
	// Finding is the state of one part of a platform's installation.
	Finding = driver.Finding
)

const importHint = `import _ "github.com/streamexec/streamexec/platform/all"`

var registry = struct {
	sync.RWMutex
	platforms map[string]driver.Platform
}{platforms: map[string]driver.Platform{}}

// Register makes a platform available under a name of lower-case letters, digits and underscores.
func Register(name string, p driver.Platform) error {
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" {
		return fail("register", errs.Invalid("%q is not a name of lower-case letters, digits and underscores", name))
	}
	if p == nil {
		return fail("register "+name, errNil("platform"))
	}
	registry.Lock()
	defer registry.Unlock()
	if _, taken := registry.platforms[name]; taken {
		return fail("register "+name, errs.Invalid("the name is taken"))
	}
	registry.platforms[name] = p
	return nil
}

// Platforms returns the sorted names of the registered platforms, whether or not this machine has their hardware.
func Platforms() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.platforms))
}

func lookup(name string) (driver.Platform, error) {
	registry.RLock()
	p, ok := registry.platforms[name]
	registry.RUnlock()
	if ok {
		return p, nil
	}
	if names := Platforms(); len(names) > 0 {
		return nil, errs.Of(ErrNoDevice, "unknown platform %q: this program has %s", name, strings.Join(names, ", "))
	}
	return nil, errs.Of(ErrNoDevice, "unknown platform %q: this program has none; %s", name, importHint)
}

// Devices describes a platform's devices, by ordinal.
func Devices(platform string) ([]Description, error) {
	p, err := lookup(platform)
	if err != nil {
		return nil, fail("list devices", err)
	}
	devices, err := p.Devices()
	return devices, fail("list devices of "+platform, err)
}

// Diagnose reports on each part of a platform's installation, and says how to mend what is missing.
func Diagnose(platform string) ([]Finding, error) {
	p, err := lookup(platform)
	if err != nil {
		return nil, fail("diagnose", err)
	}
	if d, ok := p.(driver.Diagnoser); ok {
		return d.Diagnose(), nil
	}
	return nil, nil
}

// Open opens a device named by its platform and an optional ordinal, as in "cuda", "rocm:1" or "host".
// An empty name follows STREAMEXEC_PLATFORM, or else takes the first GPU that works, or else the host.
//
// Each call returns a separate Device with its own memory pool. Open one and share it.
func Open(name string) (*Device, error) {
	if err := errors.Join(logs.Configure(), trace.Configure()); err != nil {
		return nil, fail("open", err)
	}
	action := fmt.Sprintf("open %q", name)
	if name = strings.TrimSpace(name); name == "" {
		if name = env.String("STREAMEXEC_PLATFORM"); name == "" {
			dev, err := openBest()
			return dev, fail("open", err)
		}
		action = fmt.Sprintf("open %q (from STREAMEXEC_PLATFORM)", name)
	}
	dev, err := openNamed(strings.ToLower(name))
	return dev, fail(action, err)
}

func openNamed(name string) (*Device, error) {
	platform, number, numbered := strings.Cut(name, ":")
	ordinal := 0
	if numbered {
		var err error
		if ordinal, err = strconv.Atoi(number); err != nil || ordinal < 0 {
			return nil, errs.Invalid("%q is not a device number: want a name like cuda or cuda:1", number)
		}
	}
	p, err := lookup(platform)
	if err != nil {
		return nil, err
	}
	devices, err := p.Devices()
	if err != nil {
		return nil, err
	}
	if ordinal >= len(devices) {
		return nil, errs.Of(ErrNoDevice, "there is no device %d: %s has %d, numbered from 0", ordinal, platform, len(devices))
	}
	adversarial, err := env.Adversarial()
	if err != nil {
		return nil, err
	}
	drv, err := p.Open(ordinal)
	if err != nil {
		return nil, err
	}
	d := newDevice(platform, ordinal, drv)
	d.adversarial = adversarial
	return d, nil
}

func openBest() (*Device, error) {
	var accelerators, others []string
	var reasons []error
	passOver := func(name string, err error) {
		reasons = append(reasons, errs.In(name, err))
		if !errors.Is(err, ErrNoDevice) {
			logs.Log(logs.Warning, "a device is present but unusable", "platform", name, "reason", err)
		}
	}
	for _, name := range Platforms() {
		switch devices, err := Devices(name); {
		case err != nil || len(devices) == 0:
			passOver(name, cmp.Or(errors.Unwrap(err), ErrNoDevice))
		case devices[0].Accelerator:
			accelerators = append(accelerators, name)
		default:
			others = append(others, name)
		}
	}
	for _, name := range append(accelerators, others...) {
		dev, err := openNamed(name)
		if err == nil {
			return dev, nil
		}
		passOver(name, err)
	}
	if len(reasons) == 0 {
		return nil, errs.Of(ErrNoDevice, "this program has no platform: %s", importHint)
	}
	return nil, errs.Of(ErrNoDevice, "no platform is usable: %w", errors.Join(reasons...))
}
