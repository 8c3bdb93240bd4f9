package cudnn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
)

// form names one way to spell a problem as an operation graph. Which engines serve a graph depends on its exact shape.
// A form is also the part of a candidate's name that comes before the engine.
type form string

// direct has just the operations that the problem has.
const direct form = ""

// quota bounds the candidates of one form. Engines that run a compiler take far longer to try than precompiled ones.
type quota struct {
	form                  form
	precompiled, compiled int
}

// recipe is a problem in one form.
type recipe struct {
	quota
	// spell adds the operations to an empty graph.
	spell func(*network)
	// faithful reports whether an engine keeps to the problem's arithmetic.
	faithful   func(engine) bool
	mayDropNaN bool
	// nondeterministic is for a form whose engines do not say that they are.
	nondeterministic bool
}

// offer returns the likeliest engines for the recipes, or else one candidate that says why there is none.
func (l *Library) offer(problem any, recipes ...recipe) []driver.Candidate {
	var candidates []driver.Candidate
	err := l.use(gpuhost.NoStream, func(h handle) (reasons error) {
		for _, r := range recipes {
			found, err := l.recall(h, problem, r)
			if err != nil {
				logs.Log(logs.Debug, "cuDNN declined a graph", "form", r.form, "problem", problem, "reason", err)
			}
			candidates, reasons = append(candidates, found...), errors.Join(reasons, err)
		}
		return reasons
	})
	if len(candidates) == 0 {
		return declined(cmp.Or(err, errs.Unsupported("cuDNN has no engine for it at the precision that is allowed")))
	}
	return candidates
}

func declined(reason error) []driver.Candidate { return gpuhost.Declined("cudnn", reason) }

// recall spares a problem that comes again, as a network's layers do, the heuristics' time and memory.
// A search that met an error is made again, since the cause may have passed.
func (l *Library) recall(h handle, problem any, r recipe) ([]driver.Candidate, error) {
	key := fmt.Sprintf("%#v %s", problem, r.form)
	if candidates, ok := l.searched.Get(key); ok {
		return candidates, nil
	}
	candidates, err := l.search(h, r)
	if err == nil {
		l.searched.Add(key, candidates)
	}
	return candidates, err
}

// search fills a quota from the main heuristic, and adds to it from the list of engines that serve any shape.
func (l *Library) search(h handle, r recipe) (candidates []driver.Candidate, err error) {
	var a arena
	defer func() { err = errors.Join(err, a.close()) }()
	n := &network{arena: &a}
	r.spell(n)
	graph := n.finish(h)
	if a.err != nil {
		return nil, a.err
	}
	take := func(mode heuristicsMode, q quota, fallback bool) {
		for e := range a.suggestions(graph, mode) {
			room := &q.precompiled
			if e.compiled {
				room = &q.compiled
			}
			c := l.candidate(r, e, fallback)
			listed := slices.ContainsFunc(candidates, func(other driver.Candidate) bool { return other.Name == c.Name })
			if *room > 0 && r.faithful(e) && !listed {
				*room--
				candidates = append(candidates, c)
			}
			if q.precompiled+q.compiled == 0 {
				break
			}
		}
		err, a.err = errors.Join(err, a.err), nil // One heuristic may serve a graph that the other declines.
	}
	take(heuristicsA, r.quota, false)
	if len(candidates) > 0 {
		take(heuristicsFallback, quota{r.form, min(r.precompiled, 1), 0}, true)
	} else {
		take(heuristicsFallback, quota{r.form, min(r.precompiled, 3), min(r.compiled, 1)}, false)
	}
	return candidates, err
}

func (l *Library) candidate(r recipe, e engine, fallback bool) driver.Candidate {
	return driver.Candidate{
		Name:             "cudnn/" + string(r.form) + e.String(),
		Fallback:         fallback,
		Nondeterministic: r.nondeterministic || slices.Contains(e.numerics, noteNondeterministic),
		MayDropNaN:       r.mayDropNaN,
		Build:            func(ctx context.Context, _ driver.Loader) (driver.Operation, error) { return l.build(ctx, r, e) },
	}
}
