package executor_test

import (
	"bytes"
	"errors"
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

// stub is a platform of two devices, or of a failure.
type stub struct {
	driver.Device
	accelerator      bool
	listErr, openErr error
}

func (s stub) Devices() ([]driver.Description, error) {
	return []driver.Description{{Accelerator: s.accelerator}, {Accelerator: s.accelerator}}, s.listErr
}

func (s stub) Open(int) (driver.Device, error) { return s.Device, s.openErr }

func install(t *testing.T, platforms map[string]stub) {
	host, _ := openHost(t)
	executor.IsolateRegistry(t)
	t.Setenv("STREAMEXEC_PLATFORM", "")
	for name, p := range platforms {
		p.Device = host.Driver()
		require.NoError(t, executor.Register(name, p))
	}
}

func TestOpenTakesTheBestThatWorks(t *testing.T) {
	broken := errors.New("driver too old")
	for name, c := range map[string]struct {
		gpu    stub
		want   string
		warned bool
	}{
		"working":    {stub{accelerator: true}, "gpu:0", false},
		"absent":     {stub{listErr: executor.ErrNoDevice}, "cpu:0", false},
		"unlisted":   {stub{listErr: broken}, "cpu:0", true},
		"unopenable": {stub{accelerator: true, openErr: broken}, "cpu:0", true},
	} {
		t.Run(name, func(t *testing.T) {
			var logged bytes.Buffer
			defer log.SetOutput(log.Writer())
			log.SetOutput(&logged)
			install(t, map[string]stub{"cpu": {}, "gpu": c.gpu})
			dev, _ := devicetest.Open(t, "")
			assert.Equal(t, c.want, dev.String())
			assert.Equal(t, c.warned, strings.Contains(logged.String(), broken.Error()))
		})
	}
}

func TestOpenByName(t *testing.T) {
	install(t, map[string]stub{"cpu": {}, "gone": {listErr: executor.ErrNoDevice}})
	assert.Equal(t, []string{"cpu", "gone"}, executor.Platforms())
	dev, _ := devicetest.Open(t, " CPU:1 ")
	assert.Equal(t, "cpu:1", dev.String())
	assertAll(t, executor.ErrNoDevice, errOf(executor.Open("cpu:2")), errOf(executor.Open("gone")),
		errOf(executor.Devices("tpu")), errOf(executor.Diagnose("tpu")))
	assertAll(t, executor.ErrInvalid, errOf(executor.Open("cpu:")), errOf(executor.Open("cpu:-1")))
	assert.ErrorContains(t, errOf(executor.Open("tpu")), "this program has cpu, gone")

	t.Setenv("STREAMEXEC_PLATFORM", "gone")
	assert.ErrorContains(t, errOf(executor.Open("")), "STREAMEXEC_PLATFORM")
	dev, _ = devicetest.Open(t, "cpu")
	assert.Equal(t, "cpu:0", dev.String())
}

func TestOpenWithNoPlatformNamesTheImport(t *testing.T) {
	install(t, nil)
	assert.ErrorContains(t, errOf(executor.Open("")), "platform/all")
}

func TestRegisterRejects(t *testing.T) {
	install(t, map[string]stub{"cpu": {}})
	assertAll(t, executor.ErrInvalid, executor.Register("cpu", stub{}), executor.Register("", stub{}),
		executor.Register("a:b", stub{}), executor.Register("ok", nil))
}
