package rendezvous

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// Listen opens one address, and refuses a name that turns out to mean all of them.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("rank 0 needs a free port on one of its own addresses: %w", err)
	}
	if listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		return nil, errors.Join(errs.Invalid("address %q stands for every interface: name one", address), listener.Close())
	}
	return listener, nil
}

// room holds the guests that wait for the id.
type room struct {
	Meeting
	full chan struct{}

	mu      sync.Mutex
	seats   map[int]net.Conn // by rank
	shut    bool             // the seats no longer change
	refusal string           // the latest
}

// Host waits for every other rank, gives them a new id, and closes the listener.
// The id is made last, because making one starts a server in the vendor's library that ends only when all have joined.
func (m Meeting) Host(ctx context.Context, listener net.Listener, newID func() (collectivedriver.ID, error)) (collectivedriver.ID, error) {
	r := &room{Meeting: m, full: make(chan struct{}), seats: map[int]net.Conn{}}
	// The connections outlast ctx, so that the guests can be told that it ended.
	open, leave := context.WithCancel(context.WithoutCancel(ctx))
	var serving sync.WaitGroup
	defer serving.Wait()
	defer leave()
	broken := make(chan error, 1)
	serving.Go(func() { broken <- r.accept(open, listener, &serving) })

	var err error
	select {
	case <-r.full:
	case <-ctx.Done():
		err = ctx.Err()
	case err = <-broken:
	}
	// A guest that goes straight on to the next meeting at this address must not find this one.
	_ = listener.Close()
	absent := r.close()
	if err != nil {
		_ = r.tell(answer{Verdict: incomplete})
		return collectivedriver.ID{}, fmt.Errorf("at %s, %s: %w", listener.Addr(), absent, err)
	}
	id, err := newID()
	if err != nil {
		_ = r.tell(answer{Verdict: noID})
		return id, err
	}
	return id, r.tell(answer{admitted, id})
}

func (r *room) accept(open context.Context, listener net.Listener, serving *sync.WaitGroup) error {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			serving.Go(func() {
				defer closeWith(open, conn)()
				r.serve(conn)
			})
		case errors.Is(err, net.ErrClosed) || open.Err() != nil:
			return err
		default:
			// Strangers may hold every descriptor, but only until patience runs out.
			time.Sleep(10 * time.Millisecond)
		}
	}
}

func (r *room) serve(conn net.Conn) {
	g, h := greeting{Magic: magic}, hello{}
	_, _ = rand.Read(g.Nonce[:]) // It never fails.
	if conn.SetDeadline(time.Now().Add(patience)) != nil || send(conn, g) != nil || receive(conn, &h) != nil || h.Claim.Magic != magic {
		return
	}
	rank := int(h.Claim.Rank)
	if v := r.seat(conn, rank, r.judge(g, h)); v != admitted {
		_ = send(conn, answer{Verdict: v})
		return
	}
	// A guest says nothing more, so this returns when it hangs up. Its seat is then free for its restart.
	_ = conn.SetReadDeadline(time.Time{})
	_, _ = conn.Read(make([]byte, 1))
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.shut {
		delete(r.seats, rank)
	}
}

func (r *room) seat(conn net.Conn, rank int, v verdict) verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case v != admitted:
	case r.seats[rank] != nil:
		v = rankTaken
	case r.shut:
		v = incomplete
	default:
		if r.seats[rank] = conn; len(r.seats) == r.Size-1 {
			r.shut = true
			close(r.full)
		}
		return admitted
	}
	r.refusal = fmt.Sprintf(" (%s was turned away: %v)", conn.RemoteAddr(), v)
	return v
}

// close fixes the seats, and describes those that are empty.
func (r *room) close() string {
	const mostNamed = 16
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shut = true
	var absent []int
	for rank := 1; rank < r.Size && len(absent) < mostNamed; rank++ {
		if r.seats[rank] == nil {
			absent = append(absent, rank)
		}
	}
	return fmt.Sprintf("%d of %d tasks came, and not ranks %v%s", len(r.seats)+1, r.Size, absent, r.refusal)
}

func (r *room) tell(a answer) (first error) {
	deadline := time.Now().Add(patience)
	for rank, conn := range r.seats {
		if err := errors.Join(conn.SetWriteDeadline(deadline), send(conn, a)); err != nil && first == nil {
			first = fmt.Errorf("rank %d left: %w", rank, err)
		}
	}
	return first
}
