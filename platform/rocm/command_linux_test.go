package rocm

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/format/npy"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

func succeeds(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// processorTime runs a command, and returns the time that it and its descendants computed for, which other packages'
// tests cannot stretch as they can the clock's. It waits for every child, so its test must not be parallel.
func processorTime(t *testing.T, cmd *exec.Cmd) time.Duration {
	t.Helper()
	// The rig's emulator outlives the command by a moment, and counts only if this process inherits it.
	require.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { assert.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	succeeds(t, cmd)
	spent := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	for {
		var usage unix.Rusage
		switch _, err := unix.Wait4(-1, nil, 0, &usage); {
		case errors.Is(err, unix.ECHILD):
			return spent
		case !errors.Is(err, unix.EINTR):
			require.NoError(t, err)
			spent += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
	}
}

func TestCommand(t *testing.T) {
	amdtest.Prefix(t)
	command := filepath.Join(t.TempDir(), "streamexec")
	succeeds(t, exec.CommandContext(t.Context(), testenv.Program(t, "go"), "build", "-o", command, "../../cmd/streamexec"))

	// This also builds the stand-ins before anything is timed.
	report := succeeds(t, amdtest.Command(t, amdtest.StandIns, command, "doctor", "--platform", "rocm"))
	assert.Contains(t, report, "use its matrix units, through MFMA")
	assert.Regexp(t, `Vector addition\s+ok +rocm:0\s+ok +rocm:1`, report)
	assert.NotContains(t, report, "missing")

	model, input := testenv.Data(t, "mnist/mnist-12.onnx"), "Input3="+saveImage(t)
	run := func(t *testing.T, libraries amdtest.Libraries, platform, fusion string) []float32 {
		output := filepath.Join(t.TempDir(), "out.npz")
		cmd := amdtest.Command(t, libraries, command, "run", model, "--input", input, "--output", output, "--fusion", fusion)
		cmd.Env = append(cmd.Env, "STREAMEXEC_PLATFORM="+platform)
		spent := processorTime(t, cmd)
		t.Logf("%v of processor time", spent)
		assert.Less(t, spent, 20*time.Second)
		return loadScores(t, output)
	}
	want := run(t, amdtest.Portable, "host", "off")
	for name, libraries := range map[string]amdtest.Libraries{"portable": amdtest.Portable, "stand-ins": amdtest.StandIns} {
		for _, fusion := range []string{"on", "off"} {
			t.Run("mnist/"+name+"/fusion-"+fusion, func(t *testing.T) {
				assert.InDeltaSlice(t, want, run(t, libraries, platformName, fusion), 1e-5*float64(slices.Max(want)-slices.Min(want)))
			})
		}
	}

	t.Run("tuned and shipped", func(t *testing.T) {
		dir := t.TempDir()
		problems, kernels, output := filepath.Join(dir, "p.json"), filepath.Join(dir, "k.kdb.bz2"), filepath.Join(dir, "out.npz")
		for _, args := range [][]string{
			{"tune", model, "--fusion=on", "--platform=rocm", "--output", problems},
			{"kdb", "build", model, "--fusion=on", "--problem-cache", problems, "--output", kernels},
			{"kdb", "verify", kernels, "--problem-cache", problems},
			{"run", model, "--fusion=on", "--platform=rocm", "--input", input, "--output", output, "--problem-cache", problems, "--kernel-db", kernels, "--strict"},
		} {
			succeeds(t, amdtest.Command(t, amdtest.StandIns, command, args...))
		}
		assert.InDeltaSlice(t, want, loadScores(t, output), 1e-5*float64(slices.Max(want)-slices.Min(want)))
	})
}

func saveImage(t *testing.T) string {
	pixels, random := make([]float32, 28*28), rand.New(rand.NewPCG(1, 2))
	for i := range pixels {
		pixels[i] = random.Float32()
	}
	var content bytes.Buffer
	require.NoError(t, npy.Write(&content, npy.Array{Shape: executor.F32.Shape(1, 1, 28, 28), Data: hostmem.Bytes(pixels)}))
	path := filepath.Join(t.TempDir(), "image.npy")
	require.NoError(t, os.WriteFile(path, content.Bytes(), 0o600))
	return path
}

func loadScores(t *testing.T, path string) []float32 {
	content := must(os.ReadFile(path))
	archive := must(zip.NewReader(bytes.NewReader(content), int64(len(content))))
	require.Len(t, archive.File, 1)
	scores := make([]float32, 10)
	must(binary.Decode(must(npy.Read(must(archive.File[0].Open()), -1)).Data, binary.LittleEndian, scores))
	return scores
}
