package gomlx

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/notimplemented"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/internal/base/errs"
)

type builder struct {
	notimplemented.Builder
	backend *backend
	name    string
	main    *function
	// named lists the names of its functions.
	named []string
	count atomic.Int64
	// replicas is how many devices run it together. assigned are those, or is nil for the default.
	replicas int
	assigned []*device
}

func (b *backend) Builder(name string) compute.Builder {
	made := &builder{backend: b, name: name, named: []string{compute.MainName}, replicas: 1}
	made.main = made.newFunction(compute.MainName, nil)
	return made
}

func (b *builder) Name() string           { return b.name }
func (b *builder) Main() compute.Function { return b.main }

// next numbers the values and operations of all its functions in the order of their making.
func (b *builder) next() int { return int(b.count.Add(1)) }

func (b *builder) OpShape(given compute.Value) (shapes.Shape, error) {
	v, ok := given.(*value)
	if !ok || v == nil || v.owner.builder != b {
		return shapes.Invalid(), errs.Invalid("gomlx: a %T is not a value of this builder", given)
	}
	return v.shape.Clone(), nil
}

func (b *builder) NewFunction(name string) (compute.Function, error) {
	if b.backend.IsFinalized() {
		return nil, errs.In("gomlx", compute.ErrBackendFinalized)
	}
	if name == "" || slices.Contains(b.named, name) {
		return nil, errs.Invalid("gomlx: a new function needs a name that no other has, but has %q", name)
	}
	b.named = append(b.named, name)
	return b.newFunction(name, nil), nil
}

func (b *builder) DistributedSPMD(replicas int) error {
	if have := b.backend.NumDevices(); replicas < 1 || replicas > have {
		return errs.Invalid("gomlx: a computation cannot run on %d devices: the back end has %d", replicas, have)
	}
	b.replicas = replicas
	return nil
}

func (b *builder) DistributedAutoSharding(...compute.Mesh) error { return errs.In("gomlx", errSharded) }

func (b *builder) DeviceAssignment(numbers ...compute.DeviceNum) error {
	var assigned []*device
	for _, n := range numbers {
		d, err := b.backend.device(n)
		if err != nil {
			return errs.In("gomlx", err)
		}
		if slices.Contains(assigned, d) {
			return errs.Invalid("gomlx: device %d is assigned twice", n)
		}
		assigned = append(assigned, d)
	}
	b.assigned = assigned
	return nil
}

// Compile compiles what it can: a computation whose shapes are static, for its first device. One with variables
// waits for its first run, which shows those that it can fix.
func (b *builder) Compile() (compute.Executable, error) {
	e := &executable{backend: b.backend, name: b.name, main: b.main, assigned: b.assigned, programs: newPrograms(b.backend)}
	if e.assigned == nil && b.replicas > 1 {
		e.assigned = b.backend.devices[:b.replicas]
	}
	err := b.backend.use("compile "+b.name, func() error {
		if b.main.results == nil {
			return errs.Invalid("the main function has no results: call Return first")
		}
		if e.assigned != nil && len(e.assigned) != b.replicas {
			return errs.Invalid("%d devices are assigned to a computation that runs on %d", len(e.assigned), b.replicas)
		}
		first := e.programs.planOf(b.main).steps[0]
		b.backend.held.Store(e.programs, b.backend.closer(e.programs))
		runtime.AddCleanup(e, b.backend.discard, any(e.programs))
		if e.variables = variablesOf(b.main, e.programs); len(e.variables) > 0 {
			e.watches = each(b.backend.devices, func(*device) *watch { return &watch{seen: make([]sighting, len(b.main.parameters))} })
			return nil
		}
		return e.programs.prepare(first, slices.Concat(e.assigned, b.backend.devices)[0])
	})
	if err != nil {
		e.Finalize()
		return nil, err
	}
	return e, nil
}

// closer returns what releases a computation's programs, and those of its fixings.
func (b *backend) closer(p *programs) func() error {
	return func() error {
		err := p.close()
		for _, d := range b.devices {
			err = errors.Join(err, d.fixings.endIf(func(f *fixing) bool { return f.programs.general == p }))
		}
		return err
	}
}
