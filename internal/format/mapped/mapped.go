// Package mapped shows files as memory, so that a large one can be parsed and uploaded without being held.
//
// Touching that memory faults once its file has been cut short or its [Set] closed. [Guard] and [Reader] make that an error.
package mapped

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/internal/base/errs"
)

// Set holds mappings that end together.
type Set struct {
	mu      sync.Mutex
	regions [][]byte
	closed  bool
}

// all lists every region that was ever mapped. A closed one keeps its addresses, so that nothing else can be taken for it.
var all struct {
	sync.RWMutex
	regions [][]byte
}

// Map returns the read-only contents of a file, which may then be closed.
// It returns nil for what is no regular file or is empty, for a nil Set, and where the system has no mappings.
func (s *Set) Map(file fs.File) ([]byte, error) {
	native, ok := file.(*os.File)
	if s == nil || !ok {
		return nil, nil
	}
	info, err := native.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, err
	}
	region, err := mapFile(native, int(info.Size()))
	if region == nil {
		return nil, errs.In("map the file", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all.Lock()
	defer all.Unlock()
	s.regions, all.regions = append(s.regions, region), append(all.regions, region)
	return region, nil
}

// Evict gives back the memory that reading has taken. What is read again comes from the file.
func (s *Set) Evict() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, region := range s.regions {
		evict(region)
	}
}

// Closed reports whether Close has been called. A nil Set is never closed.
func (s *Set) Closed() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// Close lets go of the files. It does nothing to a nil Set, or a second time.
func (s *Set) Close() (err error) {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, region := range s.regions {
		err = errors.Join(err, retire(region))
	}
	s.regions, s.closed = nil, true
	return err
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

// regionAt returns nil for an address that is in no region.
func regionAt(at uintptr) []byte {
	all.RLock()
	defer all.RUnlock()
	for _, region := range slices.Backward(all.regions) {
		if at-address(region) < uintptr(len(region)) {
			return region
		}
	}
	return nil
}

// Holds reports whether data lies in a mapping.
func Holds(data []byte) bool { return regionAt(address(data)) != nil }

// Guard calls f, and returns an error if that touches a mapping which is gone. It does not cover other goroutines.
func Guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if fault, ok := cause.(interface{ Addr() uintptr }); ok && regionAt(fault.Addr()) != nil {
			err = errs.Invalid("a mapped file has been closed or cut short while it is still needed")
		} else if cause != nil {
			panic(cause)
		}
	}()
	return f()
}

// Reader reads data, which may lie in a mapping, and gives back the memory of what it has read there.
func Reader(data []byte) io.Reader { return &reader{data, regionAt(address(data))} }

type reader struct{ rest, region []byte }

func (r *reader) Read(p []byte) (n int, err error) {
	if len(r.rest) == 0 {
		return 0, io.EOF
	}
	err = Guard(func() error {
		n = copy(p, r.rest)
		return nil
	})
	if r.region != nil {
		// A fault maps its neighbours too, so the pages before these may have come back.
		const neighbours = 2 << 20
		start := int(address(r.rest) - address(r.region))
		evict(r.region[max(start/neighbours-1, 0)*neighbours : start+n])
	}
	r.rest = r.rest[n:]
	return n, err
}
