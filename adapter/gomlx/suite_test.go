package gomlx_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/support/backendtest"
	"github.com/gomlx/compute/support/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/adapter/gomlx"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	_ "github.com/streamexec/streamexec/internal/testing/testenv"
	_ "github.com/streamexec/streamexec/platform/all"
	"github.com/streamexec/streamexec/program"
)

// open returns a back end on the default device, and checks afterwards that finalizing it freed everything.
func open(t *testing.T) (compute.Backend, *executor.Device) { return openMany(t, 1) }

// openMany opens that device several times.
func openMany(t *testing.T, count int) (compute.Backend, *executor.Device) {
	var devices []*executor.Device
	for range count {
		devices = append(devices, testutil.Must1(executor.Open("")))
	}
	b, err := gomlx.NewOnDevices(devices, program.Options{Fusion: fusion.Options{Enable: fusion.On}})
	require.NoError(t, err)
	t.Cleanup(func() {
		b.Finalize()
		for _, dev := range devices {
			assert.Zero(t, dev.MemoryStats().InUse)
			assert.NoError(t, dev.Close())
		}
	})
	return b, devices[0]
}

func TestSuite(t *testing.T) {
	b, _ := open(t)
	t.Log(b.Description())
	backendtest.RunAll(t, b, nil)
}

func TestFinalize(t *testing.T) {
	backendtest.TestFinalize(t, func() (compute.Backend, error) { return compute.NewWithConfig(gomlx.Name) })
}

// The suite also skips whatever a back end declines, so a lost feature would not fail it.
// Only a test's output tells its subtests' fates.
func TestSkipsAreDeclared(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^TestSuite$")
	cmd.Env = append(os.Environ(), "STREAMEXEC_PLATFORM=host")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "TestSuite fails on the host")

	skipped := regexp.MustCompile(`--- SKIP: (\S+)`).FindAllStringSubmatch(string(out), -1)
	for _, match := range skipped {
		assert.Contains(t, []string{"TestSuite/Exec/BufferReuse", "TestSuite/Profiling"}, match[1])
	}
	assert.GreaterOrEqual(t, strings.Count(string(out), "--- PASS"), 900)
}
