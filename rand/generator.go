// Package rand fills tensors with random numbers on a stream. They are not fit for cryptography.
//
// A [Generator] supplies random bits, and a [Sampler] is a plan that turns them into values of one shape and one
// [Distribution]. The usual generator is Philox4x32-10, whose whole state is a [Position] in device memory. So a
// replayed command buffer draws fresh numbers each time, and a position gives the same bits on every platform. It also
// gives the same values of [Bernoulli], and of [Uniform] from 0 to 1. Other values may differ in their rounding.
package rand

import (
	"context"
	"errors"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/rand/randdriver"
)

const generatorName = "rand: generator"

// Position is a place in Philox's output, which comes in blocks of 128 bits.
type Position struct {
	// Seed is the key.
	Seed uint64
	// Sequence is the high half of the counter. Workers that share a seed can each take a sequence of their own.
	Sequence uint64
	// Offset is the low half of the counter. It counts blocks, and each draw advances it past all that it touched.
	Offset uint64
}

// Generator is a source of random bits on one device. Drawing changes it, so as with any tensor that is written,
// its uses on different streams must be ordered by events.
type Generator struct {
	dev *executor.Device
	// It has one or the other.
	state  *executor.Tensor
	vendor *executor.Operation
}

// NewPhilox enqueues making a Philox4x32-10 generator.
func NewPhilox(s *executor.Stream, at Position) (*Generator, error) {
	state, err := executor.Upload(s, at.words(), 3)
	if err != nil {
		return nil, errs.In(generatorName, err)
	}
	return &Generator{dev: state.Device(), state: state}, nil
}

func (p Position) words() []uint64 { return []uint64{p.Seed, p.Sequence, p.Offset} }

// NewVendor returns a generator that takes its bits from the platform's own library: the default generator of cuRAND or
// rocRAND, or math/rand/v2's ChaCha8 on the host. The library keeps the state, so this generator has no [Position],
// and refuses to be captured in a command buffer, where it might repeat itself.
func NewVendor(dev *executor.Device, seed uint64) (*Generator, error) {
	if dev == nil {
		return nil, errs.Invalid("%s: device is nil", generatorName)
	}
	provider, ok := dev.Driver().(randdriver.GeneratorProvider)
	if !ok {
		return nil, errs.Unsupported("%s: %v has no generator of its own: use NewPhilox", generatorName, dev)
	}
	g := &Generator{dev: dev}
	err := dev.Do(func() error {
		source, err := provider.NewGenerator(seed)
		if err != nil {
			return err
		}
		if g.vendor, err = dev.NewOperation(generatorName, wordsOf(source)); err != nil {
			return errors.Join(err, source.Close())
		}
		return nil
	})
	if err != nil {
		return nil, errs.In(generatorName, err)
	}
	return g, nil
}

// wordsOf returns an operation that fills its operand with as many words as its scalar says.
func wordsOf(source randdriver.Generator) driver.Operation {
	var mu sync.Mutex
	return driver.Operation{Close: source.Close, Run: func(c *driver.Call) error {
		mu.Lock()
		defer mu.Unlock()
		return source.Words(c.Stream, c.Operands[0], int(c.Scalars[0]))
	}}
}

// State returns the tensor that holds a Philox generator's seed, sequence and offset as three U64, for dropout and for
// users' own kernels. It belongs to the generator. A vendor's generator has none, and returns nil.
func (g *Generator) State() *executor.Tensor { return g.state }

func (g *Generator) check() error {
	if g == nil || g.dev == nil {
		return errs.Invalid("the generator must come from NewPhilox or NewVendor")
	}
	return nil
}

func (g *Generator) checkPhilox() error {
	if err := g.check(); err != nil {
		return errs.In(generatorName, err)
	}
	if g.state == nil {
		return errs.Unsupported("%s: only a generator from NewPhilox has a position", generatorName)
	}
	return nil
}

// Position waits for the stream, and returns where the next draw will start.
func (g *Generator) Position(ctx context.Context, s *executor.Stream) (Position, error) {
	if err := g.checkPhilox(); err != nil {
		return Position{}, err
	}
	words, err := executor.Download[uint64](ctx, s, g.state)
	if err != nil {
		return Position{}, errs.In(generatorName, err)
	}
	return Position{Seed: words[0], Sequence: words[1], Offset: words[2]}, nil
}

// Seek enqueues moving the generator to a position.
func (g *Generator) Seek(s *executor.Stream, to Position) error {
	if err := g.checkPhilox(); err != nil {
		return err
	}
	return errs.In(generatorName, executor.Write(s, g.state, to.words()))
}

// Close releases the generator, once the work that uses it has finished.
func (g *Generator) Close() error {
	if err := g.check(); err != nil {
		return errs.In(generatorName, err)
	}
	if g.state == nil {
		return g.vendor.Close()
	}
	return errs.In(generatorName, g.state.Free())
}
