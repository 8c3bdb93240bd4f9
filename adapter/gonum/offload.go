package gonum

import (
	"context"
	"io"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/logs"
)

// problem is all that a plan depends on. Factors and strides are not part of it.
type problem struct {
	routine                    string
	dtype                      executor.DType
	m, n, k                    int
	transposeA, transposeB     bool
	upper, right, unitDiagonal bool
}

// call is one use of a routine.
type call[T float] struct {
	problem
	// operands ends with the output, which is also read if updates is set.
	operands []matrix[T]
	updates  bool
	plan     func(context.Context, *executor.Device) (io.Closer, error)
	run      func(plan io.Closer, operands []*executor.Tensor) error
}

// offload reports whether the device did the call. If not, the operands are as they were.
func (c call[T]) offload(b *BLAS) bool {
	for _, m := range c.operands {
		if !m.valid() {
			return false
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Load() {
		return false
	}
	err := c.execute(context.Background(), b)
	if err == nil {
		b.stats.Offloaded++
		return true
	}
	if b.stats.Failed == 0 {
		logs.Log(logs.Warning, "gonum: the device failed a call, which runs on the CPU", "routine", c.routine, "error", err)
	}
	b.stats.Failed++
	b.stats.Err = err
	return false
}

func (c call[T]) execute(ctx context.Context, b *BLAS) error {
	plan, err := b.plans.Get(c.problem, func() (io.Closer, error) { return c.plan(ctx, b.stream.Device()) })
	if err != nil {
		return err
	}
	last := len(c.operands) - 1
	tensors := make([]*executor.Tensor, len(c.operands))
	for i, m := range c.operands {
		t, err := executor.NewTensor(b.stream, m.shape())
		if err != nil {
			return err
		}
		// Once the output has changed the call must not be repeated, so a failure to free cannot fail it.
		defer func() { _ = t.Free() }()
		tensors[i] = t
		if i < last || c.updates {
			if err := m.upload(b.stream, t); err != nil {
				return err
			}
		}
	}
	if err := c.run(plan, tensors); err != nil {
		return err
	}
	return c.operands[last].download(ctx, b.stream, tensors[last], c.updates)
}
