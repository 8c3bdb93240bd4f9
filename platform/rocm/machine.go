package rocm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// machine is what the operating system shows of AMD's GPUs. HIP gives one status whatever is wrong with it.
type machine struct {
	root string
	// access returns an error unless this process may read and write a file.
	access func(path string) error
}

var thisMachine = machine{root: "/", access: access}

const amdVendor = "0x1002"

func (m machine) path(elements ...string) string {
	return filepath.Join(m.root, filepath.Join(elements...))
}

func (m machine) glob(pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(m.root), pattern) // It fails only on a malformed pattern.
	return matches
}

// read returns the value in a file of sysfs, or "" if there is none.
func (m machine) read(elements ...string) string {
	data, _ := os.ReadFile(m.path(elements...))
	return strings.TrimSpace(string(data))
}

// hasGPU looks on the PCI bus, which needs no driver.
func (m machine) hasGPU() bool {
	const display, accelerator = "0x03", "0x12"
	for _, device := range m.glob("sys/bus/pci/devices/*") {
		class := m.read(device, "class")
		if m.read(device, "vendor") == amdVendor && (strings.HasPrefix(class, display) || strings.HasPrefix(class, accelerator)) {
			return true
		}
	}
	return false
}

// checkDriver returns an error unless /dev/kfd can be used. It wraps driver.ErrNoDevice if no GPU is meant to be.
func (m machine) checkDriver() error {
	kfd := m.path("dev/kfd")
	switch _, err := os.Stat(kfd); {
	case !errors.Is(err, fs.ErrNotExist):
		return m.checkNode(kfd)
	case !m.hasGPU():
		return errs.Of(driver.ErrNoDevice, "no AMD GPU: there is no %s", kfd)
	case len(m.glob("sys/module/amdgpu")) == 0:
		return errors.New("an AMD GPU is present, but the amdgpu driver is not loaded: install amdgpu-dkms, or run modprobe amdgpu")
	}
	return fmt.Errorf("the amdgpu driver is loaded, but there is no %s: give a container --device /dev/kfd --device /dev/dri", kfd)
}

// renderNodes returns those of AMD's render nodes that can be used, and an error if there are none.
// A scheduler or a container often grants only some.
func (m machine) renderNodes() (usable []string, err error) {
	for _, node := range m.glob("dev/dri/renderD*") {
		if vendor := m.read("sys/class/drm", filepath.Base(node), "device/vendor"); vendor != amdVendor && vendor != "" {
			continue
		}
		if denied := m.checkNode(m.path(node)); denied == nil {
			usable = append(usable, m.path(node))
		} else if err == nil {
			err = denied
		}
	}
	switch {
	case len(usable) > 0:
		return usable, nil
	case err != nil:
		return nil, err
	}
	return nil, fmt.Errorf("%s has no render node of an AMD GPU: give a container --device /dev/dri", m.path("dev/dri"))
}

func (m machine) checkNode(path string) error {
	err := m.access(path)
	if err == nil {
		return nil
	}
	if group := groupOf(path); group != "" && errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot open %s: %w: join the group %s (sudo usermod -aG %[3]s $USER) and log in again", path, err, group)
	}
	return fmt.Errorf("cannot open %s: %w", path, err)
}

// filters returns the settings of the variables that hide devices.
func filters() (settings []string) {
	for _, name := range []string{"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"} {
		if value, set := os.LookupEnv(name); set {
			settings = append(settings, fmt.Sprintf("%s=%q", name, value))
		}
	}
	return settings
}

// explain gives the reason why the runtime did not start. The result wraps driver.ErrNoDevice only if the machine has
// no GPU or the user hid them all, and not if one is present but unusable.
func (m machine) explain(failure error) error {
	if errors.Is(failure, dl.ErrSystem) {
		return failure
	}
	hidden := ""
	if settings := filters(); len(settings) > 0 && errors.Is(failure, driver.ErrNoDevice) {
		hidden = " with " + strings.Join(settings, " and ")
	}
	problem := m.checkDriver()
	if problem == nil {
		_, problem = m.renderNodes()
	}
	switch {
	case errors.Is(problem, driver.ErrNoDevice), problem != nil && !errors.Is(failure, driver.ErrNoDevice):
		return fmt.Errorf("%w, and %w%s", problem, failure, hidden)
	case problem != nil:
		return problem
	case hidden != "":
		return fmt.Errorf("HIP sees no GPU%s: %w", hidden, failure)
	case errors.Is(failure, driver.ErrNoDevice):
		return errors.New("the driver works, but HIP sees no GPU, so this ROCm may not support it: " + failure.Error())
	}
	return failure
}
