// Package sqlite adds the "sqlite" back end to package store when it is imported. It keeps problem caches (.db,
// .sqlite) in MIGraphX's layout, and kernel databases (.kdb, .ukdb) in MIOpen's.
//
//	import _ "github.com/streamexec/streamexec/tuning/sqlite"
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/tuning/store"
)

// formatVersion is kept in SQLite's user_version, which the upstream programs leave at 0 and ignore.
const formatVersion = 1

func init() {
	// The name is taken only if the program has put its own SQLite back end first.
	_ = store.Register(store.Backend{
		Name: "sqlite", Suffixes: []string{".db", ".sqlite", ".sqlite3", ".kdb", ".ukdb"},
		OpenProblems: openProblems, OpenKernels: openKernels,
	})
}

// database is one connection, since an image in memory belongs to one.
type database struct {
	mu      sync.Mutex
	pool    *sql.DB
	conn    *sql.Conn
	version int
	table   string // the one that holds the store
	tables  map[string]bool
}

var background = context.Background()

// open connects to a database that holds table, or if it is writable, nothing yet.
func open(f store.File, writable bool, table string) (*database, error) {
	start, err := readStart(f, writable)
	if err != nil {
		return nil, err
	}
	source, image, err := locate(f, writable, start)
	if err != nil {
		return nil, err
	}
	d, err := connect(source, image, table)
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == codes.SQLITE_READONLY_ROLLBACK {
		if image, err = rolledBack(f.Path, table); err == nil {
			return connect(inMemory, image, table)
		}
	}
	if cut := checkLength(f, start, errors.Is(err, store.ErrDamaged)); cut != nil {
		if d != nil {
			cut = errors.Join(cut, d.Close())
		}
		return nil, cut
	}
	return d, err
}

// rolledBack returns a database as it was before the transaction that a killed writer left. Undoing that is a write,
// so it is done on a copy.
func rolledBack(path, table string) (image []byte, err error) {
	dir, err := os.MkdirTemp("", "streamexec-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	duplicate := store.File{Path: filepath.Join(dir, "copy")}
	for _, suffix := range []string{"-journal", ""} {
		data, err := read(store.File{Path: path + suffix}, -1)
		if err := errors.Join(err, os.WriteFile(duplicate.Path+suffix, data, 0o600)); err != nil {
			return nil, err
		}
	}
	d, err := open(duplicate, true, table)
	if err != nil {
		return nil, err
	}
	if err := d.Close(); err != nil {
		return nil, err
	}
	return duplicate.Read(-1)
}

const inMemory = "file::memory:?_pragma=trusted_schema(0)&_pragma=query_only(1)"

func connect(source string, image []byte, table string) (_ *database, err error) {
	d := &database{table: table, tables: map[string]bool{}}
	if d.pool, err = sql.Open("sqlite", source); err != nil {
		return nil, err
	}
	if d.conn, err = d.pool.Conn(background); err != nil {
		return nil, errors.Join(classify(err), d.pool.Close())
	}
	if len(image) > 0 {
		err = d.conn.Raw(func(conn any) error { return conn.(interface{ Deserialize([]byte) error }).Deserialize(image) })
	}
	if err == nil {
		err = d.examine(table)
	}
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// locate returns what to connect to, and for a file that is not on disk, its image.
func locate(f store.File, writable bool, header []byte) (source string, image []byte, err error) {
	// A file may come from anywhere, so its schema is not trusted to call functions.
	query := url.Values{"_pragma": {"busy_timeout(60000)", "trusted_schema(0)"}}
	if !writable {
		query.Set("mode", "ro")
		if len(header) > 0 && header[journalAt+1] == writeAhead {
			logs.Log(logs.Warning, "a read-only database was left in WAL mode: run PRAGMA journal_mode=delete on it", "file", f.Path)
			header[journalAt], header[journalAt+1] = 1, 1
			// Reading in that mode would make files beside it, which is needless unless a log holds part of the data.
			if log, err := os.Stat(f.Path + "-wal"); err != nil || log.Size() == 0 {
				query.Set("immutable", "1")
			}
		}
	}
	if !f.OnDisk() {
		return inMemory, header, nil
	}
	path, err := filepath.Abs(f.Path)
	source = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}).String()
	return source, nil, err
}

