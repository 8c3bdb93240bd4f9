package blas

import (
	"context"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
)

// withDecoded adds to a quantised product's candidates some that decode B into the workspace and call a vendor's
// product, whose matrix units repay that when A has many rows.
func withDecoded(dev *executor.Device, p blasdriver.QuantizedGEMM, own func() []driver.Candidate) func() []driver.Candidate {
	const fewRows, most = 8, 8
	return func() []driver.Candidate {
		candidates := own()
		vendor, multiplies := dev.Driver().(blasdriver.GEMMProvider)
		_, compiles := dev.Driver().(driver.Compiler)
		if !multiplies || !compiles || !p.DType.IsFloat() || p.Batch > 1 || p.M <= fewRows || p.K == 0 {
			return candidates
		}
		products := completed(vendor, blasdriver.GEMM{
			DType: p.DType, M: p.M, N: p.N, K: p.K, TransposeB: true, LeadingA: p.K, LeadingB: p.K, LeadingC: p.N,
			Epilogue: blasdriver.Epilogue{Bias: p.Bias != 0}, Unscaled: true,
		})
		for _, c := range products[:min(len(products), most)] {
			candidates = append(candidates, afterDecoding(p, c))
		}
		return candidates
	}
}

// afterDecoding keeps the decoded B at the start of the workspace, and leaves the rest to the product.
func afterDecoding(p blasdriver.QuantizedGEMM, product driver.Candidate) driver.Candidate {
	const alignment = 256
	size := (p.N*p.K*p.DType.Size() + alignment - 1) / alignment * alignment
	both := product
	both.Name += "+decode"
	both.Build = func(ctx context.Context, load driver.Loader) (driver.Operation, error) {
		decode, err := gpu.DecodeB(p).Build(ctx, load)
		if err != nil {
			return driver.Operation{}, err
		}
		op, err := product.Build(ctx, load)
		multiply := op.Run
		op.Workspace += size
		op.Run = func(call *driver.Call) error {
			if err := decode.Run(call); err != nil {
				return err
			}
			given := call.Operands
			operands := []driver.Ptr{slotA: given[slotA], slotB: call.Workspace, slotC: given[slotC], slotBias: given[slotBias], slotResidual: 0}
			return multiply(&driver.Call{Stream: call.Stream, Operands: operands, Scalars: []float64{1, 0, 0, 0}, Workspace: call.Workspace + driver.Ptr(size)})
		}
		return op, err
	}
	return both
}
