// Package amdtest runs tests on the simulated AMD devices of tools/amdsim, and checks kernels with the real hipRTC.
package amdtest

import (
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// Libraries says what the rig has in place of MIOpen and rocBLAS.
type Libraries string

// The values are those of AMDSIM_PORTABLE.
const (
	Portable Libraries = "1" // nothing, so only the portable kernels run
	StandIns Libraries = "0"
)

// childVariable holds the name of the test that a process was started for.
const childVariable = "AMDTEST_CHILD"

// The race detector ends a process through C's exit, in which HIP 6.3 crashes if the thread has ever called it.
// Tests run on other goroutines, so this keeps the thread that exits away from HIP.
func init() {
	if os.Getenv(childVariable) != "" {
		runtime.LockOSThread()
	}
}

// Run runs body in a child process under the rig. It must be the last thing that the test does.
func Run(t *testing.T, libraries Libraries, body func(*testing.T), variables ...string) {
	t.Helper()
	if isChild(t) {
		body(t)
		return
	}
	passes(t, Command(t, libraries, os.Args[0], childArgs(t)...), variables)
}

// Fresh is like [Run] with no rig, for a test of which libraries a process loads.
func Fresh(t *testing.T, body func(*testing.T), variables func() []string) {
	t.Helper()
	if isChild(t) {
		body(t)
		return
	}
	passes(t, exec.CommandContext(t.Context(), os.Args[0], childArgs(t)...), variables())
}

func isChild(t *testing.T) bool { return os.Getenv(childVariable) == t.Name() }

func childArgs(t *testing.T) []string {
	parts := strings.Split(t.Name(), "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	parts = append(parts, levelsBelow(flag.Lookup("test.run").Value.String(), len(parts))...)
	args := []string{"-test.v", "-test.run=" + strings.Join(parts, "/"), "-test.skip=" + flag.Lookup("test.skip").Value.String()}
	if deadline, ok := t.Deadline(); ok {
		// A child that hangs then ends first, and shows its goroutines' stacks.
		args = append(args, "-test.timeout="+(time.Until(deadline)*19/20).String())
	}
	return args
}

var group = regexp.MustCompile(`\([^()/]*\)`)

// levelsBelow returns the part of a -run pattern that picks among the subtests of a test at some depth. A pattern that
// is a choice of whole paths has no such part, so all the subtests run.
func levelsBelow(pattern string, depth int) []string {
	levels := strings.Split(pattern, "/")
	if len(levels) <= depth || strings.ContainsAny(group.ReplaceAllString(pattern, ""), "|()") {
		return nil
	}
	return levels[depth:]
}

func passes(t *testing.T, cmd *exec.Cmd, variables []string) {
	t.Helper()
	cmd.Env = append(append(cmd.Environ(), childVariable+"="+t.Name()), variables...)
	output, err := cmd.CombinedOutput()
	t.Logf("the child process wrote:\n%s", output)
	require.NoError(t, err)
	if strings.Contains(string(output), "--- SKIP: "+t.Name()+" ") {
		t.SkipNow()
	}
	require.Contains(t, string(output), "--- PASS: "+t.Name()+" ")
}

// Command returns a command that runs under the rig, and keeps its caches to itself.
func Command(t testing.TB, libraries Libraries, program string, args ...string) *exec.Cmd {
	t.Helper()
	Prefix(t)
	cmd := exec.CommandContext(t.Context(), script(), append([]string{program}, args...)...)
	cmd.Env = append(os.Environ(), "AMDSIM_PORTABLE="+string(libraries), "STREAMEXEC_CACHE_DIR="+t.TempDir())
	return cmd
}

// Prefix sets the rig up, and returns the folder where it installed AMD's own libraries and headers.
func Prefix(t testing.TB) string {
	t.Helper()
	output, err := setUp()
	if err != nil {
		testenv.Missing(t, "tools/amdsim cannot run: %v\n%s", err, output)
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return lines[len(lines)-1]
}

var setUp = sync.OnceValues(func() ([]byte, error) {
	// go test reuses a result until a file that the test itself looked at has changed.
	_ = filepath.WalkDir(filepath.Dir(script()), func(path string, _ fs.DirEntry, _ error) error {
		_, err := os.Stat(path)
		return err
	})
	return exec.Command(script(), "--portable", "printenv", "AMDSIM_PREFIX").CombinedOutput()
})

func script() string {
	dir, _ := os.Getwd() // A failure leaves a path that cannot run, which is reported.
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "amdsim")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return filepath.Join(dir, "tools", "amdsim", "run")
}
