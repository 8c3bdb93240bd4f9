package nvrtc

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSignalAfterCompileReachesGo(t *testing.T) {
	requireCompiler(t)
	const child = "STREAMEXEC_TEST_CHILD"
	if os.Getenv(child) == "" {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS")
		return
	}

	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGTERM)
	var compiles sync.WaitGroup
	for range 4 {
		compiles.Go(func() {
			_, err := Compile("sm_90", scale)
			assert.NoError(t, err)
		})
	}
	compiles.Wait()

	// Aimed at this thread, the signal arrives on a goroutine's stack unless its handler asks for the alternate one.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGTERM))
	select {
	case <-received:
	case <-time.After(10 * time.Second):
		t.Fatal("the handler did not run")
	}
}
