package host

import (
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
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

func (device) Conv(p dnndriver.Conv) []driver.Candidate { return offer("conv", p, compute.Conv) }

func (device) BatchNorm(p dnndriver.BatchNorm) []driver.Candidate {
	return offer("batchnorm", p, compute.BatchNorm)
}

func (device) Pool(p dnndriver.Pool) []driver.Candidate { return offer("pool", p, compute.Pool) }

func (device) Softmax(p dnndriver.Softmax) []driver.Candidate {
	return offer("softmax", p, compute.Softmax)
}

func (device) GEMM(p blasdriver.GEMM) []driver.Candidate { return offer("gemm", p, compute.GEMM) }

// offer returns one candidate, with no workspace, so that planning neither times anything nor fails.
func offer[P any](operation string, problem P, solve func(P, compute.Args)) []driver.Candidate {
	packs := new(compute.Packs)
	return plan.Only(name+"/"+operation, func(call *driver.Call) error {
		args := compute.Args{Operands: slices.Clone(call.Operands), Scalars: slices.Clone(call.Scalars), Packs: packs}
		return device{}.Go(call.Stream, operation, func() error {
			solve(problem, args)
			return nil
		})
	})
}
