package cudnn

import (
	"context"
	"errors"
	"sync"
	"unsafe"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/tune/cache"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

// plan is a built engine.
type plan struct {
	lib   *Library
	arena arena
	plan  descriptor
	frame

	// mu guards the plan too, since not every engine lets two threads enqueue it at once.
	mu       sync.Mutex
	pack     descriptor
	ids      []int64
	pointers []driver.Ptr
	scratch  [1]driver.Ptr
}

func (l *Library) build(ctx context.Context, r recipe, e engine) (driver.Operation, error) {
	if err := haste.MayCompile(ctx); err != nil && e.compiled {
		return driver.Operation{}, err
	}
	p := &plan{lib: l}
	var workspace int64
	err := gpuhost.KeepSignals(func() error { // Some engines call NVRTC.
		return l.use(gpuhost.NoStream, func(h handle) error {
			a := &p.arena
			n := &network{arena: a}
			r.spell(n)
			p.frame = n.frame
			p.plan = n.plan(h, e, cache.Plans(ctx))
			workspace = readOne[int64](a, p.plan, attrPlanWorkspace, typeInt64)
			return a.err
		})
	})
	if err != nil {
		return driver.Operation{}, errors.Join(err, p.close())
	}
	for _, b := range p.bindings {
		p.ids = append(p.ids, b.id)
	}
	p.pointers = make([]driver.Ptr, len(p.ids))
	return driver.Operation{Workspace: p.workspace + int(workspace), Run: p.run, Close: p.close}, nil
}

// plan restores an engine that was compiled before, and otherwise builds it. It adds to stored what it compiles.
// Storing only saves time, so a failure of either kind is no error.
func (n *network) plan(h handle, e engine, stored map[string][]byte) descriptor {
	a, name, withHandle := n.arena, "cudnn/"+e.String(), with(attrPlanHandle, typeHandle, h)
	graph := n.finish(h)
	if a.err != nil {
		return 0
	}
	forgive := func() bool {
		err := a.err
		if a.err = nil; err != nil {
			logs.Log(logs.Debug, "cuDNN could not store or restore a plan", "engine", name, "reason", err)
		}
		return err != nil
	}
	if text := stored[name]; len(text) > 0 {
		if d := a.make(kindPlan, withHandle, with(attrPlanJSON, typeChar, text...)); !forgive() {
			return d
		}
		delete(stored, name)
	}
	d := a.make(kindPlan, refs(attrPlanConfig, a.configure(graph, e)), withHandle)
	if e.compiled && a.err == nil {
		size := a.get(d, with[byte](attrPlanJSON, typeChar))
		if text := read(a, d, attrPlanJSON, typeChar, make([]byte, size)); !forgive() {
			stored[name] = text
		}
	}
	return d
}

func (p *plan) base(call *driver.Call, operand int) driver.Ptr {
	switch operand {
	case inWorkspace:
		return call.Workspace
	case inConstants: // They are on the heap, which does not move, and the plan keeps them alive.
		return driver.Ptr(uintptr(unsafe.Pointer(&p.constants[0])))
	}
	return call.Operands[operand]
}

func (p *plan) run(call *driver.Call) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, b := range p.bindings {
		p.pointers[i] = p.base(call, b.operand) + driver.Ptr(b.offset)
	}
	p.scratch[0] = call.Workspace + driver.Ptr(p.workspace)
	for _, f := range p.fills {
		if err := call.Stream.Fill(call.Workspace+driver.Ptr(f.offset), f.word, 4, f.count); err != nil {
			return err
		}
	}
	if p.readsEarly {
		if err := call.Stream.(cu.Barrier).Barrier(); err != nil {
			return err
		}
	}
	return p.lib.use(call.Stream.Handle(), func(h handle) error {
		if err := createDescriptor(kindPack, &p.pack); err != nil {
			return err
		}
		err := p.pack.complete(
			with(attrPackPointers, typePointer, p.pointers...),
			ints(attrPackIDs, p.ids...),
			with(attrPackWorkspace, typePointer, p.scratch[:]...))
		if err == nil {
			err = execute(h, p.plan, p.pack)
		}
		return errors.Join(err, destroyDescriptor(p.pack))
	})
}

func (p *plan) close() error { return p.lib.ctx.Do(p.arena.close) }
