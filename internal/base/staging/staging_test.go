package staging

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var note = Kind{Name: "a note", Recognise: BeginsWith("note")}

func writeNote(w io.Writer) error {
	_, err := io.WriteString(w, "note: new")
	return err
}

func prepare(t *testing.T, path string) *Output {
	t.Helper()
	o, err := Prepare(path, note)
	require.NoError(t, err)
	return o
}

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestAFailureLeavesNothing(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("no more")
	err := prepare(t, filepath.Join(dir, "out")).Write(func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<20))
		return errors.Join(err, failure)
	})
	assert.ErrorIs(t, err, failure)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
	_, err = Prepare(dir, note)
	assert.ErrorContains(t, err, "it is a folder")
}

func TestLinksAreFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("target", []byte("note: old"), 0o600))
	if err := errors.Join(os.Symlink("target", "soft"), os.Link("target", "hard")); err != nil {
		t.Skipf("cannot make a link: %v", err)
	}
	for _, name := range []string{"soft", "hard", "./target"} {
		_, err := Prepare(name, note, "absent", "target")
		assert.ErrorContains(t, err, "is the input target")
	}
	require.NoError(t, prepare(t, "soft").Write(writeNote))
	assert.Equal(t, "note: new", content(t, "target"))
	info, err := os.Stat("target")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
}

func TestAFileThatComesMeanwhileIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	o := prepare(t, "out")
	require.NoError(t, os.WriteFile("out", []byte("thesis"), 0o600))
	assert.ErrorContains(t, o.Write(writeNote), "not a note")
	assert.Equal(t, "thesis", content(t, "out"))
}

func TestOnlyADatabaseTakesItsNeighbours(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("my-journal", []byte("Monday"), 0o600))
	require.NoError(t, prepare(t, "my").Write(writeNote))
	assert.Equal(t, "Monday", content(t, "my-journal"))
}

func TestADeviceIsWrittenInPlace(t *testing.T) {
	o, err := Prepare(os.DevNull, note, os.DevNull)
	require.NoError(t, err)
	assert.NoError(t, o.Write(writeNote))
}
