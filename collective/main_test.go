package collective_test

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	_ "github.com/streamexec/streamexec/platform/all"
)

func TestMain(m *testing.M) {
	// The vendor's library stays on loopback and opens no fixed port, and the caller's launcher has no say.
	settings := map[string]string{"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0", "NCCL_NET_PLUGIN": "none"}
	for name, value := range settings {
		devicetest.Must(0, os.Setenv(name, value))
	}
	for _, name := range []string{
		"NCCL_COMM_ID", "NCCL_NET", "TF_CONFIG", "RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT",
		"SLURM_PROCID", "SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_JOB_ID", "SLURM_STEP_ID",
		"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST",
		"STREAMEXEC_COLLECTIVE_ADDRESS", "STREAMEXEC_COLLECTIVE_PROTOCOL", "STREAMEXEC_COLLECTIVE_TOKEN",
	} {
		devicetest.Must(0, os.Unsetenv(name))
	}
	m.Run()
}

type task struct {
	*collective.Communicator
	dev    *executor.Device
	stream *executor.Stream
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// joinAll makes a task on each of the named devices.
func joinAll(t *testing.T, devices ...string) []task {
	t.Helper()
	listener, tasks := listen(t), make([]task, len(devices))
	for rank, name := range devices {
		tasks[rank].dev, tasks[rank].stream = devicetest.Open(t, name)
	}
	together(t, tasks, func(rank int, k task) (err error) {
		config := collective.Config{Rank: rank, Size: len(tasks), Address: listener.Addr().String()}
		if rank == 0 {
			config.Listener = listener
		}
		tasks[rank].Communicator, err = collective.Join(within(t, time.Minute), k.dev, config)
		return err
	})
	return tasks
}

func together(t *testing.T, tasks []task, work func(rank int, k task) error) {
	t.Helper()
	failures := make([]error, len(tasks))
	var running sync.WaitGroup
	for rank, k := range tasks {
		running.Go(func() { failures[rank] = work(rank, k) })
	}
	running.Wait()
	require.NoError(t, errors.Join(failures...))
}

func upload[T executor.Element](k task, data ...T) *executor.Tensor {
	return devicetest.Must(executor.Upload(k.stream, data, len(data)))
}

func holds[T executor.Element](t *testing.T, k task, tensor *executor.Tensor, want ...T) {
	t.Helper()
	got, err := executor.Download[T](within(t, time.Minute), k.stream, tensor)
	if assert.NoError(t, err) {
		assert.Equal(t, want, got)
	}
}

// finish runs a group and returns its outcome, which the stream alone must report.
func (k task) finish(ctx context.Context, ops ...collective.Op) error {
	err := k.Run(ctx, k.stream, ops...)
	patient, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return errors.Join(err, k.stream.Synchronize(patient))
}
