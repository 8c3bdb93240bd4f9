package trace

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/internal/base/errs"
)

func TestFileIsWholeAfterEveryWrite(t *testing.T) {
	dir := t.TempDir()
	t.Cleanup(func() { require.NoError(t, Configure()) })
	t.Setenv(variable, filepath.Join(dir, "%p.json"))
	read := func() (events []event) {
		require.NoError(t, Configure())
		text, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(os.Getpid(), ".json")))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &events))
		return events
	}
	assert.Len(t, read(), 1)
	first, second := Begin("work", "first"), Begin("work", "second")
	first("key", 1)
	second()
	Begin("work", "third")()
	spans := read()[3:]
	require.Len(t, spans, 3)
	assert.Equal(t, map[string]string{"key": "1"}, spans[0].Args)
	assert.Equal(t, []int{1, 2, 2}, []int{spans[0].Track, spans[1].Track, spans[2].Track})
}

func TestUnwritableFile(t *testing.T) {
	t.Setenv(variable, filepath.Join(t.TempDir(), "missing", "trace.json"))
	err := Configure()
	require.ErrorIs(t, err, errs.ErrInvalid)
	require.ErrorContains(t, err, variable)
	assert.False(t, Enabled())
}

func TestOnlyATimelineIsReplaced(t *testing.T) {
	t.Cleanup(func() { require.NoError(t, Configure()) })
	t.Chdir(t.TempDir())
	for _, path := range []string{"a.json", "b.json", "a.json"} {
		t.Setenv(variable, path)
		require.NoError(t, Configure())
	}
	require.NoError(t, os.WriteFile("mine.json", []byte("[1]"), 0o600))
	t.Setenv(variable, "mine.json")
	require.ErrorContains(t, Configure(), "not an earlier timeline")
	kept, err := os.ReadFile("mine.json")
	require.NoError(t, err)
	assert.Equal(t, "[1]", string(kept))
}
