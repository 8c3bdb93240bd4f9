package jit_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/tune/jit"
)

func TestEachSourceCompilesOnce(t *testing.T) {
	fake := devicetest.NewFake(t)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			assert.Equal(t, []byte("a"), devicetest.Must(jit.Compile(t.Context(), fake, driver.Source{Code: "a"})))
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, fake.Compilations.Load())

	devicetest.Must(jit.Compile(t.Context(), fake, driver.Source{Code: "b"}))
	devicetest.Must(jit.Compile(t.Context(), fake, driver.Source{Code: "a", Architecture: "other"}))
	fake.Name += " upgraded"
	devicetest.Must(jit.Compile(t.Context(), fake, driver.Source{Code: "a"}))
	assert.EqualValues(t, 4, fake.Compilations.Load())
}

func TestFailureIsNotRemembered(t *testing.T) {
	fake := devicetest.NewFake(t)
	fake.BeforeCompile = func() error { return assert.AnError }
	_, err := jit.Compile(t.Context(), fake, driver.Source{Code: "a"})
	require.ErrorIs(t, err, assert.AnError)
	fake.BeforeCompile = nil
	_, err = jit.Compile(t.Context(), fake, driver.Source{Code: "a"})
	assert.NoError(t, err)
}

func TestAbandonedCompilationServesTheNextCaller(t *testing.T) {
	fake, finish := devicetest.NewFake(t), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	fake.BeforeCompile = func() error {
		cancel()
		<-finish
		return nil
	}
	_, err := jit.Compile(ctx, fake, driver.Source{Code: "a"})
	require.ErrorIs(t, err, context.Canceled)
	close(finish)
	assert.Equal(t, []byte("a"), devicetest.Must(jit.Compile(t.Context(), fake, driver.Source{Code: "a"})))
	assert.EqualValues(t, 1, fake.Compilations.Load())
}

func TestDeviceWithNoCompiler(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	_, err := jit.Compile(t.Context(), dev.Driver(), driver.Source{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
