package exchange

import (
	"bytes"
	"sync"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
)

// Run performs a group of calls. A failure aborts the rank.
func (r *Rank) Run(calls []collectivedriver.Call) {
	// The calls on one route keep their order, and the routes progress together.
	lanes := map[route][]collectivedriver.Call{}
	for _, call := range calls {
		lane := route{collective: true}
		switch call.Kind {
		case collectivedriver.Send:
			lane = route{from: -1, to: call.Peer}
		case collectivedriver.Recv:
			lane = route{from: call.Peer, to: -1}
		}
		lanes[lane] = append(lanes[lane], call)
	}
	var running sync.WaitGroup
	for _, lane := range lanes {
		running.Go(func() {
			for i := 0; i < len(lane) && r.Alive.Err() == nil; i++ {
				if err := r.perform(lane[i]); err != nil {
					r.Abort(err)
				}
			}
		})
	}
	running.Wait()
}

func (r *Rank) perform(call collectivedriver.Call) error {
	size := call.Count * call.DType.Size()
	switch call.Kind {
	case collectivedriver.Send:
		return r.post(call.Peer, false, message{data: bytes.Clone(hostmem.Slice[byte](call.Src, size))})
	case collectivedriver.Recv:
		m, err := r.take(call.Peer, false)
		if err == nil && len(m.data) != size {
			return errs.Invalid("rank %d sent %d bytes to a receive of %d", call.Peer, len(m.data), size)
		}
		copy(hostmem.Slice[byte](call.Dst, size), m.data)
		return err
	}
	parts, err := r.gather(call, r.contribution(call, size))
	if err != nil {
		return err
	}
	switch dst := hostmem.Slice[byte](call.Dst, size); call.Kind {
	case collectivedriver.Broadcast:
		if r.Rank != call.Peer {
			copy(dst, parts[call.Peer])
		}
	case collectivedriver.AllGather:
		for rank, part := range parts {
			copy(hostmem.Slice[byte](call.Dst, size*r.Size)[rank*size:], part)
		}
	case collectivedriver.ReduceScatter:
		for rank := range parts {
			parts[rank] = parts[rank][r.Rank*size:][:size]
		}
		fallthrough
	default:
		reducers[call.DType](call.Reduction, dst, parts)
	}
	return nil
}

func (r *Rank) contribution(call collectivedriver.Call, size int) []byte {
	switch {
	case call.Kind == collectivedriver.ReduceScatter:
		size *= r.Size
	case call.Kind == collectivedriver.Broadcast && call.Peer == r.Rank:
		call.Src = call.Dst
	}
	return bytes.Clone(hostmem.Slice[byte](call.Src, size))
}

// gather returns every rank's data.
func (r *Rank) gather(call collectivedriver.Call, data []byte) ([][]byte, error) {
	call.Src, call.Dst = 0, 0
	parts := make([][]byte, r.Size)
	for rank := range parts {
		if err := r.post(rank, true, message{call, data}); err != nil {
			return nil, err
		}
	}
	for rank := range parts {
		m, err := r.take(rank, true)
		if err != nil {
			return nil, err
		}
		if m.call != call {
			return nil, errs.Invalid("rank %d made a call of another kind, size, type, reduction or root", rank)
		}
		parts[rank] = m.data
	}
	return parts, nil
}
