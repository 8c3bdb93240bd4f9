package tuning

import (
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/tuning/store"
)

// ErrCacheMiss is a problem or a kernel that a strict cache does not have.
var ErrCacheMiss = cache.ErrMiss

// File is a path, perhaps within an fs.FS. Its suffix chooses the back end: .json, or with package tuning/sqlite
// imported, .db, .sqlite, .kdb and .ukdb.
type File = store.File

// CacheConfig lays out a [Cache].
type CacheConfig struct {
	// Problems are caches of tuning results that are only read, in order. The first that has a solution wins.
	Problems []File
	// SaveProblems is asked last, and takes new results. By default it is in STREAMEXEC_CACHE_DIR.
	// File{Backend: "memory"} keeps them only while the cache is open.
	SaveProblems File
	// Kernels and SaveKernels are the same for compiled code.
	Kernels     []File
	SaveKernels File
	// Strict makes a miss an error that matches [ErrCacheMiss], so nothing is tuned or compiled.
	// The default files are then not read, and a fusion that the cache lacks is an error too.
	Strict bool
}

// CacheStats counts lookups. Unless the cache is strict, a miss is a problem that was tuned or a kernel that was
// compiled. A problem with only one candidate is not looked up, and neither is one that this cache has planned before.
type CacheStats struct {
	ProblemHits   int `json:"problem_hits"`
	ProblemMisses int `json:"problem_misses"`
	KernelHits    int `json:"kernel_hits"`
	KernelMisses  int `json:"kernel_misses"`
	// Unsaved counts the results that a file refused, as on a full disk, and the choices that were not worth keeping
	// because memory or the compiler was lacking.
	Unsaved int `json:"unsaved"`
}

// Cache keeps tuning results and compiled kernels from one process to the next. Any goroutine may use it, and several
// processes may share its files. A nil *Cache is the default one, which has only the default files.
//
// Trouble with saving, or with a default file, gives one warning and does not stop planning.
type Cache cache.Set

// OpenCache opens the files that c names. One that is damaged, or that is only to be read and is missing, is an error.
func OpenCache(c CacheConfig) (*Cache, error) {
	set, err := cache.Open(cache.Config(c))
	return (*Cache)(set), errs.In("tuning: open cache", err)
}

// Stats returns the counts so far.
func (c *Cache) Stats() CacheStats { return CacheStats(cache.Or((*cache.Set)(c)).Stats()) }

// Close closes the files. Results are saved as they are made, and plans that were made go on working.
func (c *Cache) Close() error {
	if !(*cache.Set)(c).Opened() {
		return errs.Invalid("tuning: the default cache cannot be closed")
	}
	return errs.In("tuning: close cache", (*cache.Set)(c).Close())
}
