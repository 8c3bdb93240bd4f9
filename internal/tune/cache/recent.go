package cache

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/streamexec/streamexec/tuning/store"
)

// A server that meets ever more shapes must not remember them all. These are room for several large models.
const (
	// RecentProblems is how many choices stay in memory.
	RecentProblems = 4096
	recentKernels  = 1024
)

func newRecent[K comparable, V any](size int) *lru.Cache[K, V] {
	recent, _ := lru.New[K, V](size) // The size is positive.
	return recent
}

// problemStore is what a Set asks of a store.Problems.
type problemStore interface {
	Get(device, key string) (string, bool, error)
	Put(...store.Entry) error
	Close() error
}

// kernelStore is what a Set asks of a store.Kernels.
type kernelStore interface {
	Get(name, args string) (store.Kernel, bool, error)
	Put(store.Kernel) error
	Close() error
}

// unsavedProblems keeps the latest solutions that no store took.
type unsavedProblems struct{ kept *lru.Cache[[2]string, string] }

func (u unsavedProblems) Get(device, key string) (string, bool, error) {
	solution, ok := u.kept.Get([2]string{device, key})
	return solution, ok, nil
}

func (u unsavedProblems) Put(entries ...store.Entry) error {
	for _, e := range entries {
		u.kept.Add([2]string{e.Device, e.Key}, e.Solution)
	}
	return nil
}

func (unsavedProblems) Close() error { return nil }

// unsavedKernels keeps the latest kernels that no store took.
type unsavedKernels struct {
	kept *lru.Cache[KernelKey, store.Kernel]
}

func (u unsavedKernels) Get(name, args string) (store.Kernel, bool, error) {
	k, ok := u.kept.Get(KernelKey{name, args})
	return k, ok, nil
}

func (u unsavedKernels) Put(k store.Kernel) error {
	u.kept.Add(KernelKey{k.Name, k.Args}, k)
	return nil
}

func (unsavedKernels) Close() error { return nil }
