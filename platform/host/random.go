package host

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/platform/host/internal/compute"
	"github.com/streamexec/streamexec/rand/randdriver"
)

var _ interface {
	randdriver.SampleProvider
	randdriver.GeneratorProvider
} = device{}

func (device) Sample(p randdriver.Sample) []driver.Candidate {
	return offer("sample", p, compute.Sample)
}

func (device) NewGenerator(seed uint64) (randdriver.Generator, error) {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	return &generator{source: rand.NewChaCha8(key)}, nil
}

// generator is the standard library's.
type generator struct {
	mu     sync.Mutex // Streams run their work concurrently.
	source *rand.ChaCha8
}

func (g *generator) Words(s driver.Stream, dst driver.Ptr, count int) error {
	return device{}.Go(s, "chacha8", func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		_, err := g.source.Read(hostmem.Slice[byte](dst, 4*count))
		return err
	})
}

func (g *generator) Close() error { return nil }
