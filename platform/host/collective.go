package host

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/rdma"
	"github.com/streamexec/streamexec/platform/host/internal/exchange"
)

var (
	_ collectivedriver.Provider = device{}
	_ driver.Diagnoser          = platform{}
)

// Diagnose lists the network adapters, which belong to the machine and serve either kind of GPU.
func (platform) Diagnose() []driver.Finding { return rdma.Findings() }

func (device) Collectives() (collectivedriver.Backend, error) { return collectives{}, nil }

type collectives struct{}

func (collectives) NewID() (collectivedriver.ID, error) { return exchange.NewID(), nil }

func (collectives) Join(m collectivedriver.Member) (collectivedriver.Communicator, error) {
	rank, err := exchange.Join(m)
	if err != nil {
		return nil, err
	}
	return &communicator{rank: rank}, nil
}

type communicator struct {
	rank *exchange.Rank
	// latest is the end of the last group, which may be on another stream than the next.
	latest *mark
}

func (c *communicator) Enqueue(on driver.Stream, calls []collectivedriver.Call) error {
	s, previous, calls := on.(*stream), c.latest, slices.Clone(calls)
	s.enqueue(task{"collective", func() error {
		if previous != nil {
			_ = previous.wait(context.Background()) // Only the context could fail it.
		}
		c.rank.Run(calls)
		return nil
	}})
	if !s.idle() { // A capturing stream stays idle.
		c.latest = s.mark()
	}
	return nil
}

func (c *communicator) Close() error {
	c.rank.Leave()
	return nil
}
