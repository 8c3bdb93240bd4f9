package collective_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/collective"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestBadOperationsLeaveTheCommunicatorWorking(t *testing.T) {
	tasks := joinAll(t, "host", "host")
	k, must := tasks[0], devicetest.Must[*executor.Tensor]
	two, four, ints, freed := upload[float32](k, 1, 2), upload[float32](k, 1, 2, 3, 4), upload[int32](k, 1, 2), upload[float32](k, 1)
	shorts, pairs := upload[int16](k, 1), upload[complex64](k, 1)
	require.NoError(t, freed.Free())
	type ops = []collective.Op
	for text, c := range map[string]struct {
		kind error
		ops  ops
	}{
		"zero Op":                   {executor.ErrInvalid, ops{{}}},
		"src is nil":                {executor.ErrInvalid, ops{collective.Send(nil, 1)}},
		"dst is nil":                {executor.ErrInvalid, ops{collective.AllGather(nil, two)}},
		"no rank 2 among 2":         {executor.ErrInvalid, ops{collective.Recv(two, 2)}},
		"no rank -1":                {executor.ErrInvalid, ops{collective.Broadcast(two, -1)}},
		"must be contiguous":        {executor.ErrInvalid, ops{collective.Send(must(must(four.Reshape(2, 2)).Transpose(1, 0)), 1)}},
		"but src is":                {executor.ErrInvalid, ops{collective.AllReduce(two, ints, collective.Sum)}},
		"4 elements, but needs 2":   {executor.ErrInvalid, ops{collective.AllReduce(four, two, collective.Sum)}},
		"2 elements, but needs 8":   {executor.ErrInvalid, ops{collective.ReduceScatter(four, two, collective.Sum)}},
		"not in place":              {executor.ErrInvalid, ops{collective.AllGather(four, must(four.Slice(0, 2, 4)))}},
		"reduction 0":               {executor.ErrInvalid, ops{collective.AllReduce(two, two, 0)}},
		"that of operation 0":       {executor.ErrInvalid, ops{collective.Send(two, 1), collective.Recv(two, 1)}},
		"sends itself [8] bytes":    {executor.ErrInvalid, ops{collective.Send(two, 0), collective.Recv(four, 0)}},
		"belongs to another Device": {executor.ErrInvalid, ops{collective.Send(upload[int8](tasks[1], 1), 1)}},
		"was freed":                 {executor.ErrClosed, ops{collective.Send(freed, 1)}},
		"has no Mean":               {errors.ErrUnsupported, ops{collective.AllReduce(ints, ints, collective.Mean)}},
		"cannot be reduced":         {errors.ErrUnsupported, ops{collective.AllReduce(shorts, shorts, collective.Sum)}},
		"only Sum and Mean":         {errors.ErrUnsupported, ops{collective.AllReduce(pairs, pairs, collective.Max)}},
	} {
		err := k.Run(t.Context(), k.stream, c.ops...)
		assert.ErrorIs(t, err, c.kind, text)
		assert.ErrorContains(t, err, text)
	}
	together(t, tasks, func(rank int, k task) error {
		z, empty := upload(k, complex(float32(rank), 3)), upload[float32](k)
		err := k.Run(t.Context(), k.stream, collective.AllReduce(z, z, collective.Mean), collective.Send(empty, 1-rank))
		holds[complex64](t, k, z, 0.5+3i)
		return err
	})
}
