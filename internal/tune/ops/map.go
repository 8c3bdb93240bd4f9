// Package ops plans the tensor operations that the libraries and programs share, on any platform.
package ops

import (
	"context"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/base/hostmem"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

// NewMap plans a program, with reductions or without. Its operands are the inputs and then the outputs, which errors
// call by operandNames if those are given. Without reductions it is one launch, and an output may be in place on an
// input that has the same view.
func NewMap(ctx context.Context, dev *executor.Device, name string, p *expr.Program, opts tuning.Options,
	operandNames ...string,
) (*plan.Plan, error) {
	return NewMapWith(ctx, dev, name, p, nil, opts, operandNames...)
}

// NewMapWith is NewMap with further candidates, which take the same operands and come after the map's own.
// more may be nil, and is not called for an empty program.
func NewMapWith(ctx context.Context, dev *executor.Device, name string, p *expr.Program, more func() []driver.Candidate,
	opts tuning.Options, operandNames ...string,
) (*plan.Plan, error) {
	return newPlan(ctx, dev, name, p, more, opts, operandNames)
}

// New is NewMap for any primitive.
func New(ctx context.Context, dev *executor.Device, name string, p expr.Primitive, opts tuning.Options,
	operandNames ...string,
) (*plan.Plan, error) {
	return newPlan(ctx, dev, name, p, nil, opts, operandNames)
}

func newPlan(ctx context.Context, dev *executor.Device, name string, p expr.Primitive, more func() []driver.Candidate,
	opts tuning.Options, operandNames []string,
) (*plan.Plan, error) {
	if err := p.Validate(); err != nil {
		return nil, errs.In(name, err)
	}
	if program, ok := p.(*expr.Program); ok {
		p = program.Simplify()
	}
	operands, err := operandsOf(p, operandNames)
	if err != nil {
		return nil, errs.In(name, err)
	}
	if dev == nil {
		return nil, errs.Invalid("%s: device is nil", name)
	}
	candidates, err := mapCandidates(ctx, dev.Driver(), name, p)
	if err != nil {
		return nil, errs.In(name, err)
	}
	offer := func() []driver.Candidate {
		if more == nil || p.Idle() {
			return candidates
		}
		return slices.Concat(candidates, more())
	}
	return plan.New(ctx, dev, plan.Problem{Name: name, Key: p, Operands: operands, Candidates: offer}, opts)
}

func mapCandidates(ctx context.Context, dev driver.Device, name string, p expr.Primitive) (candidates []driver.Candidate, err error) {
	if p.Idle() {
		return plan.Nothing(), nil
	}
	switch dev := dev.(type) {
	case driver.GoDevice:
		candidates = append(candidates, evaluated(dev, name, p))
	case driver.Compiler:
		if haste.On(ctx) {
			if kernels, ok := expr.AnySize(p); ok {
				// Only a limit on the workspace can leave the work to the others.
				if candidates = append(candidates, inTurn(kernels)); kernels[0].Workspace == 0 {
					return candidates, nil
				}
			}
		}
		var kernels []expr.Kernel
		kernels, err = expr.Render(p)
		for _, k := range kernels {
			candidates = append(candidates, driver.Candidate{Name: "kernel/" + k.Name, Fallback: k.Fallback, Build: k.Build})
		}
	}
	return candidates, err
}

func inTurn(kernels []expr.Kernel) driver.Candidate {
	var builders []launcher.Builder
	for _, k := range kernels {
		builders = append(builders, k.Build)
	}
	return driver.Candidate{Name: "kernel/" + kernels[0].Name, Build: launcher.InTurn(builders...)}
}

func operandsOf(p expr.Primitive, names []string) ([]plan.Operand, error) {
	inputs, outputs := p.Shapes()
	if len(names) == 0 {
		names = append(numbered("input ", len(inputs)), numbered("output ", len(outputs))...)
	}
	// A plan finds what may be in place by name, so a repeated name would permit too much.
	if n := len(inputs) + len(outputs); len(names) != n || len(slices.Compact(slices.Sorted(slices.Values(names)))) != n {
		return nil, errs.Invalid("want %d different operand names, got %q", n, names)
	}
	operands := make([]plan.Operand, 0, len(names))
	for i, shape := range inputs {
		operands = append(operands, plan.In(names[i], shape))
	}
	for out, shape := range outputs {
		var inPlace []string
		for in := range inputs {
			if p.InPlace(out, in) {
				inPlace = append(inPlace, names[in])
			}
		}
		operands = append(operands, plan.Out(names[len(operands)], shape, inPlace...))
	}
	return operands, nil
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func evaluated(dev driver.GoDevice, name string, p expr.Primitive) driver.Candidate {
	return driver.Candidate{Name: "go", Build: func(context.Context, driver.Loader) (driver.Operation, error) {
		evaluator, err := expr.NewEvaluator(p)
		shapes := slices.Concat(p.Shapes())
		return driver.Operation{Run: func(c *driver.Call) error {
			operands := make([][]byte, len(shapes))
			for i, shape := range shapes {
				operands[i] = hostmem.Slice[byte](c.Operands[i], shape.Size())
			}
			return dev.Go(c.Stream, name, func() error { return evaluator.Run(operands...) })
		}}, err
	}}
}
