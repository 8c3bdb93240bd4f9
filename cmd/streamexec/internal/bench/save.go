package bench

import (
	"context"
	"fmt"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/format/npy"
)

// save replays a first run on o, and hands over all that another implementation needs to repeat and check it.
func (r *Runner) save(ctx context.Context, w Workload, prog compiled, o operands, run *executor.CommandBuffer) error {
	arrays := map[string]npy.Array{}
	for i, weight := range w.weights {
		arrays[fmt.Sprint("weight/", i)] = weight
	}
	if err := w.initialise(r.stream, prog.variables); err != nil {
		return err
	}
	for _, t := range o.outputs {
		if err := r.stream.Memset(t.Buffer(), 0xff); err != nil {
			return err
		}
	}
	if err := r.stream.Replay(run); err != nil {
		return err
	}

	tensors := map[string]*executor.Tensor{}
	for i, port := range prog.Inputs() {
		tensors["input/"+port.Name] = o.inputs[i]
	}
	for i, port := range prog.Outputs() {
		tensors["output/"+port.Name] = o.outputs[i]
	}
	for name, t := range prog.variables {
		tensors["variable/"+name] = t
	}
	for name, t := range tensors {
		arrays[name] = npy.Array{Shape: t.Shape(), Data: make([]byte, t.Shape().Size())}
		if err := r.stream.Read(ctx, arrays[name].Data, t.Buffer()); err != nil {
			return err
		}
	}
	return r.Save(arrays)
}
