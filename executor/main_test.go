package executor_test

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // Importing rapid defines the flag.
	m.Run()
}

var oneThread = executor.LaunchDims{Grid: executor.Dim3{X: 1}, Block: executor.Dim3{X: 1}}

func must[T any](value T, err error) T { return devicetest.Must(value, err) }

func errOf[T any](_ T, err error) error { return err }

func openHost(t testing.TB) (*executor.Device, *executor.Stream) { return devicetest.Open(t, "host") }

func contents(t *testing.T, s *executor.Stream, b *executor.Buffer) []byte {
	t.Helper()
	data := make([]byte, b.Size())
	require.NoError(t, s.Read(t.Context(), data, b))
	return data
}

// soon ends early enough for a test to wait for it.
func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func assertAll(t *testing.T, want error, got ...error) {
	t.Helper()
	for i, err := range got {
		assert.ErrorIs(t, err, want, "call %d", i)
	}
}
