package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

const brief = 100 * time.Millisecond

// behaviours hold for two tasks on any platform.
var behaviours = map[string]func(t *testing.T, a, b task){
	"every operation": func(t *testing.T, a, b task) {
		together(t, []task{a, b}, func(_ int, k task) error { return everyOperation(t, k) })
	},
	"Max and Min keep one rank's NaN": func(t *testing.T, a, b task) {
		together(t, []task{a, b}, func(rank int, k task) error {
			values := []float64{1, 2, 3, 4, 5, math.Inf(1)}
			values[rank], values[4-rank] = math.NaN(), math.NaN()
			values[2] += float64(rank)
			x, all, part := upload(k, values...), upload(k, values...), upload[float64](k, 0, 0, 0)
			err := k.finish(within(t, time.Minute), collective.AllReduce(all, all, collective.Max), collective.ReduceScatter(part, x, collective.Min))
			printed := func(x *executor.Tensor) string {
				return fmt.Sprint(devicetest.Must(executor.Download[float64](t.Context(), k.stream, x)))
			}
			assert.Equal(t, "[NaN NaN 4 NaN NaN +Inf]", printed(all))
			assert.Equal(t, []string{"[NaN NaN 3]", "[NaN NaN +Inf]"}[rank], printed(part))
			return err
		})
	},
	"a silent peer": func(t *testing.T, a, _ task) {
		x := upload[float32](a, 1)
		err := a.finish(within(t, brief), collective.AllReduce(x, x, collective.Sum))
		require.ErrorIs(t, err, collective.ErrAborted)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, a.Run(t.Context(), a.stream), collective.ErrAborted)
		holds[float32](t, a, upload[float32](a, 7), 7)
	},
	"a peer that leaves, with no deadline": func(t *testing.T, a, b task) {
		require.NoError(t, b.Close())
		assert.ErrorIs(t, a.finish(t.Context(), collective.Recv(upload[int32](a, 0), 1)), collective.ErrAborted)
	},
	"a deadline ends with the work, and cancelling with the call": func(t *testing.T, a, b task) {
		x, y := upload[int32](a, 5), upload[int32](b, 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		require.NoError(t, a.Run(ctx, a.stream, collective.Send(x, 1)))
		cancel()
		require.NoError(t, b.finish(t.Context(), collective.Recv(y, 0)))
		require.NoError(t, a.stream.Synchronize(t.Context()))
		deadline, _ := ctx.Deadline()
		time.Sleep(time.Until(deadline) + brief)
		assert.ErrorIs(t, a.Run(ctx, a.stream), context.Canceled)
		assert.NoError(t, a.Run(t.Context(), a.stream))
	},
	"Abort": func(t *testing.T, a, _ task) {
		require.NoError(t, a.Run(t.Context(), a.stream, collective.Recv(upload[int32](a, 0), 1)))
		assert.ErrorIs(t, a.dev.Close(), executor.ErrBusy)
		a.Abort()
		assert.ErrorIs(t, a.stream.Synchronize(within(t, time.Minute)), collective.ErrAborted)
	},
	"a replay that nobody answers": func(t *testing.T, a, _ task) {
		x := upload[float32](a, 1)
		recording, err := a.dev.Capture(func(s *executor.Stream) error { return a.Run(t.Context(), s, collective.Recv(x, 1)) })
		require.NoError(t, err)
		require.NoError(t, a.stream.Replay(recording))
		assert.ErrorIs(t, a.Synchronize(within(t, brief), a.stream), collective.ErrAborted)
		assert.NoError(t, a.stream.Synchronize(within(t, time.Minute)))
	},
	"memory and the communicator outlive their owner": func(t *testing.T, a, b task) {
		x, y := upload[int32](a, 5), upload[int32](b, 0)
		require.NoError(t, a.Run(t.Context(), a.stream, collective.Send(x, 1)))
		require.NoError(t, errors.Join(x.Free(), a.Close()))
		other := devicetest.Must(a.dev.NewStream())
		devicetest.Must(executor.Upload(other, []int32{-1}, 1))
		require.NoError(t, other.Synchronize(t.Context()))
		require.NoError(t, b.Run(t.Context(), b.stream, collective.Recv(y, 0)))
		holds[int32](t, b, y, 5)
		assert.ErrorIs(t, a.Run(t.Context(), a.stream), executor.ErrClosed)
		assert.ErrorIs(t, a.Close(), executor.ErrClosed)
	},
	"groups keep their order across streams": func(t *testing.T, a, b task) {
		first, second, other := upload[int32](a, 1), upload[int32](a, 2), devicetest.Must(a.dev.NewStream())
		x, y := upload[int32](b, 0), upload[int32](b, 0)
		require.NoError(t, errors.Join(a.stream.Synchronize(t.Context()), b.stream.Synchronize(t.Context())))
		release := devicetest.Block(t, a.stream)
		require.NoError(t, a.Run(t.Context(), a.stream, collective.Send(first, 1)))
		require.NoError(t, a.Run(t.Context(), other, collective.Send(second, 1)))
		time.AfterFunc(brief, release)
		require.NoError(t, b.finish(t.Context(), collective.Recv(x, 0), collective.Recv(y, 0)))
		holds[int32](t, b, x, 1)
		holds[int32](t, b, y, 2)
		require.NoError(t, other.Synchronize(t.Context()))
	},
}

