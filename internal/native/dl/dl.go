// Package dl finds vendors' shared libraries and loads them on first use.
package dl

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
)

// ErrSystem is why no library loads on any system but Linux. It matches driver.ErrNoDevice, so the host is used quietly.
var ErrSystem = errs.Of(driver.ErrNoDevice, "GPUs are supported only on Linux, not on %s", runtime.GOOS)

// File is one version of a library.
type File struct {
	// Name is the soname, with its version: an unversioned name could be any ABI, or a linker's stub.
	Name string
	// Companions are patterns for the files beside it that it loads by soname, in an order that suits their own
	// dependencies. The loader would not look for them in a folder that only we know, or would find another version.
	Companions []string
}

// Library is a shared library. It is searched for once, and never unloaded.
type Library struct {
	// Name is what people call it, and Remedy says how to get it.
	Name, Remedy string
	// Files are the versions that will do, best first.
	Files []File
	// Uses are libraries that this one may load by soname, and that may be installed in other folders.
	Uses []*Library

	mu       sync.Mutex
	searched bool
	excluded []string
	handle   uintptr
	path     string
	err      error
}

// Exclude rules out the files whose names end in suffix, unless the library is already loaded.
func (l *Library) Exclude(suffix string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.excluded = append(l.excluded, suffix)
}

// Load loads the library and returns its path. Its error is a *driver.LibraryError.
func (l *Library) Load() (path string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.searched {
		l.searched, l.err = true, l.search()
		logs.Log(logs.Debug, "searched for a library", "library", l.Name, "path", l.path, "error", l.err)
	}
	return l.path, l.err
}

// Symbol returns the address of the first of names that the library has.
func (l *Library) Symbol(names ...string) (uintptr, error) {
	if _, err := l.Load(); err != nil {
		return 0, err
	}
	for _, name := range names {
		if address := lookUp(l.handle, name); address != 0 {
			return address, nil
		}
	}
	return 0, &driver.LibraryError{Library: l.Name, Symbol: names[0], Remedy: l.Remedy}
}

// lacksNewerCxx recognises the failure of conda's libraries once another has brought in the system's C++ library.
func lacksNewerCxx(failure string) bool {
	return slices.ContainsFunc(strings.Split(failure, "version ")[1:], func(quoted string) bool {
		return quoted != "" && (strings.HasPrefix(quoted[1:], "GLIBCXX_") || strings.HasPrefix(quoted[1:], "CXXABI_"))
	})
}

func (l *Library) search() error {
	if runtime.GOOS != "linux" {
		return &driver.LibraryError{Library: l.Name, Err: ErrSystem, Remedy: "use the host platform"}
	}
	files := slices.DeleteFunc(slices.Clone(l.Files), func(f File) bool {
		return slices.ContainsFunc(l.excluded, func(suffix string) bool { return strings.HasSuffix(f.Name, suffix) })
	})
	failure := &driver.LibraryError{Library: l.Name, Remedy: l.Remedy}
	for _, f := range files {
		failure.Names = append(failure.Names, f.Name)
	}
	for _, folder := range folders() {
		failure.Folders = append(failure.Folders, cmp.Or(folder, "the loader's path"))
		for _, f := range files {
			err := l.open(folder, f)
			if err == nil {
				return nil
			}
			if failure.Err == nil && !errors.Is(err, os.ErrNotExist) {
				failure.Err = err
			}
		}
	}
	if failure.Err != nil && lacksNewerCxx(failure.Err.Error()) {
		failure.Remedy = "it needs a later libstdc++ than the one that this process loaded first: " +
			"put the library's folder at the front of LD_LIBRARY_PATH"
	}
	return failure
}

func (l *Library) open(folder string, f File) error {
	path := filepath.Join(folder, f.Name)
	if folder != loaderPath {
		if _, err := os.Stat(path); err != nil {
			return err
		}
		l.prepare(folder, f)
	}
	handle, err := open(path)
	if err != nil {
		return err
	}
	l.handle, l.path = handle, cmp.Or(location(handle), path)
	return nil
}

// prepare loads what a file will ask for by soname. The library itself reports whichever of them it turns out to need.
func (l *Library) prepare(folder string, f File) {
	for _, used := range l.Uses {
		_, _ = used.Load()
	}
	for _, pattern := range f.Companions {
		for _, path := range under(folder, pattern) {
			if _, err := open(path); err != nil {
				logs.Log(logs.Debug, "could not load a companion", "library", l.Name, "reason", err)
			}
		}
	}
}
