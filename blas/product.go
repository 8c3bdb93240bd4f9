package blas

import (
	"context"
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
	"github.com/streamexec/streamexec/internal/tune/plan"
)

// The places of a product's operands.
const (
	slotA = iota
	slotB
	slotC
	slotBias
	slotResidual
	slots
)

// product returns what to plan for a matrix product. Operands that are not given are absent.
func product(dev *executor.Device, name string, p blasdriver.GEMM, operands ...plan.Operand) plan.Problem {
	vendor := func(provider blasdriver.GEMMProvider, p blasdriver.GEMM) []driver.Candidate {
		if _, ok := provider.(driver.Compiler); ok {
			return completed(provider, p)
		}
		return provider.GEMM(p)
	}
	operands = append(operands, make([]plan.Operand, slots-len(operands))...)
	standby := func() []driver.Candidate {
		if provider, ok := dev.Driver().(joined.StandbyProvider); ok {
			return provider.StandbyGEMM(p)
		}
		return nil
	}
	return plan.Problem{Name: name, Key: p, Operands: operands, Candidates: plan.Offers(dev, p, vendor, gpu.GEMM), Standby: standby}
}

// completed returns a vendor's candidates for a product, and its likeliest for less of the epilogue, with a pass of our
// own for the rest. Vendors fuse only some epilogues, not into every kernel, and may drop NaN in those.
func completed(vendor blasdriver.GEMMProvider, p blasdriver.GEMM) []driver.Candidate {
	const most = 4
	candidates := batched(vendor, p)
	split := func(suffix string, first, second blasdriver.Epilogue) {
		head, tail := p, p
		head.Epilogue, tail.Epilogue = first, second
		heads := batched(vendor, head)
		for _, c := range heads[:min(len(heads), most)] {
			c.Name, c.Build = c.Name+suffix, launcher.InTurn(c.Build, gpu.GEMMEpilogue(tail).Build)
			candidates = append(candidates, c)
		}
	}
	sums, none := blasdriver.Epilogue{Bias: p.Bias, Residual: p.Residual}, blasdriver.Epilogue{}
	if sums != none && p.Activation != Identity {
		split("+activation", sums, blasdriver.Epilogue{Activation: p.Activation})
	}
	if p.Epilogue != none {
		split("+epilogue", none, p.Epilogue)
	}
	return candidates
}

// batched returns a vendor's candidates for a whole batch, or if it has none, for the batch's longest axis, repeated
// along the others.
func batched(vendor blasdriver.GEMMProvider, p blasdriver.GEMM) []driver.Candidate {
	candidates := vendor.GEMM(p)
	if len(candidates) > 0 || len(p.Batch) < 2 {
		return candidates
	}
	longest := slices.Index(p.Batch, slices.MaxFunc(p.Batch, func(x, y blasdriver.Axis) int { return x.Count - y.Count }))
	inner, outer := p, p
	inner.Batch, outer.Batch = p.Batch[longest:longest+1], slices.Delete(slices.Clone(p.Batch), longest, longest+1)
	if slices.ContainsFunc(outer.Batch, func(x blasdriver.Axis) bool { return (x.A|x.B|x.C)*p.DType.Size()%16 != 0 }) {
		return nil // Candidates count on aligned operands.
	}
	for _, c := range vendor.GEMM(inner) {
		build := c.Build
		c.Name += "+loop"
		c.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
			op, err := build(ctx, load)
			op.Run = repeated(op.Run, outer)
			return op, err
		}
		candidates = append(candidates, c)
	}
	return candidates
}

// repeated moves the call's own operands and puts them back, since a second Call would be allocated at each run.
func repeated(run func(*driver.Call) error, over blasdriver.GEMM) func(*driver.Call) error {
	return func(call *driver.Call) error {
		starts := [slots]driver.Ptr(call.Operands)
		defer copy(call.Operands, starts[:])
		for i := range over.Products() {
			a, b, c := over.Offsets(i)
			for slot, offset := range [slots]int{slotA: a, slotB: b, slotC: c, slotResidual: c} {
				if starts[slot] != 0 {
					call.Operands[slot] = starts[slot] + driver.Ptr(offset*over.DType.Size())
				}
			}
			if err := run(call); err != nil {
				return err
			}
		}
		return nil
	}
}
