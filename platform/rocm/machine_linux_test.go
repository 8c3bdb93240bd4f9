package rocm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// fakeMachine has the files, and refuses to open those with the denied names.
func fakeMachine(t *testing.T, files []string, denied ...string) machine {
	contents := map[string]string{"vendor": amdVendor, "class": "0x030000", "version": "6.10.5"}
	m := machine{root: t.TempDir(), access: func(path string) error {
		if slices.Contains(denied, filepath.Base(path)) {
			return fs.ErrPermission
		}
		return access(path)
	}}
	for _, file := range files {
		path := m.path(file)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, errors.Join(os.WriteFile(path, []byte(contents[filepath.Base(file)]+"\n"), 0o600), os.Chmod(path, 0o660)))
	}
	return m
}

// parts are in the order that an installation gains them.
var parts = []string{
	"sys/bus/pci/devices/0/vendor", "sys/bus/pci/devices/0/class", "sys/module/amdgpu/version",
	"dev/kfd", "dev/dri/renderD128", "dev/dri/renderD129",
}

func TestExplain(t *testing.T) {
	noDevice := &driver.VendorError{Function: "hipInit", Kind: driver.ErrNoDevice}
	join := `: join the group \w+ \(sudo usermod -aG \w+ \$USER\)`
	for want, m := range map[string]machine{
		"^no AMD GPU":                fakeMachine(t, parts[:1]),
		"driver is not loaded":       fakeMachine(t, parts[:2]),
		"--device /dev/kfd":          fakeMachine(t, parts[:3]),
		"no render node":             fakeMachine(t, parts[:4]),
		"kfd: permission.*" + join:   fakeMachine(t, parts, "kfd"),
		"renderD128: perm.*" + join:  fakeMachine(t, parts, "renderD128", "renderD129"),
		"this ROCm may not support ": fakeMachine(t, parts, "renderD128"),
	} {
		err := m.explain(noDevice)
		assert.Regexp(t, want, err)
		assert.Equal(t, want == "^no AMD GPU", errors.Is(err, driver.ErrNoDevice), "only a machine with no GPU is passed over in silence: %v", err)
		assert.ErrorAs(t, m.explain(&driver.LibraryError{}), new(*driver.LibraryError))
	}

	t.Setenv("ROCR_VISIBLE_DEVICES", "")
	err := fakeMachine(t, parts).explain(noDevice)
	assert.ErrorIs(t, err, driver.ErrNoDevice)
	assert.ErrorContains(t, err, `ROCR_VISIBLE_DEVICES=""`)
}

func TestOtherSystemsAreNotBlamedOnTheDriver(t *testing.T) {
	foreign := &driver.LibraryError{Err: dl.ErrSystem}
	assert.Same(t, foreign, machine{root: t.TempDir()}.explain(foreign))
}

func TestExamine(t *testing.T) {
	m := fakeMachine(t, parts, "renderD128")
	assert.Equal(t, []driver.Finding{
		{Name: "driver", OK: true, Detail: "amdgpu 6.10.5 at " + m.path("dev/kfd")},
		{Name: "render nodes", OK: true, Detail: m.path("dev/dri/renderD129")},
	}, m.examine(true))
	assert.False(t, fakeMachine(t, parts, "kfd").examine(false)[0].OK)
	assert.False(t, fakeMachine(t, parts[:4]).examine(false)[1].OK)
}
