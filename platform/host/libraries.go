package host

import (
	"context"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/tune/frozen"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/platform/host/internal/compute"
)

var _ interface {
	dnndriver.ConvProvider
	dnndriver.BatchNormProvider
	dnndriver.PoolProvider
	dnndriver.SoftmaxProvider
	blasdriver.GEMMProvider
} = device{}

func (device) Conv(p dnndriver.Conv) []driver.Candidate {
	form := dnndriver.Conv{
		DType: p.DType, Layout: p.Layout, InChannels: p.InChannels, OutChannels: p.OutChannels, Groups: p.Groups,
		Window: dnndriver.Window{Size: p.Window.Size},
	}
	return offerFrozen("conv", p, p.FrozenW, fmt.Sprint(form), compute.Conv)
}

func (device) BatchNorm(p dnndriver.BatchNorm) []driver.Candidate {
	return offer("batchnorm", p, compute.BatchNorm)
}

func (device) Pool(p dnndriver.Pool) []driver.Candidate { return offer("pool", p, compute.Pool) }

func (device) Softmax(p dnndriver.Softmax) []driver.Candidate {
	return offer("softmax", p, compute.Softmax)
}

func (device) GEMM(p blasdriver.GEMM) []driver.Candidate {
	form := fmt.Sprint("gemm ", int(p.DType), p.N, p.K, p.TransposeB, p.LeadingB)
	for _, axis := range p.Batch {
		if axis.B != 0 {
			form += fmt.Sprint(" ", axis.Count, axis.B)
		}
	}
	return offerFrozen("gemm", p, p.FrozenB, form, compute.GEMM)
}

// codesForm is the form of a quantised product, for [offerFrozen].
func codesForm(p blasdriver.QuantizedGEMM) string { return fmt.Sprint(p.Codes, p.Bits, p.N, p.K) }

// offer returns one candidate, with no workspace, so that planning neither times anything nor fails.
func offer[P any](operation string, problem P, solve func(P, compute.Args)) []driver.Candidate {
	packs := new(compute.Packs)
	return plan.Only(name+"/"+operation, func(call *driver.Call) error { return submit(call, operation, problem, packs, solve) })
}

// offerFrozen is offer for a problem whose second operand may be frozen. form spells all that its packing depends on,
// so that the plans for other shapes can share that.
func offerFrozen[P any](operation string, problem P, isFrozen bool, form string, solve func(P, compute.Args)) []driver.Candidate {
	if !isFrozen {
		return offer(operation, problem, solve)
	}
	build := func(ctx context.Context, _ driver.Loader) (driver.Operation, error) {
		shared := frozen.Open(ctx, form)
		return driver.Operation{Close: shared.Close, Run: func(call *driver.Call) error {
			return submit(call, operation, problem, frozen.At[compute.Packs](shared, uintptr(call.Operands[1])), solve)
		}}, nil
	}
	return []driver.Candidate{{Name: name + "/" + operation, Build: build}}
}

func submit[P any](call *driver.Call, operation string, problem P, packs *compute.Packs, solve func(P, compute.Args)) error {
	args := compute.Args{Operands: slices.Clone(call.Operands), Scalars: slices.Clone(call.Scalars), Packs: packs}
	return device{}.Go(call.Stream, operation, func() error {
		solve(problem, args)
		return nil
	})
}
