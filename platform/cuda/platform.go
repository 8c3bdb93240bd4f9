package cuda

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/native/nvrtc"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
	"github.com/streamexec/streamexec/platform/cuda/internal/cublas"
	"github.com/streamexec/streamexec/platform/cuda/internal/cufft"
)

const platformName = "cuda"

func init() {
	if err := executor.Register(platformName, platform{}); err != nil {
		logs.Log(logs.Error, "could not register a platform", "reason", err)
	}
}

type platform struct{}

// initialize starts the driver and returns the CUDA version that it supports.
var initialize = sync.OnceValues(func() (string, error) {
	var version int32
	if err := cu.Init(0); err != nil {
		return "", classifyStartError(err, "/dev/nvidiactl")
	}
	if err := cu.DriverGetVersion(&version); err != nil {
		return "", err
	}
	major := version / 1000
	text := fmt.Sprintf("%d.%d", major, version%1000/10)
	switch {
	case major < 12:
		return "", fmt.Errorf("the NVIDIA driver supports only CUDA %s: install driver 525 or later", text)
	case major == 12:
		// These would load, and then make or hold code that this driver cannot run.
		for _, api := range []*cabi.API{nvrtc.API, cublas.API, cublas.LtAPI} {
			api.Library.Exclude(".so.13")
		}
		cufft.API.Library.Exclude(".so.12")
	}
	return text, nil
})

// classifyStartError tells a machine with no NVIDIA GPU, which has no device node, from one with a broken installation.
func classifyStartError(err error, node string) error {
	if _, statErr := os.Stat(node); errors.Is(statErr, os.ErrNotExist) && !errors.Is(err, dl.ErrSystem) {
		return errs.Of(driver.ErrNoDevice, "no NVIDIA GPU: there is no %s, and %w", node, err)
	}
	return err
}

func (platform) Devices() ([]driver.Description, error) {
	if _, err := initialize(); err != nil {
		return nil, err
	}
	var count int32
	if err := cu.DeviceGetCount(&count); err != nil {
		return nil, err
	}
	if count == 0 {
		return nil, errs.Of(driver.ErrNoDevice, "the NVIDIA driver sees no GPU")
	}
	devices := make([]driver.Description, count)
	for i := range devices {
		g, err := identify(i)
		if err != nil {
			return nil, err
		}
		devices[i] = g.desc
	}
	return devices, nil
}

func (platform) Open(ordinal int) (driver.Device, error) {
	g, err := identify(ordinal)
	if err != nil {
		return nil, err
	}
	return openDevice(g)
}

// gpu is what can be learned of a device without making a context on it.
type gpu struct {
	id   cu.Device
	desc driver.Description
	// readsPageable is set where the GPU shares the host's page tables, and so can copy from Go's memory unstaged.
	readsPageable bool
	// major is the first part of the compute capability.
	major int
	// overlaps is set where a kernel may start before the last has ended. That came with Hopper, and a graph can hold
	// such a launch only from CUDA 12.3. Any stream may be captured by its owner, so older drivers get none.
	overlaps bool
}

func identify(ordinal int) (g gpu, err error) {
	version, err := initialize()
	if err != nil {
		return g, err
	}
	if err := cu.DeviceGet(&g.id, int32(ordinal)); err != nil {
		return g, err
	}
	var name [256]byte
	var memory uint64
	var release int32
	err = errors.Join(cu.DeviceGetName(&name[0], int32(len(name)-1), g.id), cu.DeviceTotalMem(&memory, g.id), cu.DriverGetVersion(&release))
	attribute := func(a cu.DeviceAttribute) int {
		var value int32
		if err == nil {
			err = cu.DeviceGetAttribute(&value, a, g.id)
		}
		return int(value)
	}
	g.major = attribute(cu.ComputeCapabilityMajor)
	g.overlaps = g.major >= 9 && release >= 12030
	g.desc = driver.Description{
		Platform:           platformName,
		Ordinal:            ordinal,
		Name:               cabi.GoString(&name[0]),
		Architecture:       fmt.Sprintf("sm_%d%d", g.major, attribute(cu.ComputeCapabilityMinor)),
		Accelerator:        true,
		ComputeUnits:       attribute(cu.MultiprocessorCount),
		WarpSize:           attribute(cu.WarpSize),
		MaxThreadsPerBlock: attribute(cu.MaxThreadsPerBlock),
		SharedMemory:       attribute(cu.MaxSharedMemoryOptIn),
		Cache:              attribute(cu.L2CacheSize),
		Memory:             int(memory),
		Versions:           map[string]string{"driver": version},
	}
	g.readsPageable = attribute(cu.UsesHostPageTables) != 0
	return g, err
}
