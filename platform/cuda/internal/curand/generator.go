package curand

import (
	"context"
	"errors"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/captures"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
	"github.com/streamexec/streamexec/rand/randdriver"
)

type generator struct {
	ctx    cu.Context
	handle handle
	// gate is nil once the state is set up.
	gate *captures.Gate
}

// New returns a seeded generator. cuRAND sets up its state on the stream of the first draw, and waits for the
// whole device as it does, so that draw runs between captures.
func New(ctx cu.Context, seed uint64, gate *captures.Gate) (randdriver.Generator, error) {
	g := &generator{ctx: ctx, gate: gate}
	err := ctx.Do(func() error {
		if err := create(&g.handle, pseudoDefault); err != nil {
			return err
		}
		if err := setSeed(g.handle, seed); err != nil {
			return errors.Join(err, destroy(g.handle))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

func (g *generator) Words(s driver.Stream, dst driver.Ptr, count int) error {
	if g.gate == nil {
		return g.draw(s, dst, count)
	}
	err := g.gate.Between(context.Background(), func() error { return g.draw(s, dst, count) })
	if err == nil {
		g.gate = nil
	}
	return err
}

func (g *generator) draw(s driver.Stream, dst driver.Ptr, count int) error {
	return g.ctx.Do(func() error {
		if err := setStream(g.handle, cu.Stream(s.Handle())); err != nil {
			return err
		}
		return generate(g.handle, dst, uint64(count))
	})
}

// Close first makes the generator forget its last stream, which may be gone.
func (g *generator) Close() error {
	return g.ctx.Do(func() error { return errors.Join(setStream(g.handle, 0), destroy(g.handle)) })
}
