package collective_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/testing/amdtest"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestBehavioursOnRCCL(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		var called sync.Map
		defer cabi.Intercept(func(function string) int {
			called.Store(function, true)
			return 0
		})()
		checkBehaviours(t, "rocm:0", "rocm:1")
		for _, function := range []string{
			"ncclGetUniqueId", "ncclCommInitRankConfig", "ncclSend", "ncclRecv", "ncclBroadcast", "ncclAllReduce",
			"ncclAllGather", "ncclReduceScatter", "ncclCommDestroy", "ncclCommAbort",
		} {
			_, ok := called.Load(function)
			assert.True(t, ok, "%s was not called", function)
		}
	})
}

func failing(function string) (stop func()) {
	const systemError = 2
	return cabi.Intercept(func(called string) int {
		if called == function {
			return systemError
		}
		return 0
	})
}

func TestFailuresOfRCCL(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		dev, _ := devicetest.Open(t, "rocm:0")
		alone := func(p collective.Protocol) error {
			_, err := collective.Join(t.Context(), dev, collective.Config{Size: 1, Protocol: p})
			return err
		}
		require.NoError(t, alone(collective.TCP))

		t.Run("a peer fails after the rendezvous", func(t *testing.T) {
			listener, failed := listen(t), make(chan error)
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				_, err := collective.Join(ctx, dev, collective.Config{Size: 2, Listener: listener})
				failed <- err
			}()
			host, _ := devicetest.Open(t, "host")
			_, err := collective.Join(t.Context(), host, collective.Config{Rank: 1, Size: 2, Address: listener.Addr().String()})
			assert.ErrorContains(t, err, "only tasks of one process")
			cancel()
			assert.ErrorIs(t, <-failed, context.Canceled)
		})
		t.Run("a call fails", func(t *testing.T) {
			for _, function := range []string{"ncclGetUniqueId", "ncclCommInitRankConfig", "ncclCommGetAsyncError"} {
				stop := failing(function)
				assert.ErrorContains(t, alone(collective.Auto), function)
				stop()
			}
			k := joinAll(t, "rocm:1")[0]
			x := upload[float32](k, 1)
			defer failing("ncclAllReduce")()
			err := k.finish(t.Context(), collective.AllReduce(x, x, collective.Sum))
			assert.ErrorIs(t, err, collective.ErrAborted)
			assert.ErrorAs(t, err, new(*executor.VendorError))
		})
		t.Run("the protocol reaches the library", func(t *testing.T) {
			root := t.TempDir()
			require.NoError(t, os.CopyFS(root, fstest.MapFS{"class/infiniband/mlx5_0/ports/1/state": {Data: []byte("4: ACTIVE\n")}}))
			useSysfs(t, root)
			assert.ErrorContains(t, alone(collective.Verbs), "NCCL_IB_DISABLE")
			t.Setenv("NCCL_IB_DISABLE", "0")
			const invalidUsage = 5 // The stand-in has no such network.
			assert.Equal(t, invalidUsage, cabi.Code(alone(collective.Verbs)))
			t.Setenv("NCCL_NET", "IB")
			assert.ErrorContains(t, alone(collective.TCP), "NCCL_NET")
			t.Setenv("NCCL_COMM_BLOCKING", "1")
			assert.ErrorContains(t, alone(collective.Auto), "NCCL_COMM_BLOCKING")
		})
	})
}

func TestMissingRCCLFailsBeforeTheRendezvous(t *testing.T) {
	amdtest.Run(t, amdtest.Portable, func(t *testing.T) {
		dev, _ := devicetest.Open(t, "rocm:0")
		_, err := collective.Join(within(t, 10*brief), dev, collective.Config{Size: 2, Listener: listen(t)})
		missing, ok := errors.AsType[*executor.LibraryError](err)
		require.True(t, ok, err)
		assert.Equal(t, "RCCL", missing.Library)
	})
}