func checkBehaviours(t *testing.T, devices ...string) {
	for name, check := range behaviours {
		t.Run(name, func(t *testing.T) {
			tasks := joinAll(t, devices...)
			check(t, tasks[0], tasks[1])
		})
	}
}

func TestBehavioursOnHost(t *testing.T) { checkBehaviours(t, "host", "host") }

// everyOperation is one side of a conversation between two tasks.
func everyOperation(t *testing.T, k task) error {
	ctx, peer, r := within(t, time.Minute), 1-k.Rank(), float32(k.Rank())
	// This is more than the library buffers, so the exchange would hang if it were not a group.
	large := make([]float32, 3<<20)
	for i := range large {
		large[i] = float32(i) + r
	}
	mine, theirs := upload(k, large...), devicetest.Must(executor.NewTensor(k.stream, executor.F32.Shape(len(large))))
	if err := k.Run(ctx, k.stream, collective.Send(mine, peer), collective.Recv(theirs, peer)); err != nil {
		return err
	}
	got, err := executor.Download[float32](ctx, k.stream, theirs)
	for i := range got {
		if got[i] != float32(i+peer) {
			return errors.New("the exchange gave wrong values")
		}
	}
	if err != nil {
		return err
	}

	x, told, half := upload(k, 1+r, 10+r), upload(k, 5+r), upload(k, executor.NewBFloat16(1+r))
	sum, all, part := upload[float32](k, 0, 0), upload[float32](k, 0, 0, 0, 0), upload[float32](k, 0)
	err = k.Run(ctx, k.stream, collective.AllReduce(sum, x, collective.Sum), collective.AllReduce(half, half, collective.Mean),
		collective.Broadcast(told, 1), collective.AllGather(all, x), collective.ReduceScatter(part, x, collective.Max))
	if err != nil {
		return err
	}
	holds[float32](t, k, sum, 3, 21)
	holds(t, k, half, executor.NewBFloat16(1.5))
	holds[float32](t, k, told, 6)
	holds[float32](t, k, all, 1, 10, 2, 11)
	holds(t, k, part, 2+9*r)

	recording, err := k.dev.Capture(func(s *executor.Stream) error { return k.Run(ctx, s, collective.AllReduce(sum, sum, collective.Sum)) })
	if err != nil {
		return err
	}
	err = errors.Join(k.stream.Replay(recording), k.stream.Replay(recording), k.Synchronize(ctx, k.stream))
	holds[float32](t, k, sum, 12, 84)
	return errors.Join(err, recording.Close())
}

func TestHostReportsRanksThatDisagree(t *testing.T) {
	tasks := joinAll(t, "host", "host")
	a, b := tasks[0], tasks[1]
	x, y := upload[float32](a, 1), upload[float32](b, 1)
	require.NoError(t, a.Run(t.Context(), a.stream, collective.AllReduce(x, x, collective.Sum)))
	err := errors.Join(b.finish(t.Context(), collective.AllReduce(y, y, collective.Max)), a.stream.Synchronize(t.Context()))
	assert.ErrorIs(t, err, executor.ErrInvalid)
	assert.ErrorContains(t, err, "made a call of another kind")
}

func TestHostShowsAnExchangeThatIsNotGrouped(t *testing.T) {
	together(t, joinAll(t, "host", "host"), func(rank int, k task) error {
		x, y, ctx := upload[int32](k, 1), upload[int32](k, 0), within(t, brief)
		err := errors.Join(k.Run(ctx, k.stream, collective.Send(x, 1-rank)), k.finish(ctx, collective.Recv(y, 1-rank)))
		assert.ErrorIs(t, err, collective.ErrAborted)
		return nil
	})
}

func TestJoinNamesTheRanksThatNeverCome(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	_, err := collective.Join(within(t, brief), dev, collective.Config{Size: 3, Listener: listen(t)})
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "1 of 3 tasks came, and not ranks [1 2]")
}

func TestMisuse(t *testing.T) {
	var none *collective.Communicator
	none.Abort()
	k := joinAll(t, "host")[0]
	_, noDevice := collective.Join(t.Context(), nil, collective.Config{Size: 1})
	for _, err := range []error{none.Run(t.Context(), k.stream), none.Synchronize(t.Context(), k.stream), none.Close(), k.Run(t.Context(), nil), noDevice} {
		assert.ErrorIs(t, err, executor.ErrInvalid)
	}
	dev, _ := devicetest.Open(t, devicetest.NewFake(t).Name)
	_, err := collective.Join(t.Context(), dev, collective.Config{Size: 1})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
