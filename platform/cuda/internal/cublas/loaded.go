package cublas

import (
	"context"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
)

// An algorithm suits a product whose rows are within nearRatio of those that it was chosen for. It is slow on more than
// mostRatio times as many.
const nearRatio, mostRatio = 2, 4

var (
	errUnloaded = errs.Unsupported("its kernel would have to be loaded, which waits until these sizes recur")
	errNoHaste  = errs.Unsupported("it was chosen for other sizes")
)

// loaded remembers the algorithms that have run in haste, for each matrix of weights. The library has hundreds of
// kernels, and takes milliseconds to load each at its first launch, so a new shape borrows those of earlier ones.
type loaded struct {
	mu   sync.Mutex
	uses map[product][]usage
}

// usage is an algorithm, and the rows that it was chosen for.
type usage struct {
	algorithm
	name string
	rows int
}

// anyRows returns what is left of a product without its rows.
func (p product) anyRows() product {
	p.n, p.right.columns, p.out.columns, p.thorough = 0, 0, 0, false
	return p
}

// borrows reports whether there are only as many products like p as the model has weights.
func (p product) borrows() bool { return p.weights && p.batch == 1 && p.right.op == asStored }

func (u usage) ratio(rows int) float64 {
	return float64(max(u.rows, rows)) / float64(min(u.rows, rows))
}

// noting returns an operation that is noted once it has run.
func (l *loaded) noting(op driver.Operation, p product, u usage) driver.Operation {
	run, note := op.Run, sync.OnceFunc(func() { l.note(p, u) })
	op.Run = func(call *driver.Call) error {
		defer note()
		return run(call)
	}
	return op
}

func (l *loaded) note(p product, u usage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.uses[p.anyRows()]
	if slices.ContainsFunc(known, func(old usage) bool { return old.name == u.name && old.ratio(u.rows) <= nearRatio }) {
		return
	}
	if l.uses == nil {
		l.uses = map[product][]usage{}
	}
	l.uses[p.anyRows()] = append(known, u)
}

// loan is what a product may borrow.
type loan struct {
	known []usage
	// nearest has no name if none will do.
	nearest usage
	near    bool
}

func (l *loaded) loanFor(p product) (o loan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o.known = l.uses[p.anyRows()]
	for _, u := range o.known {
		if p.n <= mostRatio*u.rows && (o.nearest.name == "" || u.ratio(p.n) < o.nearest.ratio(p.n)) {
			o.nearest, o.near = u, u.ratio(p.n) <= nearRatio
		}
	}
	return o
}

// spares reports whether to pass over an algorithm for the borrowed one.
func (o loan) spares(ctx context.Context, name string) bool {
	if !haste.Borrows(ctx) || o.nearest.name == "" || slices.ContainsFunc(o.known, func(u usage) bool { return u.name == name }) {
		return false
	}
	return o.near || !haste.MayLoad(ctx)
}

// unlessBorrowing makes a candidate whose kernel cannot be known give way in haste.
func unlessBorrowing(c driver.Candidate) driver.Candidate {
	build := c.Build
	c.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		if haste.Borrows(ctx) {
			return driver.Operation{}, errUnloaded
		}
		return build(ctx, load)
	}
	return c
}
