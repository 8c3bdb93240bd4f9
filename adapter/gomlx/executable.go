package gomlx

import (
	"context"
	"runtime"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/program"
)

type executable struct {
	backend *backend
	program *program.Program
	name    string
	// parameters holds GoMLX's names, which need not be unique as a graph's must.
	parameters []string
}

func (e *executable) Finalize() { e.backend.discard(e.program) }

func (e *executable) Inputs() ([]string, []shapes.Shape) {
	return slices.Clone(e.parameters), portShapes(e.program.Inputs())
}

func (e *executable) Outputs() []shapes.Shape { return portShapes(e.program.Outputs()) }

func portShapes(ports []program.Port) []shapes.Shape {
	return each(ports, func(p program.Port) shapes.Shape { return fromShape(p.Shape) })
}

// Execute only enqueues the program. Reading a result waits for it.
func (e *executable) Execute(inputs []compute.Buffer, donate []bool, n compute.DeviceNum) (outputs []compute.Buffer, err error) {
	defer runtime.KeepAlive(e)
	defer runtime.KeepAlive(inputs)
	err = e.backend.use("execute "+e.name, func() error {
		if len(donate) != 0 && len(donate) != len(inputs) {
			return errs.Invalid("there are %d inputs, but donate has %d flags", len(inputs), len(donate))
		}
		if err := checkDevice(n); err != nil {
			return err
		}
		outputs, err = e.run(inputs)
		return err
	})
	// A donation holds even if the run failed.
	for i, donated := range donate[:min(len(donate), len(inputs))] {
		if buf, ok := inputs[i].(*buffer); ok && donated {
			buf.backend.discard(buf.tensor)
		}
	}
	return outputs, err
}

func (e *executable) run(inputs []compute.Buffer) ([]compute.Buffer, error) {
	b := e.backend
	in := make([]*executor.Tensor, len(inputs))
	for i, given := range inputs {
		buf, err := b.own(given)
		if err != nil {
			return nil, errs.Invalid("input %d: %w", i, err)
		}
		in[i] = buf.tensor
	}
	out, err := e.program.NewOutputs(b.stream)
	if err != nil {
		return nil, err
	}
	if err := e.program.Run(context.Background(), b.stream, in, out); err != nil {
		for _, t := range out {
			_ = t.Free() // The first error is the one that explains.
		}
		return nil, err
	}
	return each(out, func(t *executor.Tensor) compute.Buffer { return b.adopt(t) }), nil
}
