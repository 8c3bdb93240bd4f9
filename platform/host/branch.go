package host

import (
	"errors"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
)

// branch records tasks that a replay runs on a goroutine of their own.
type branch struct {
	trunk *stream
	side  stream
	// from is how many tasks the trunk had recorded at the fork.
	from     int
	recorded *commandBuffer
}

func (s *stream) NewBranch() (driver.Branch, error) { return &branch{trunk: s}, nil }

func (b *branch) Stream() driver.Stream { return &b.side }

func (b *branch) Fork() error {
	b.trunk.mu.Lock()
	defer b.trunk.mu.Unlock()
	b.from, b.recorded = len(b.trunk.capturing.tasks), &commandBuffer{}
	b.side.divert(b.recorded)
	return nil
}

// Join folds all that both streams recorded since the fork into one task.
func (b *branch) Join() error {
	b.side.divert(&commandBuffer{})
	b.trunk.mu.Lock()
	defer b.trunk.mu.Unlock()
	cb, side := b.trunk.capturing, b.recorded
	trunk := &commandBuffer{tasks: slices.Clone(cb.tasks[b.from:])}
	cb.folded += len(trunk.tasks) + side.Launches() - 1
	cb.tasks = append(cb.tasks[:b.from], task{"fork", func() error {
		if b.trunk.late {
			// The opposite of the order in which they were enqueued.
			return errors.Join(side.replay(), trunk.replay())
		}
		done := make(chan error, 1)
		go func() {
			err := errors.New("a branch called runtime.Goexit")
			defer func() { done <- err }()
			err = side.replay()
		}()
		return errors.Join(trunk.replay(), <-done)
	}})
	return nil
}

func (*branch) Close() error { return nil }
