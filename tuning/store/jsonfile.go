package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

var jsonBackend = Backend{Name: "json", Suffixes: []string{".json"}, OpenProblems: openJSON}

// jsonFile answers from memory, and saves by rewriting the file.
type jsonFile struct {
	table
	file     File
	writable bool

	saving sync.Mutex
	// seen is the hash of the text that table holds, so that a save parses the file only if another process changed it.
	seen [sha256.Size]byte
}

func openJSON(f File, writable bool) (Problems, error) {
	j := &jsonFile{file: f, writable: writable}
	if target, err := filepath.EvalSymlinks(f.Path); err == nil && writable {
		j.file.Path = target // Renaming over a link would replace the link.
	}
	return j, j.refresh()
}

func (j *jsonFile) refresh() error {
	data, err := j.file.Read(-1)
	if err != nil && (!j.writable || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}
	var sum [sha256.Size]byte
	if j.writable {
		if sum = sha256.Sum256(data); sum == j.seen {
			return nil
		}
	}
	entries, err := parseJSON(data)
	if j.writable && errors.Is(err, errEmpty) {
		err = nil // It is new, or mktemp made it.
	}
	if err == nil {
		j.load(entries)
		j.seen = sum
	}
	return err
}

func (j *jsonFile) Put(entries ...Entry) (err error) {
	if !j.writable {
		return errReadOnly
	}
	// Renaming would ignore the mode. This comes first so that a refusal leaves no lock file.
	if info, err := os.Stat(j.file.Path); err == nil && info.Mode().Perm()&0o222 == 0 {
		return fs.ErrPermission
	}
	j.saving.Lock()
	defer j.saving.Unlock()

	// The lock is a file of its own because saving replaces the cache's. The system drops it if the holder dies.
	const patience, retry = time.Minute, 2 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	lock := flock.New(j.file.Path+".lock", flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, retry); err != nil {
		return fmt.Errorf("locking: %w", err)
	}
	defer func() { err = errors.Join(err, lock.Close()) }()

	if err := j.refresh(); err != nil {
		return err
	}
	var merged table
	merged.load(j.snapshot())
	if err := merged.Put(entries...); err != nil {
		return err
	}
	data := formatJSON(merged.entries)
	if err := j.save(data); err != nil {
		return err
	}
	j.load(merged.entries)
	j.seen = sha256.Sum256(data)
	return nil
}

// save uses one name for its temporary file, so that killed writers leave no pile of them.
// A plain ".tmp" could be the user's own.
func (j *jsonFile) save(data []byte) error {
	perm, name := fs.FileMode(0o666), j.file.Path+".streamexec-tmp"
	info, missing := os.Stat(j.file.Path)
	if missing == nil {
		perm = info.Mode().Perm()
	}
	_ = os.Remove(name) // If it matters, creating it fails.
	temp, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if missing == nil {
		_ = temp.Chmod(perm) // The umask must not lock out those who share the file. Some file systems have no modes.
	}
	return replace(j.file.Path, temp, data)
}
