package gomlx

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
)

type executable struct {
	backend  *backend
	name     string
	main     *function
	programs *programs
	// assigned is nil if it runs on any one device.
	assigned []*device
	// variables are the places of the parameters that may be fixed. If there are any, each device has a watch.
	variables []int
	watches   []*watch
}

func (e *executable) Finalize() { e.backend.discard(e.programs) }

func (e *executable) Inputs() ([]string, []shapes.Shape) {
	return slices.Clone(e.main.names), shapesOf(e.main.parameters)
}

func (e *executable) Outputs() []shapes.Shape { return shapesOf(e.main.results) }

// Execute only enqueues the work, unless a size or a branch depends on its results. Reading a result waits for it.
func (e *executable) Execute(inputs []compute.Buffer, donate []bool, n compute.DeviceNum) (outputs []compute.Buffer, err error) {
	defer runtime.KeepAlive(e)
	defer runtime.KeepAlive(inputs)
	err = e.backend.use("execute "+e.name, func() (err error) {
		devices := e.assigned
		if devices == nil {
			d, err := e.backend.device(n)
			if err != nil {
				return err
			}
			devices = []*device{d}
		}
		outputs, err = e.runOn(devices, inputs, donate)
		return err
	})
	// A donation holds even if the run failed.
	for i, donated := range donate[:min(len(donate), len(inputs))] {
		if buf, ok := inputs[i].(*buffer); ok && buf != nil && donated {
			_ = buf.Finalize() // The run's own error, if there is one, is the one that explains.
		}
	}
	return outputs, err
}

func (e *executable) runOn(devices []*device, inputs []compute.Buffer, donate []bool) (outputs []compute.Buffer, err error) {
	count := len(e.main.parameters)
	switch {
	case len(inputs) != count*len(devices):
		return nil, errs.Invalid("there are %d inputs, but it takes %d on each of %d devices", len(inputs), count, len(devices))
	case len(donate) != 0 && len(donate) != len(inputs):
		return nil, errs.Invalid("there are %d inputs, but donate has %d flags", len(inputs), len(donate))
	}
	runs, args := make([]*run, len(devices)), make([]tensors, len(devices))
	for rank, d := range devices {
		buffers, err := e.admit(d, inputs[rank*count:][:count])
		if err != nil {
			return nil, err
		}
		args[rank] = each(buffers, func(buf *buffer) *executor.Tensor { return buf.tensor })
		runs[rank] = &run{device: d, ctx: context.Background(), programs: e.programs, rank: rank}
		if len(donate) > 0 {
			runs[rank].donated = e.spare(args[rank], donate[rank*count:])
		}
		if e.watches != nil {
			runs[rank].fixing = e.watches[d.number].choose(e, d, buffers, func(i int) bool { return len(donate) > 0 && donate[rank*count+i] })
		}
	}
	results, err := together(runs, func(r *run) (tensors, error) { return r.call(e.main, nil, args[r.rank]) })
	if err != nil {
		return nil, err
	}
	for rank, r := range runs {
		for i, t := range results[rank] {
			if len(r.donated) > 0 {
				if at := slices.Index(args[rank], t); at >= 0 {
					inputs[rank*count+at].(*buffer).giveUp()
					_ = r.fixings.forget(t) // The results do not depend on it.
				}
			}
			outputs = append(outputs, e.backend.adopt(r.device, t, heldShape(t.Shape(), e.main.results[i].shape)))
		}
	}
	return outputs, nil
}

// admit checks the inputs for one device.
func (e *executable) admit(d *device, inputs []compute.Buffer) (args []*buffer, err error) {
	sizes := shapes.AxisBindings{}
	for i, given := range inputs {
		want := e.main.parameters[i].shape
		buf, err := e.backend.own(given)
		switch {
		case err != nil:
		case buf.finalized.Load():
			err = errFinalizedBuffer
		case buf.device != d:
			err = errs.Invalid("it is on device %d, but the computation runs on device %d", buf.device.number, d.number)
		case buf.shape.DType != want.DType:
			err = errs.Invalid("it is %v, but must be %v", buf.shape, want)
		case !slices.Equal(want.Dimensions, buf.shape.Dimensions):
			err = invalid(sizes.Extract(want, buf.shape))
		}
		if err != nil {
			return nil, fmt.Errorf("input %d, %q: %w", i, e.main.names[i], err)
		}
		args = append(args, buf)
	}
	return args, nil
}

// spare returns the donated parameters that the last step could update in place, and whose tensors no other has.
func (e *executable) spare(args tensors, donate []bool) map[*value]bool {
	steps := e.programs.plans[e.main].steps
	last, spare := steps[len(steps)-1], map[*value]bool{}
	for _, input := range last.patched {
		v := last.inputs[input]
		i := slices.Index(e.main.parameters, v)
		if donate[i] && !slices.Contains(args[:i], args[i]) && !slices.Contains(args[i+1:], args[i]) {
			spare[v] = true
		}
	}
	return spare
}
