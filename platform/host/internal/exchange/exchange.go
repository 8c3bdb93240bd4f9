// Package exchange implements collective operations between the goroutines of one process.
//
// It is stricter than a GPU, so that tests find what would hang or corrupt there: a send always waits for its receive,
// and ranks that disagree about a call get an error.
package exchange

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"sync"

	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// process begins every id, so that one from another process is known.
var process = []byte(rand.Text())

// forming holds the worlds that some ranks have yet to join.
var forming = struct {
	sync.Mutex
	worlds map[collectivedriver.ID]*world
}{worlds: map[collectivedriver.ID]*world{}}

type world struct {
	joined   int
	complete chan struct{}
	gone     []chan struct{} // by rank
	links    sync.Map        // from route to chan message
}

// route keeps point-to-point messages apart from those of collective calls, which a group may interleave.
type route struct {
	from, to   int
	collective bool
}

type message struct {
	call collectivedriver.Call // without its addresses
	data []byte
}

// NewID names a new world.
func NewID() (id collectivedriver.ID) {
	copy(id[copy(id[:], process):], rand.Text())
	return id
}

// Rank is one member of a world.
type Rank struct {
	collectivedriver.Member
	world *world
	// Leave makes the ranks that wait for this one fail.
	Leave func()
}

// Join waits for all of the ranks.
func Join(m collectivedriver.Member) (*Rank, error) {
	if !bytes.HasPrefix(m.ID[:], process) {
		return nil, errs.Unsupported("the host platform joins only tasks of one process, and rank 0 is not among them")
	}
	w := enter(m)
	r := &Rank{Member: m, world: w, Leave: sync.OnceFunc(func() { close(w.gone[m.Rank]) })}
	context.AfterFunc(m.Alive, r.Leave)
	select {
	case <-w.complete:
	case <-m.Alive.Done():
	}
	forming.Lock()
	defer forming.Unlock()
	delete(forming.worlds, m.ID)
	return r, context.Cause(m.Alive)
}

func enter(m collectivedriver.Member) *world {
	forming.Lock()
	defer forming.Unlock()
	w := forming.worlds[m.ID]
	if w == nil {
		w = &world{complete: make(chan struct{})}
		for range m.Size {
			w.gone = append(w.gone, make(chan struct{}))
		}
		forming.worlds[m.ID] = w
	}
	if w.joined++; w.joined == m.Size {
		close(w.complete)
	}
	return w
}

func (w *world) link(r route) chan message {
	// Every rank posts its part of a collective call before it takes any, so those need room.
	room := 0
	if r.collective {
		room = 1
	}
	link, _ := w.links.LoadOrStore(r, make(chan message, room))
	return link.(chan message)
}

func (r *Rank) post(to int, collective bool, m message) error {
	select {
	case r.world.link(route{r.Rank, to, collective}) <- m:
		return nil
	case <-r.world.gone[to]:
		return errGone(to)
	case <-r.Alive.Done():
		return r.Alive.Err()
	}
}

func (r *Rank) take(from int, collective bool) (message, error) {
	link := r.world.link(route{from, r.Rank, collective})
	select {
	case m := <-link:
		return m, nil
	case <-r.Alive.Done():
		return message{}, r.Alive.Err()
	case <-r.world.gone[from]:
	}
	select {
	case m := <-link: // It finished its part before it left.
		return m, nil
	default:
		return message{}, errGone(from)
	}
}

func errGone(rank int) error {
	return fmt.Errorf("rank %d has closed or aborted its communicator", rank)
}
