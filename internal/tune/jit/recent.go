package jit

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// recentBytes is room for several hundred kernels. A server that meets ever more shapes must not keep them all.
const recentBytes = 32 << 20

// recent serves a process whose kernel cache is off or cannot be written.
var recent = newImages()

// images keeps those that were used last, up to recentBytes.
type images struct {
	mu    sync.Mutex
	kept  *simplelru.LRU[string, []byte]
	bytes int
}

func newImages() *images {
	m := new(images)
	m.kept, _ = simplelru.NewLRU(math.MaxInt, func(_ string, image []byte) { m.bytes -= len(image) }) // The size is positive.
	return m
}

func (m *images) get(key string) ([]byte, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.kept.Get(key)
}

// add takes a key that is not there.
func (m *images) add(key string, image []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept.Add(key, image)
	for m.bytes += len(image); m.bytes > recentBytes; {
		m.kept.RemoveOldest()
	}
}
