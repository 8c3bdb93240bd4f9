// Package store reads and writes problem caches and kernel databases, through back ends that can be added to.
// Programs that only use caches need package tuning alone. docs/caches.md states the formats.
//
// The back ends "memory", "json" and "folder" are built in. Importing tuning/sqlite adds "sqlite".
package store

import (
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// ErrDamaged is a file, or an entry in one, that is not what its format says.
var ErrDamaged = errors.New("damaged")

// Problems holds the solution that was chosen for each problem. Any goroutine may call it.
type Problems interface {
	// Get takes canonical keys, as [NewEntry] makes them.
	Get(device, key string) (solution string, found bool, err error)
	// Put adds or replaces entries: all of them or none, even if the process is killed.
	// It loses nothing that another process has put.
	Put(entries ...Entry) error
	// All yields what is stored, including any two entries whose keys are equal but were spelled differently.
	All() iter.Seq2[Entry, error]
	Close() error
}

// Kernel is a compiled source.
type Kernel struct {
	// Name identifies the source, and Args the compiler's options with the architecture. Together they are the key.
	Name, Args string
	// Compiler is its name and version, if that is known.
	Compiler string
	Image    []byte
}

// Kernels holds compiled code. Any goroutine may call it. Reading a kernel that fails its hash is [ErrDamaged].
type Kernels interface {
	Get(name, args string) (k Kernel, found bool, err error)
	// Put adds or replaces a kernel.
	Put(Kernel) error
	// All goes on past a damaged kernel, which it yields with no Image and with the error.
	All() iter.Seq2[Kernel, error]
	Close() error
}

// File says where a store is.
type File struct {
	// Path may end in a further ".bz2" if the store is only read.
	Path string
	// FS, if set, holds Path, as an embed.FS does. Such a store can only be read.
	FS fs.FS
	// Backend names the back end. If it is empty, the suffix of Path chooses.
	Backend string
}

// Backend is a way to keep stores. It may leave out one of the two kinds.
// Opening for writing creates a store that is not there, and otherwise that is an error which matches fs.ErrNotExist.
type Backend struct {
	Name string
	// Suffixes are lower-case, and begin with a dot.
	Suffixes     []string
	OpenProblems func(f File, writable bool) (Problems, error)
	OpenKernels  func(f File, writable bool) (Kernels, error)
}

var registry = struct {
	sync.Mutex
	backends []Backend
}{backends: []Backend{memoryBackend, jsonBackend, folderBackend}}

// Register adds a back end.
func Register(b Backend) error {
	registry.Lock()
	defer registry.Unlock()
	if b.Name == "" || slices.ContainsFunc(registry.backends, func(other Backend) bool { return other.Name == b.Name }) {
		return errs.Invalid("store: the back end name %q is empty or taken", b.Name)
	}
	registry.backends = append(registry.backends, b)
	return nil
}

// OpenProblems opens a problem cache. One that is not writable is never changed. Errors begin with the file's name.
func OpenProblems(f File, writable bool) (Problems, error) {
	return open(f, writable, "problem cache", func(b Backend) func(File, bool) (Problems, error) { return b.OpenProblems })
}

// OpenKernels opens a kernel database, as [OpenProblems] opens a problem cache. A folder that exists needs no Backend.
func OpenKernels(f File, writable bool) (Kernels, error) {
	if f.Backend == "" && f.isFolder() {
		f.Backend = folderBackend.Name
	}
	return open(f, writable, "kernel database", func(b Backend) func(File, bool) (Kernels, error) { return b.OpenKernels })
}

func open[S any](f File, writable bool, kind string, opener func(Backend) func(File, bool) (S, error)) (s S, err error) {
	if writable && (f.FS != nil || f.compressed()) {
		return s, errs.Invalid("%s: an embedded or compressed %s can only be read", f.Path, kind)
	}
	registry.Lock()
	backends := slices.DeleteFunc(slices.Clone(registry.backends), func(b Backend) bool { return opener(b) == nil })
	registry.Unlock()

	name := strings.TrimSuffix(strings.ToLower(f.Path), bzip2Suffix)
	var known []string
	for _, b := range backends {
		bySuffix := slices.ContainsFunc(b.Suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
		if b.Name == f.Backend || (f.Backend == "" && bySuffix) {
			s, err = opener(b)(f, writable)
			return s, errs.In(f.Path, err)
		}
		known = append(known, strings.Join(append([]string{b.Name}, b.Suffixes...), " "))
	}
	hint := ""
	if !slices.ContainsFunc(backends, func(b Backend) bool { return b.Name == "sqlite" }) {
		hint = `; for SQLite, import _ "github.com/streamexec/streamexec/tuning/sqlite"`
	}
	wanted := "that suffix"
	if f.Backend != "" {
		wanted = "the name " + strconv.Quote(f.Backend)
	}
	return s, errs.Invalid("%s: no back end for a %s has %s: there are %s%s", f.Path, kind, wanted, strings.Join(known, ", "), hint)
}

var errReadOnly = errs.Invalid("the store was opened only for reading")
