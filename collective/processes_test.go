package collective_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

const (
	// taskVariable holds the rank and the device of a process that a test started.
	taskVariable = "COLLECTIVE_TEST_TASK"
	// saying begins the lines that such a process writes for its parent.
	saying = "task says: "
)

// It needs no files, so it can be built with go test -c and run elsewhere.
func TestTwoProcessesOnCUDA(t *testing.T) {
	if playTask(t) {
		return
	}
	if devices, err := executor.Devices("cuda"); len(devices) == 0 {
		t.Skip("there is no CUDA device:", err)
	}
	twoProcesses(t, "cuda:0", "cuda:0")
}

func TestTwoProcessesOnROCm(t *testing.T) {
	if !playTask(t) {
		amdtest.Run(t, amdtest.StandIns, func(t *testing.T) { twoProcesses(t, "rocm:0", "rocm:1") })
	}
}

func twoProcesses(t *testing.T, devices ...string) {
	survivor, victim := startTask(t, 0, devices[0]), startTask(t, 1, devices[1])
	for range 2 {
		victim.tell(survivor.hear()) // a communicator's address
	}
	require.Equal(t, "ready", survivor.hear())
	require.Equal(t, "ready", victim.hear())
	require.NoError(t, victim.cmd.Process.Kill())
	require.Error(t, victim.wait())
	survivor.tell("your peer is dead")
	require.NoError(t, survivor.wait())
}

// playTask reports whether this process is a task, and if so plays its part.
func playTask(t *testing.T) bool {
	number, device, ok := strings.Cut(os.Getenv(taskVariable), " ")
	if !ok {
		return false
	}
	rank, parent := devicetest.Must(strconv.Atoi(number)), bufio.NewScanner(os.Stdin)
	var k task
	k.dev, k.stream = devicetest.Open(t, device)
	join := func(protocol collective.Protocol) {
		config := collective.Config{Rank: rank, Size: 2, Token: "shared", Protocol: protocol}
		if rank == 0 {
			config.Listener = listen(t)
			fmt.Println(saying + config.Listener.Addr().String())
		} else {
			require.True(t, parent.Scan())
			config.Address = parent.Text()
		}
		var err error
		start := time.Now()
		k.Communicator, err = collective.Join(within(t, 30*time.Second), k.dev, config)
		require.NoError(t, err)
		t.Logf("joined by %s in %v", protocol, time.Since(start))
	}

	join(collective.Auto)
	assert.NoError(t, everyOperation(t, k))
	assert.NoError(t, k.Close())

	join(collective.TCP)
	x := upload(k, float32(1+rank))
	sum := collective.AllReduce(x, x, collective.Sum)
	require.NoError(t, k.Run(within(t, 30*time.Second), k.stream, sum))
	holds[float32](t, k, x, 3)
	if t.Failed() && rank == 1 {
		return true // It would be killed before it could say so.
	}
	fmt.Println(saying + "ready")
	require.True(t, parent.Scan())

	const deadline, timeToAbort = 2 * time.Second, 2 * time.Second
	start := time.Now()
	err := k.finish(within(t, deadline), sum)
	t.Logf("the stream drained after %v, with: %v", time.Since(start), err)
	assert.ErrorIs(t, err, collective.ErrAborted)
	assert.Less(t, time.Since(start), deadline+timeToAbort)
	assert.NoError(t, k.Close())
	holds[float32](t, k, upload[float32](k, 7), 7)
	return true
}

type process struct {
	t      *testing.T
	name   string
	cmd    *exec.Cmd
	input  io.Writer
	said   chan string
	output []string // complete once said is closed
}

func startTask(t *testing.T, rank int, device string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	cmd := exec.CommandContext(ctx, devicetest.Must(os.Executable()), "-test.v", "-test.timeout=80s", "-test.run=^"+t.Name()+"$")
	// NCCL refuses two ranks on one GPU, unless it takes them for two machines.
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d %s", taskVariable, rank, device), fmt.Sprint("NCCL_HOSTID=rank", rank))
	if os.Getenv("NCCL_DEBUG") == "" {
		cmd.Env = append(cmd.Env, "NCCL_DEBUG=WARN")
	}
	p := &process{t: t, name: fmt.Sprint("rank ", rank), cmd: cmd, input: devicetest.Must(cmd.StdinPipe()), said: make(chan string, 8)}
	lines := bufio.NewScanner(devicetest.Must(cmd.StdoutPipe()))
	cmd.Stderr = cmd.Stdout
	t.Cleanup(cancel)
	require.NoError(t, cmd.Start())
	go func() {
		defer close(p.said)
		for lines.Scan() {
			p.output = append(p.output, lines.Text())
			if _, text, ok := strings.Cut(lines.Text(), saying); ok {
				p.said <- text
			}
		}
	}()
	t.Cleanup(func() {
		_ = p.wait() // The test's context has ended, which kills a process that is still there.
		t.Logf("%s wrote:\n%s", p.name, strings.Join(p.output, "\n"))
	})
	return p
}

func (p *process) hear() string {
	text, ok := <-p.said
	require.True(p.t, ok, "%s ended early", p.name)
	return text
}

func (p *process) tell(text string) {
	_, err := fmt.Fprintln(p.input, text)
	require.NoError(p.t, err)
}

func (p *process) wait() error {
	for range p.said {
		continue
	}
	return p.cmd.Wait()
}
