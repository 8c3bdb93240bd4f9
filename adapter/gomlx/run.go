package gomlx

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/logs"
	"github.com/streamexec/streamexec/internal/compiler"
)

type tensors = []*executor.Tensor

// frame holds the tensors of values.
type frame map[*value]*executor.Tensor

func (f frame) of(values []*value) tensors {
	return each(values, func(v *value) *executor.Tensor { return f[v] })
}

// run is one execution on one device.
type run struct {
	*device
	ctx      context.Context
	programs *programs
	// fixing, unless it is nil, has better programs for this run's variables.
	fixing *fixing
	// team is nil for a run that is on its own. Otherwise this is its member of that rank.
	team *team
	rank int
	// donated holds the inputs that the main function may overwrite, and return among its results.
	donated map[*value]bool
}

// call runs a function inside the frame of an outer one, if it has any. The caller owns the results.
func (r *run) call(f *function, outer frame, args tensors) (results tensors, err error) {
	values, steps := make(frame, len(outer)+len(args)), r.programs.plans[f].steps
	maps.Copy(values, outer)
	for i, v := range f.parameters {
		values[v] = args[i]
	}
	var temporary tensors
	defer func() { err = errors.Join(err, free(temporary)) }()
	for _, s := range steps[:len(steps)-1] {
		var outputs tensors
		if s.steered != nil {
			outputs, err = s.steered.steering.run(r, values, values.of(s.steered.steering.args))
		} else {
			outputs, err = r.launch(s, values, nil)
		}
		if err != nil {
			return nil, err
		}
		temporary = append(temporary, outputs...)
		for i, v := range s.outputs {
			values[v] = outputs[i]
		}
	}
	return r.launch(steps[len(steps)-1], values, r.donated)
}

// launch enqueues a step's program.
func (r *run) launch(s *step, values frame, donated map[*value]bool) (outputs tensors, err error) {
	inputs := values.of(s.inputs)
	v := variant{step: s, shapes: map[*value]executor.Shape{}, numbers: map[*value]int{}, donated: map[int]int{}}
	for i, input := range s.inputs {
		if input.shape.IsDynamic() {
			v.shapes[input] = inputs[i].Shape()
		}
	}
	for _, number := range s.numbers {
		if v.numbers[number], err = r.read(values[number]); err != nil {
			return nil, err
		}
	}
	for output, input := range s.patched {
		if donated[s.inputs[input]] {
			v.donated[output] = input
		}
	}
	var final error
	err = r.collecting(func() error {
		return r.with(v, inputs, func(p *compiler.Program, taken tensors) (err error) {
			if outputs, err = p.NewOutputs(r.stream); err != nil {
				return err
			}
			if err = p.Run(r.ctx, r.stream, taken, outputs); err != nil {
				if err = errors.Join(err, free(outputs)); len(v.donated) > 0 {
					final, err = err, nil // An input may have changed, so there is no second try.
				}
				return err
			}
			for output, input := range v.donated {
				if p.InPlace(strconv.Itoa(output)) {
					err = errors.Join(err, outputs[output].Free())
					outputs[output] = inputs[input]
				}
			}
			return err
		})
	})
	return outputs, errors.Join(err, final)
}

// with calls use with the best program for a variant, and the inputs which that takes.
func (r *run) with(v variant, inputs tensors, use func(*compiler.Program, tensors) error) error {
	if f := r.fixing; f != nil {
		var taken tensors
		for i, input := range v.inputs {
			if f.programs.fixed[input] == nil {
				taken = append(taken, inputs[i])
			}
		}
		used := false
		err := f.programs.with(r.ctx, v, r.device, func(p *compiler.Program) error {
			if used = r.fixings.claim(f, p.Report.ConstantBytes); !used {
				return executor.ErrOutOfMemory
			}
			return use(p, taken)
		})
		if used {
			return err
		}
		logs.Log(logs.Debug, "gomlx: a computation takes its variables as inputs", "reason", errors.Join(err, r.fixings.end(f)))
		r.fixing = nil
	}
	return r.programs.with(r.ctx, v, r.device, func(p *compiler.Program) error { return use(p, inputs) })
}

// read waits for an integer or a Bool.
func (r *run) read(t *executor.Tensor) (int, error) {
	data := make([]byte, t.Shape().Size())
	err := r.stream.Read(r.ctx, data, t.Buffer())
	return decodeNumber(t.Shape().DType, data), err
}

// copyOf returns a new tensor on this device.
func (d *device) copyOf(t *executor.Tensor) (*executor.Tensor, error) {
	made, err := d.newTensor(t.Shape())
	if err != nil {
		return nil, err
	}
	if err := d.stream.Copy(made.Buffer(), t.Buffer()); err != nil {
		return nil, errors.Join(err, made.Free())
	}
	return made, nil
}

func (r *run) copies(of tensors) (made tensors, err error) {
	for _, t := range of {
		if t, err = r.copyOf(t); err != nil {
			return nil, errors.Join(err, free(made))
		}
		made = append(made, t)
	}
	return made, nil
}

func free(lists ...tensors) (err error) {
	for _, t := range slices.Concat(lists...) {
		err = errors.Join(err, t.Free())
	}
	return err
}
