package onnx

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/onnx/internal/onnxpb"
)

// loop runs a Loop whose shapes depend on data, each step in stages, and adds its outputs to values.
// The stage that left it has checked it, and found that it takes at least one step.
func (t trip) loop(ctx context.Context, caller holdings, n *onnxpb.Node, values data) (err error) {
	body := n.Attributes[slices.IndexFunc(n.Attributes, func(a *onnxpb.Attribute) bool { return a.Name == "body" })].Graph
	w, err := t.bodyOf(body)
	if err != nil {
		return err
	}
	limit, states, err := t.firstStates(n, values)
	if err != nil {
		return err
	}
	// A step frees what the last one made, unless that is to be stacked.
	own, stacked, stacks := holdings{}, holdings{}, make([][]*datum, len(n.Outputs)-len(states))
	defer func() {
		maps.Copy(own, stacked)
		err = errors.Join(err, caller.adopt(own, pickData(values, n.Outputs)))
	}()
	operands := maps.Clone(values)
	operands[body.Inputs[1].Name] = constantDatum(executor.Bool.Shape(), []byte{1})
	for i, again := int64(0), true; i < limit && again; i++ {
		// The number and the states are not constants, so that steps of one shape share their programs.
		operands[body.Inputs[0].Name] = &datum{shape: executor.I64.Shape(), data: hostmem.Bytes([]int64{i})}
		for j, d := range states {
			loose := *d
			loose.digest = ""
			operands[body.Inputs[2+j].Name] = &loose
		}
		results, err := t.finish(ctx, own, w, operands)
		if err != nil {
			return err
		}
		if again, err = t.condition(ctx, results[0]); err != nil {
			return err
		}
		states = results[1:][:len(states)]
		for j, slice := range results[1+len(states):] {
			if stacks[j] = append(stacks[j], slice); own[slice.tensor] {
				stacked[slice.tensor] = true
				delete(own, slice.tensor)
			}
		}
		if err := own.keepOnly(states); err != nil {
			return err
		}
	}
	for i, name := range n.Outputs {
		if i < len(states) {
			values[name] = states[i]
		} else if values[name], err = t.stack(own, stacks[i-len(states)]); err != nil {
			return err
		}
	}
	return nil
}

// firstStates also returns the most steps to take.
func (t trip) firstStates(n *onnxpb.Node, values data) (limit int64, states []*datum, err error) {
	inputs := pickData(values, n.Inputs)
	for i, name := range n.Inputs {
		if name == "" {
			inputs[i] = nil
		} else if inputs[i] == nil {
			initial, err := t.model.initializer(name)
			if err != nil {
				return 0, nil, err
			}
			inputs[i] = &datum{shape: initial.Shape, data: initial.Data}
		}
	}
	if inputs[0] == nil {
		return math.MaxInt64, inputs[2:], nil
	}
	return int64(binary.LittleEndian.Uint64(inputs[0].data)), inputs[2:], nil
}

func (t trip) condition(ctx context.Context, d *datum) (bool, error) {
	if d.kind != aTensor || d.shape.DType != executor.Bool || d.shape.Len() != 1 {
		return false, errs.Invalid("its body's condition is %v, but must be one bool", d.shape)
	}
	element, err := t.read(ctx, d)
	return element[0] != 0, err
}

func (t trip) stack(own holdings, layers []*datum) (*datum, error) {
	each := layers[0].shape
	for _, d := range layers {
		if d.kind != aTensor || !d.shape.Equal(each) {
			return nil, errs.Invalid("its steps yield %v and %v for one output, but must yield tensors of one shape", each, d.shape)
		}
	}
	shape := each.DType.Shape(slices.Concat([]int{len(layers)}, each.Dims)...)
	tensor, err := t.join(own, shape, layers...)
	return &datum{shape: shape, tensor: tensor}, err
}
