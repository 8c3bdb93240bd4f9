package sqlite

import (
	"bytes"
	"database/sql"
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dsnet/compress/bzip2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/tuning/store"
)

// foreign makes a database as another program would.
func foreign(t *testing.T, name, script string, args ...any) store.File {
	path := filepath.Join(t.TempDir(), name)
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	_, err = db.Exec(script, args...)
	require.NoError(t, errors.Join(err, db.Close()))
	return store.File{Path: path}
}

func TestAnotherProgramsSpellingIsFound(t *testing.T) {
	f := foreign(t, "a.db", `PRAGMA journal_mode=wal;`+problemSchema+`; INSERT INTO solutions VALUES (
		'{"device_name": "", "gfx_name": "", "cu_count": 0, "wavefront_size": 0.0}', '{"problem": 1.0, "name": "x"}', '7')`)
	before, err := os.ReadFile(f.Path)
	require.NoError(t, err)
	for _, writable := range []bool{false, true, false} {
		problems, err := store.OpenProblems(f, writable)
		require.NoError(t, err)
		solution, found, err := problems.Get(store.NoDevice, `{"name":"x","problem":1}`)
		require.NoError(t, err)
		assert.True(t, found)
		assert.Equal(t, "7", solution)
		if before != nil {
			after, err := os.ReadFile(f.Path)
			require.NoError(t, err)
			assert.Equal(t, before, after)
			assert.NoFileExists(t, f.Path+"-shm", "reading a file that was left in WAL mode makes nothing beside it")
			before = nil
		}
		require.NoError(t, problems.Close())
	}
}

func TestShippedDatabaseInWALModeWarnsOnce(t *testing.T) {
	image := []byte("code")
	f := foreign(t, "a.kdb", `PRAGMA journal_mode=wal;`+kernelSchema+`; INSERT INTO kern_db VALUES (1, 'k', '', ?, ?, 0)`, image, checksum(image))
	dir := filepath.Dir(f.Path)
	defer log.SetOutput(log.Writer())
	for _, f := range []store.File{f, {FS: os.DirFS(dir), Path: "a.kdb"}} {
		var warnings strings.Builder
		log.SetOutput(&warnings)
		db, err := store.OpenKernels(f, false)
		require.NoError(t, err)
		for range 2 {
			k, _, err := db.Get("k", "")
			require.NoError(t, err)
			assert.Equal(t, image, k.Image)
		}
		files, err := os.ReadDir(dir)
		require.NoError(t, errors.Join(err, db.Close()))
		assert.Len(t, files, 1)
		assert.Equal(t, 1, strings.Count(warnings.String(), "WARN"), warnings.String())
		assert.Contains(t, warnings.String(), "WAL mode")
	}
}

func TestLookupsUseTheIndex(t *testing.T) {
	problems, err := openProblems(store.File{Path: filepath.Join(t.TempDir(), "a.db")}, true)
	require.NoError(t, err)
	var plan string
	require.NoError(t, problems.(interface {
		each(string, []any, func(*sql.Rows) error) error
	}).each("EXPLAIN QUERY PLAN "+selectSolution, []any{"", ""}, func(rows *sql.Rows) error {
		return rows.Scan(new(int), new(int), new(int), &plan)
	}))
	assert.Contains(t, plan, "SEARCH solutions USING PRIMARY KEY")
	require.NoError(t, problems.Close())
}

func TestOtherDatabasesAreRefused(t *testing.T) {
	_, err := store.OpenProblems(foreign(t, "a.db", `CREATE TABLE people (name)`), true)
	require.ErrorContains(t, err, "no table solutions")
	_, err = store.OpenProblems(foreign(t, "a.db", problemSchema+`; PRAGMA user_version = 2`), true)
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

func pack(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	w, err := bzip2.NewWriter(&packed, nil)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, errors.Join(err, w.Close()))
	return packed.Bytes()
}

func TestMIOpensCompressedDatabase(t *testing.T) {
	image := bytes.Repeat([]byte("code"), 100)
	f := foreign(t, "gfx942.kdb", `CREATE TABLE kern_db (id INTEGER PRIMARY KEY, kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size);
		INSERT INTO kern_db VALUES (1, 'k.o', '-O3', ?, ?, ?)`, pack(t, image), checksum(image), len(image))
	file, err := os.ReadFile(f.Path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(f.Path+".bz2", pack(t, file), 0o400))

	db, err := store.OpenKernels(store.File{Path: f.Path + ".bz2"}, false)
	require.NoError(t, err)
	var kernels []store.Kernel
	for k, err := range db.All() {
		require.NoError(t, err)
		kernels = append(kernels, k)
	}
	assert.Equal(t, []store.Kernel{{Name: "k.o", Args: "-O3", Image: image}}, kernels)
	require.NoError(t, db.Close())
}

func TestAMissingFolderIsNamed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "absent")
	_, err := store.OpenProblems(store.File{Path: filepath.Join(dir, "a.db")}, true)
	require.ErrorIs(t, err, os.ErrNotExist)
	assert.ErrorContains(t, err, "there is no folder "+dir)
}
