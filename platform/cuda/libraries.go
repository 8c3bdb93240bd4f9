package cuda

import (
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/hopper"
)

var (
	_ dnndriver.ConvProvider  = (*device)(nil)
	_ blasdriver.GEMMProvider = (*device)(nil)
)

func (d *device) Conv(p dnndriver.Conv) []driver.Candidate {
	return slices.Concat(hopper.Conv(d.Description(), p), d.dnn.Conv(p), d.blas.Conv(p))
}

func (d *device) GEMM(p blasdriver.GEMM) []driver.Candidate {
	return hopper.GEMM(d.Description(), p, d.blas.GEMM(p)...)
}

func (d *device) pools() gpuhost.Pools {
	return gpuhost.Pools{&d.dnn.Handles, &d.blas.Handles, &d.blas.LtHandles}
}
