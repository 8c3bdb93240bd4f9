package sqlite

import (
	"bytes"
	"compress/bzip2"
	"crypto/md5"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/tuning/store"
)

// The first table and the index are MIOpen's, which has no column for the compiler.
const kernelSchema = `CREATE TABLE IF NOT EXISTS kern_db (
	id INTEGER PRIMARY KEY ASC, kernel_name TEXT NOT NULL, kernel_args TEXT NOT NULL,
	kernel_blob BLOB NOT NULL, kernel_hash TEXT NOT NULL, uncompressed_size INT NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS idx_kern_db ON kern_db (kernel_name, kernel_args);
CREATE TABLE IF NOT EXISTS streamexec_compilers (kernel_hash TEXT PRIMARY KEY, compiler TEXT NOT NULL) WITHOUT ROWID`

// maxKernel bounds what a row may claim to decompress to.
const maxKernel = 256 << 20

type kernels struct{ *database }

func openKernels(f store.File, writable bool) (store.Kernels, error) {
	d, err := open(f, writable, "kern_db")
	if err != nil {
		return nil, err
	}
	if writable && d.version < formatVersion {
		if err := d.update(func(conn *sql.Conn) error { return create(conn, kernelSchema) }); err != nil {
			return nil, errors.Join(err, d.Close())
		}
		d.tables["kern_db"], d.tables["streamexec_compilers"] = true, true
	}
	return kernels{d}, nil
}

func checksum(image []byte) string { return fmt.Sprintf("%x", md5.Sum(image)) }

func (d kernels) Get(name, args string) (k store.Kernel, found bool, err error) {
	k = store.Kernel{Name: name, Args: args}
	if !d.tables["kern_db"] {
		return k, false, nil
	}
	compiler := `''`
	if d.tables["streamexec_compilers"] {
		compiler = `coalesce((SELECT compiler FROM streamexec_compilers c WHERE c.kernel_hash = kern_db.kernel_hash), '')`
	}
	var image []byte
	var hash string
	var size int64
	err = d.each(`SELECT kernel_blob, kernel_hash, uncompressed_size, `+compiler+` FROM kern_db WHERE kernel_name = ? AND kernel_args = ?`,
		[]any{name, args}, func(rows *sql.Rows) error {
			found = true
			return rows.Scan(&image, &hash, &size, &k.Compiler)
		})
	if err != nil || !found {
		return k, false, err
	}
	if size < 0 || size > maxKernel {
		return k, false, errs.Of(store.ErrDamaged, "kernel %s claims %d bytes, but the limit is %d", name, size, maxKernel)
	}
	if size != 0 {
		image, err = io.ReadAll(io.LimitReader(bzip2.NewReader(bytes.NewReader(image)), size))
	}
	if err != nil || !strings.EqualFold(hash, checksum(image)) {
		return k, false, errs.Of(store.ErrDamaged, "kernel %s fails its hash", name)
	}
	k.Image = image
	return k, true, nil
}

func (d kernels) Put(k store.Kernel) error {
	hash := checksum(k.Image)
	return d.update(func(conn *sql.Conn) error {
		_, err := conn.ExecContext(background,
			`INSERT OR REPLACE INTO kern_db (kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size) VALUES (?, ?, ?, ?, 0)`,
			k.Name, k.Args, k.Image, hash)
		if err == nil {
			_, err = conn.ExecContext(background, `INSERT OR REPLACE INTO streamexec_compilers VALUES (?, ?)`, hash, k.Compiler)
		}
		return err
	})
}

func (d kernels) All() iter.Seq2[store.Kernel, error] {
	return func(yield func(store.Kernel, error) bool) {
		if !d.tables["kern_db"] {
			return
		}
		var keys []store.Kernel
		err := d.each(`SELECT kernel_name, kernel_args FROM kern_db ORDER BY kernel_name, kernel_args`, nil, func(rows *sql.Rows) error {
			var k store.Kernel
			err := rows.Scan(&k.Name, &k.Args)
			keys = append(keys, k)
			return err
		})
		if err != nil {
			yield(store.Kernel{}, err)
			return
		}
		for _, key := range keys {
			k, found, err := d.Get(key.Name, key.Args)
			if err == nil && !found {
				err = errs.Of(store.ErrDamaged, "kernel %s is listed, but cannot be looked up", key.Name)
			}
			if !yield(k, err) {
				return
			}
		}
	}
}