// files is held to read a file directly, and shared to use a connection. POSIX drops all of a process's locks on a file
// when any descriptor of it is closed, so that must not happen while a connection is in a transaction.
var files sync.RWMutex

func read(f store.File, limit int) ([]byte, error) {
	files.Lock()
	defer files.Unlock()
	return f.Read(limit)
}

func (d *database) examine(table string) error {
	err := d.each(`SELECT name, (SELECT user_version FROM pragma_user_version) FROM sqlite_schema WHERE type IN ('table', 'view')`, nil,
		func(rows *sql.Rows) error {
			var name string
			err := rows.Scan(&name, &d.version)
			d.tables[name] = true
			return err
		})
	switch {
	case err != nil:
		return err
	case d.version > formatVersion:
		return errs.Unsupported("its format is version %d, but this program reads up to %d: upgrade streamexec", d.version, formatVersion)
	case len(d.tables) > 0 && !d.tables[table]:
		return errs.Of(store.ErrDamaged, "the database has no table %s, so it holds something else", table)
	}
	return nil
}

// OtherTables lists the tables that are not the store's, which replacing the file would lose.
func (d *database) OtherTables() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.tables)), func(name string) bool {
		return name == d.table || strings.HasPrefix(name, "streamexec_") || strings.HasPrefix(name, "sqlite_")
	})
}

func (d *database) lock() (unlock func()) {
	d.mu.Lock()
	files.RLock()
	return func() {
		files.RUnlock()
		d.mu.Unlock()
	}
}

// each calls row for each result of a query.
func (d *database) each(query string, args []any, row func(*sql.Rows) error) error {
	defer d.lock()()
	return scan(d.conn, query, args, row)
}

func scan(conn *sql.Conn, query string, args []any, row func(*sql.Rows) error) error {
	rows, err := conn.QueryContext(background, query, args...)
	if err != nil {
		return classifyRead(err)
	}
	for err == nil && rows.Next() {
		// A row fails only by holding what its columns may not, such as NULL.
		if err = row(rows); err != nil && !errors.Is(err, store.ErrDamaged) {
			err = errs.Of(store.ErrDamaged, "%w", err)
		}
	}
	return classifyRead(errors.Join(err, rows.Err(), rows.Close()))
}

// update runs fn in a transaction. It takes the write lock at once, since SQLite will not wait to raise a read lock.
func (d *database) update(fn func(*sql.Conn) error) error {
	defer d.lock()()
	if _, err := d.conn.ExecContext(background, "BEGIN IMMEDIATE"); err != nil {
		return classify(err)
	}
	err := fn(d.conn)
	if err == nil {
		_, err = d.conn.ExecContext(background, "COMMIT")
	}
	if err != nil {
		_, _ = d.conn.ExecContext(background, "ROLLBACK") // Some failures have rolled back already.
	}
	return classify(err)
}

// create runs a schema, and marks the file as being in our format.
func create(conn *sql.Conn, schema string) error {
	_, err := conn.ExecContext(background, fmt.Sprintf("%s; PRAGMA user_version = %d", schema, formatVersion))
	return err
}

func (d *database) Close() error {
	defer d.lock()()
	return errors.Join(d.conn.Close(), d.pool.Close())
}

func classify(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		// Our statements are fixed, so a plain error means that the tables are not as the format says.
		if code := e.Code() & 0xff; code == codes.SQLITE_CORRUPT || code == codes.SQLITE_NOTADB || code == codes.SQLITE_ERROR {
			return errs.Of(store.ErrDamaged, "%w", err)
		}
	}
	return err
}

// classifyRead also blames the file for a value that is longer than SQLite could have stored.
func classifyRead(err error) error {
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == codes.SQLITE_TOOBIG {
		return errs.Of(store.ErrDamaged, "%w", err)
	}
	return classify(err)
}
