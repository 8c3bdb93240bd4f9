package compiler

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/compiler/ir"
	"github.com/streamexec/streamexec/internal/tune/frozen"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

const (
	// A family keeps at most mostMembers programs. Their constants may together exceed twice those of the largest
	// by spareBytes, which leaves room for a second form of the weights.
	mostMembers, spareBytes = 256, 32 << 20
)

// Family is the programs for the shapes of one computation. They share their constants and their plans, and those
// that were used last are kept. Each is first planned in haste, and tuned if its shape recurs. Any goroutine may use it.
type Family struct {
	dev  *executor.Device
	opts Options
	// Patient, if it is set before the first call, has each program tuned at once. That suits a computation of one shape.
	Patient bool
	// founding is held while there are no weights to share, so that they are uploaded once.
	founding chan struct{}
	arenas   arenas
	modules  plan.Modules
	stencils atomic.Pointer[[]*ir.Stencil]

	mu      sync.Mutex
	members *simplelru.LRU[string, *member]
	closed  bool
	largest int
	promoter
	// busy counts the calls in progress, which Close waits for.
	busy sync.WaitGroup
}

// member is a program, which is closed once it has been dropped from the family and has no users.
type member struct {
	*Program
	users, runs int
	dropped     bool
	// provisional says that it is yet to be tuned.
	provisional bool
}

// Source makes the graph for one key. It may be called again in the background. Large constants are shared between graphs if their Data is the same memory.
type Source func(context.Context) (*ir.Graph, error)

// NewFamily returns an empty family. Given the options of a program that is itself a member of one, it shares with that.
func NewFamily(dev *executor.Device, opts Options) (*Family, error) {
	if err := opts.check(dev); err != nil {
		return nil, err
	}
	if opts.shared == nil {
		opts.shared = new(shared)
	}
	opts.Dims, opts.Ranges = nil, nil
	opts.Variables, opts.Devices, opts.KeepFloat32 = maps.Clone(opts.Variables), maps.Clone(opts.Devices), slices.Clone(opts.KeepFloat32)
	members, err := simplelru.NewLRU[string, *member](math.MaxInt, nil)
	return &Family{dev: dev, opts: opts, founding: make(chan struct{}, 1), members: members}, err
}

// With calls use with the program for a key, which it compiles from source if it has none. The program stays open until
// use returns, and the work that use enqueued may go on after that. With a nil use it only compiles.
func (f *Family) With(ctx context.Context, key string, source Source, use func(*Program) error) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.busy.Done()
	m, err := f.member(ctx, key, source)
	if err != nil {
		return err
	}
	if use != nil {
		if err = use(m.Program); err == nil {
			f.mu.Lock()
			f.count(key, m, source)
			f.mu.Unlock()
		}
	}
	return errors.Join(err, f.leave(m))
}

var errClosed = errs.Of(executor.ErrClosed, "program is closed")

func (f *Family) enter() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return errClosed
	}
	f.busy.Add(1)
	return nil
}

// find makes the caller a user of the member for a key, if there is one.
func (f *Family) find(key string) (m *member, empty bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m, _ = f.members.Get(key); m != nil {
		m.users++
	}
	return m, f.members.Len() == 0
}

func (f *Family) member(ctx context.Context, key string, source Source) (*member, error) {
	m, empty := f.find(key)
	if empty {
		select {
		case f.founding <- struct{}{}:
			defer func() { <-f.founding }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		m, _ = f.find(key)
	}
	if m != nil {
		return m, nil
	}
	if !f.Patient {
		if ctx = f.modules.InHaste(ctx); !plan.Deterministic(f.opts.Tuning) {
			ctx = haste.Borrowing(ctx)
		}
	}
	p, err := f.compile(ctx, source)
	if err != nil {
		return nil, err
	}
	m = &member{Program: p, users: 1, provisional: !f.Patient && f.provisional(p)}
	if err := closeAll(f.add(key, m)); err != nil {
		return nil, errors.Join(err, f.leave(m))
	}
	return m, nil
}

func (f *Family) compile(ctx context.Context, source Source) (*Program, error) {
	g, err := source(ctx)
	if err != nil {
		return nil, err
	}
	redrawn := false
	if haste.On(ctx) {
		g, redrawn = f.redraw(g)
	}
	p, err := compile(frozen.With(ctx, &f.opts.shared.frozen), f.dev, g, redrawn, f.opts)
	if err == nil {
		p.replayer.arenas = &f.arenas
	}
	return p, err
}

// add returns the programs to close, which have made room for a member.
func (f *Family) add(key string, m *member) (unused []*Program) {
	f.mu.Lock()
	defer f.mu.Unlock()
	drop := func(old *member) {
		if old.dropped = true; old.users == 0 {
			unused = append(unused, old.Program)
		}
	}
	if old, ok := f.members.Peek(key); ok {
		drop(old)
	}
	f.members.Add(key, m)
	f.largest = max(f.largest, m.share.held)
	// Dropping two for each one that is added brings the total down, without knowing what each alone holds.
	excess := max(f.members.Len()-mostMembers, 0)
	if f.opts.shared.bytes(f.dev) > 2*f.largest+spareBytes {
		excess = min(2, f.members.Len()-1)
	}
	for range excess {
		_, old, _ := f.members.RemoveOldest()
		drop(old)
	}
	return unused
}

func (f *Family) leave(m *member) error {
	f.mu.Lock()
	m.users--
	last := m.dropped && m.users == 0
	f.mu.Unlock()
	if last {
		return m.Close()
	}
	return nil
}

func closeAll(programs []*Program) (err error) {
	for _, p := range programs {
		err = errors.Join(err, p.Close())
	}
	return err
}

// Close waits for the calls in progress, and closes the programs.
func (f *Family) Close() (err error) {
	f.mu.Lock()
	was := f.closed
	if f.closed = true; f.idle != nil {
		f.cancel()
	}
	f.mu.Unlock()
	if was {
		return errClosed
	}
	f.busy.Wait()
	for _, m := range f.members.Values() {
		err = errors.Join(err, m.Close())
	}
	f.members.Purge()
	return errors.Join(err, f.modules.Close())
}

// arenas gives the runs of a family arenas of one size, since the pool would keep a block for each size that it meets.
type arenas struct {
	mu   sync.Mutex
	size int
}

// fit returns the size to allocate for an arena. A nil *arenas changes nothing.
func (a *arenas) fit(s *executor.Stream, size int) (int, error) {
	// Smaller arenas cost too little to matter, and so keep their size.
	const worthSharing = 64 << 10
	if a == nil || size < worthSharing || s.Capturing() {
		return size, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if size <= a.size {
		return a.size, nil
	}
	outgrown := a.size > 0
	a.size = size + size/16
	if outgrown {
		return a.size, s.Device().TrimMemory()
	}
	return a.size, nil
}
