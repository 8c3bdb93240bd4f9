package gomlx

import (
	"context"
	"runtime"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/notimplemented"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/program"
)

type builder struct {
	notimplemented.Builder
	backend *backend
	name    string
	main    *function
}

func (b *backend) Builder(name string) compute.Builder {
	made := &builder{backend: b, name: name}
	made.main = &function{builder: made, g: lowering{graph.New()}}
	made.main.ErrFn = func(op compute.OpType) error { return unsupported("gomlx: %v is not supported", op) }
	return made
}

func (b *builder) Name() string                                  { return b.name }
func (b *builder) Main() compute.Function                        { return b.main }
func (b *builder) OpShape(v compute.Value) (shapes.Shape, error) { return b.main.Shape(v) }

func (b *builder) NewFunction(name string) (compute.Function, error) {
	return nil, unsupported("gomlx: function %q: a computation has only its main function", name)
}

func (b *builder) DeviceAssignment(devices ...compute.DeviceNum) error {
	if len(devices) != 1 {
		return unsupported("gomlx: a computation runs on one device, not %d", len(devices))
	}
	return errs.In("gomlx", checkDevice(devices[0]))
}

func (b *builder) Compile() (made compute.Executable, err error) {
	err = b.backend.use("compile "+b.name, func() error {
		if !b.main.returned {
			return errs.Invalid("the main function has no results: call Return first")
		}
		p, err := program.Compile(context.Background(), b.backend.dev, b.main.g.Graph, b.backend.options)
		if err != nil {
			return declined(err)
		}
		b.backend.held.Store(p, p.Close)
		e := &executable{backend: b.backend, program: p, name: b.name, parameters: b.main.parameters}
		runtime.AddCleanup(e, b.backend.discard, any(p))
		made = e
		return nil
	})
	return made, err
}
