package plan

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/internal/tune/jit"
)

func (t *tuner) buildAll(ctx context.Context, tier []*entry) {
	if len(tier) == 1 {
		t.build(ctx, tier[0])
		return
	}
	var builders sync.WaitGroup
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	for _, e := range tier {
		slots <- struct{}{}
		builders.Go(func() {
			defer func() { <-slots }()
			t.build(ctx, e)
		})
	}
	builders.Wait()
}

// build reports whether the entry now has an operation.
func (t *tuner) build(ctx context.Context, e *entry) bool {
	if e.result.Err != nil {
		return false
	}
	if e.result.Err = ctx.Err(); e.result.Err != nil {
		return false
	}
	e.result.Err = t.dev.Do(func() error {
		op, err := t.buildOperation(ctx, e)
		// Modules and the vendors' plans take memory from the device, which the pool's cache may have filled.
		if errors.Is(err, executor.ErrOutOfMemory) && t.dev.TrimMemory() == nil {
			op, err = t.buildOperation(ctx, e)
		}
		if err != nil {
			return err
		}
		e.result.Workspace = op.Workspace
		if op.Workspace > t.workspaceLimit {
			err = errs.Unsupported("it needs %d bytes of workspace, over the limit of %d", op.Workspace, t.workspaceLimit)
		} else {
			e.op, err = t.dev.NewOperation(t.problem.Name, e.hold(op))
		}
		if err != nil {
			return errors.Join(err, op.Close())
		}
		return nil
	})
	return e.op != nil
}

// buildOperation returns an operation whose Close also unloads the modules that the candidate loaded.
func (t *tuner) buildOperation(ctx context.Context, e *entry) (driver.Operation, error) {
	var closers []func() error
	closeAll := func() (err error) {
		for _, closer := range slices.Backward(closers) {
			err = errors.Join(err, closer())
		}
		return err
	}
	dev, stored := t.dev.Driver(), e.solution.Plans
	e.solution = cache.Solution{Candidate: e.Name, Plans: map[string][]byte{}}
	maps.Copy(e.solution.Plans, stored)
	op, err := e.Build(cache.WithPlans(ctx, e.solution.Plans), func(ctx context.Context, src driver.Source) (module driver.Module, err error) {
		var key cache.KernelKey
		load := func() (module driver.Module, err error) {
			key, err = jit.Load(ctx, dev, t.cache, src, func(image []byte) (err error) {
				module, err = dev.(driver.Compiler).LoadModule(image)
				return err
			})
			return module, err
		}
		if err := haste.MayCompile(ctx); err != nil {
			return nil, err
		}
		if shared, ok := ctx.Value(modulesKey{}).(*Modules); ok && haste.On(ctx) {
			module, err = shared.open(t.dev, src, load)
		} else {
			module, err = load()
		}
		if _, missing := errors.AsType[*driver.LibraryError](err); missing {
			t.compilerMissing.Store(true)
		}
		if err != nil {
			return nil, err
		}
		if closers = append(closers, module.Close); key.Name != "" {
			e.solution.Kernels = append(e.solution.Kernels, key.Generic())
		}
		return module, nil
	})
	if err != nil {
		return op, errors.Join(err, closeAll())
	}
	if op.Close != nil {
		closers = append(closers, op.Close)
	}
	op.Close = closeAll
	return op, nil
}
