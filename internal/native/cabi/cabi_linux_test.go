package cabi_test

import (
	"bytes"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

var errBusy = errors.New("busy")

func newAPI(t *testing.T) *cabi.API {
	t.Helper()
	dir := t.TempDir()
	cabitest.Build(t, filepath.Join(dir, "libcalls.so.1"), "testdata/calls.c")
	t.Setenv("STREAMEXEC_LIBRARY_PATH", dir)
	return &cabi.API{
		Library: &dl.Library{Name: "calls", Files: []dl.File{{Name: "libcalls.so.1"}}},
		Explain: func(int) (string, error) { return "no room", driver.ErrOutOfMemory },
		Answers: map[int]error{7: errBusy},
	}
}

func TestWordsArePassedWithoutAllocating(t *testing.T) {
	sum := cabi.Func9[int64, int32, uint8, uint16, int64, int64, int64, int32, *int64](newAPI(t), "sum")
	var out int64
	var err error
	assert.Zero(t, testing.AllocsPerRun(100, func() { err = sum(1<<40, -2, 200, 60000, 5, 6, 7, -8, &out) }))
	require.NoError(t, err)
	assert.Equal(t, int64(1<<40+60208), out)
}

func TestBoundCalls(t *testing.T) {
	api := newAPI(t)
	_, bind := cabi.Bindable4[int64, int32, uint8, *int64](api, "difference")
	var call cabi.Bound
	out := new(int64)
	require.True(t, bind(&call, 1<<40, -2, 200, out))
	assert.True(t, call.Succeeds())
	assert.Equal(t, int64(1<<40-198), *out)
	require.True(t, bind(&call, 0, 1, 0, out))
	assert.False(t, call.Succeeds())

	_, bindAbsent := cabi.Bindable4[int64, int32, uint8, *int64](api, "absent")
	assert.False(t, bindAbsent(new(cabi.Bound), 0, 0, 0, out))
	defer cabi.Intercept(func(string) int { return 0 })()
	assert.False(t, bind(&call, 0, 0, 0, out), "a watched call must go the usual way")
}

func TestFloatsStructsAndStrings(t *testing.T) {
	type pair struct {
		X float64
		N int32
	}
	api := newAPI(t)
	var out float64
	require.NoError(t, cabi.Func5[float32, pair, int8, string, *float64](api, "mix")(0.5, pair{3, 10}, -1, "four", &out))
	assert.Equal(t, 14.5, out)

	text, err := cabi.Value[func() (string, error)](api, "greeting")()
	require.NoError(t, err)
	assert.Equal(t, "hello", text)
}

func TestStatusesBecomeErrors(t *testing.T) {
	fail := cabi.Func1[int32](newAPI(t), "fail_v2|fail")
	assert.Same(t, errBusy, fail(7))
	assert.Equal(t, &driver.VendorError{Function: "fail_v2", Code: -2, Message: "no room", Kind: driver.ErrOutOfMemory}, fail(-2))
}

func TestMissingSymbolFailsOnlyItsOwnCalls(t *testing.T) {
	api := newAPI(t)
	var missing *driver.LibraryError
	require.ErrorAs(t, cabi.Func1[int32](api, "absent")(0), &missing)
	assert.Equal(t, "absent", missing.Symbol)
	_, err := cabi.Value[func() (uint64, error)](api, "absent")()
	assert.ErrorAs(t, err, &missing)
	assert.NoError(t, cabi.Func1[int32](api, "fail")(0))
}

func TestInterceptCountsAndInjects(t *testing.T) {
	fail, calls := cabi.Func1[int32](newAPI(t), "fail"), 0
	stop := cabi.Intercept(func(string) int {
		calls++
		return 3 * (calls - 1)
	})
	assert.NoError(t, fail(0))
	assert.Equal(t, 3, cabi.Code(fail(0)))
	stop()
	assert.NoError(t, fail(0))
	assert.Equal(t, 2, calls)
}

func TestCallsAreTraced(t *testing.T) {
	fail := cabi.Func1[int32](newAPI(t), "fail")
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { assert.NoError(t, logs.Configure()) })
	t.Setenv("STREAMEXEC_LOG_LEVEL", "3")
	require.NoError(t, logs.Configure())

	assert.Error(t, fail(5))
	assert.Contains(t, log.String(), "msg=fail arguments=5 result=5 duration=")
}
