package rocm

import (
	"fmt"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/platform/rocm/internal/hip"
)

const platformName = "rocm"

func init() {
	if err := executor.Register(platformName, platform{}); err != nil {
		logs.Log(logs.Error, "could not register a platform", "reason", err)
	}
}

type platform struct{}

// runtimeVersion needs no device.
var runtimeVersion = sync.OnceValues(func() (string, error) {
	var version int32
	// Any first call starts the runtime, which holds a compiler for its own kernels.
	if err := gpuhost.KeepSignals(func() error { return hip.RuntimeGetVersion(&version) }); err != nil {
		return "", err
	}
	major := version / 10_000_000
	if major == 6 {
		// It would load, and then make code that this runtime may not run.
		hiprtc.API.Library.Exclude(".so.7")
	}
	matchLibraries(int(major))
	return fmt.Sprintf("%d.%d.%d", major, version/100_000%100, version%100_000), nil
})

// initialize starts the runtime and returns its version.
var initialize = sync.OnceValues(func() (string, error) {
	version, err := runtimeVersion()
	if err == nil {
		err = gpuhost.KeepSignals(func() error { return hip.Init(0) })
	}
	if err != nil {
		return "", thisMachine.explain(err)
	}
	return version, nil
})

func (platform) Devices() ([]driver.Description, error) {
	if _, err := initialize(); err != nil {
		return nil, err
	}
	var count int32
	if err := hip.GetDeviceCount(&count); err != nil {
		return nil, thisMachine.explain(err)
	}
	devices := make([]driver.Description, count)
	for i := range devices {
		var err error
		if devices[i], err = describe(i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func (platform) Open(ordinal int) (driver.Device, error) {
	desc, err := describe(ordinal)
	if err != nil {
		return nil, err
	}
	return openDevice(desc)
}

func describe(ordinal int) (driver.Description, error) {
	version, err := initialize()
	if err != nil {
		return driver.Description{}, err
	}
	var p hip.Properties
	if err := hip.GetDeviceProperties(&p, hip.Device(ordinal)); err != nil {
		return driver.Description{}, err
	}
	return driver.Description{
		Platform:           platformName,
		Ordinal:            ordinal,
		Name:               cabi.GoString(&p.Name[0]),
		Architecture:       cabi.GoString(&p.Architecture[0]),
		Accelerator:        true,
		ComputeUnits:       int(p.Multiprocessors),
		WarpSize:           int(p.WarpSize),
		MaxThreadsPerBlock: int(p.MaxThreadsPerBlock),
		SharedMemory:       int(p.SharedMemory),
		Cache:              int(p.L2Cache),
		Memory:             int(p.Memory),
		Versions:           map[string]string{"hip": version},
	}, nil
}
