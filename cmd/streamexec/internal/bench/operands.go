package bench

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/internal/base/float8"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/program"
)

// operands are the tensors of one run.
type operands struct{ inputs, outputs []*executor.Tensor }

func (o operands) size() (total int) {
	for _, t := range slices.Concat(o.inputs, o.outputs) {
		total += t.Shape().Size()
	}
	return total
}

// newTensor returns a tensor that holds values, or with none, whatever was there.
func (r *Runner) newTensor(held *closers, shape executor.Shape, values sample.Source) (*executor.Tensor, error) {
	t, err := executor.NewTensor(r.stream, shape)
	if err != nil {
		return nil, err
	}
	held.add(t.Free)
	if values == nil {
		return t, nil
	}
	return t, sample.Fill(r.stream, t.Buffer(), shape.DType, values)
}

func (r *Runner) newOutputs(held *closers, prog runnable) (outputs []*executor.Tensor, err error) {
	for _, out := range prog.Outputs() {
		t, err := r.newTensor(held, out.Shape, nil)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, t)
	}
	return outputs, nil
}

func (r *Runner) newOperands(ctx context.Context, held *closers, w Workload, prog runnable) (o operands, err error) {
	named := map[string]*executor.Tensor{}
	for i, in := range prog.Inputs() {
		if named[in.Name], err = r.newTensor(held, in.Shape, w.values(in.Name, uint64(i))); err != nil {
			return o, err
		}
		if err := r.unmask(in, named[in.Name]); err != nil {
			return o, err
		}
		if w.call != nil && in.Shape.DType.Size() == 1 {
			if err := sample.Repeat(r.stream, named[in.Name].Buffer(), randomCodes(in.Shape, uint64(i))); err != nil {
				return o, err
			}
		}
		o.inputs = append(o.inputs, named[in.Name])
	}
	if o.outputs, err = r.newOutputs(held, prog); err != nil || w.setup == nil {
		return o, err
	}

	setup, err := program.Compile(ctx, r.dev, w.setup, program.Options{Fusion: fusion.Options{Enable: fusion.Off}, Tuning: r.tuning})
	if err != nil {
		return o, err
	}
	held.add(setup.Close)
	var derived operands
	for _, in := range setup.Inputs() {
		derived.inputs = append(derived.inputs, named[in.Name])
	}
	for _, out := range setup.Outputs() {
		derived.outputs = append(derived.outputs, named[out.Name])
	}
	return o, setup.Run(ctx, r.stream, derived.inputs, derived.outputs)
}

// randomCodes returns a period of normal values in eight bits. Zeros would draw less power, and so run faster.
func randomCodes(shape executor.Shape, seed uint64) []byte {
	const deviation = 32
	codes, next := make([]byte, min(shape.Len(), sample.Period)), sample.Normal(seed, 0, 1)
	for i := range codes {
		if format := float8.Named(shape.DType.String()); format != nil {
			codes[i] = format.Code(float32(next()))
		} else {
			codes[i] = byte(int(deviation * next()))
		}
	}
	return codes
}

// unmask fills a mask of integers or Bools with ones. Zeros would hide every key, and leave only rounding to compare.
func (r *Runner) unmask(in program.Port, t *executor.Tensor) error {
	dtype := in.Shape.DType
	if dtype.IsFloat() || dtype.IsComplex() || !strings.Contains(strings.ToLower(in.Name), "mask") {
		return nil
	}
	one := make([]byte, dtype.Size())
	one[0] = 1
	return r.stream.Write(t.Buffer(), bytes.Repeat(one, in.Shape.Len()))
}

// clone returns the same operands at other addresses.
func (r *Runner) clone(held *closers, o operands) (operands, error) {
	all := slices.Concat(o.inputs, o.outputs)
	for i, from := range all {
		to, err := r.newTensor(held, from.Shape(), nil)
		if err != nil {
			return o, err
		}
		if err := r.stream.Copy(to.Buffer(), from.Buffer()); err != nil {
			return o, err
		}
		all[i] = to
	}
	return operands{all[:len(o.inputs)], all[len(o.inputs):]}, nil
}
