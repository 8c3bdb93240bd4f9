package rocm

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/nccl"
	"github.com/streamexec/streamexec/platform/rocm/internal/hipblaslt"
	"github.com/streamexec/streamexec/platform/rocm/internal/miopen"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocfft"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocrand"
	"github.com/streamexec/streamexec/rand/randdriver"
)

var _ interface {
	blasdriver.GEMMProvider
	blasdriver.SYRKProvider
	blasdriver.TRSMProvider
	blasdriver.VectorProvider
	dnndriver.ActivateProvider
	dnndriver.BatchNormProvider
	dnndriver.ConvProvider
	dnndriver.ConvGradProvider
	dnndriver.PoolProvider
	dnndriver.PoolGradProvider
	dnndriver.SoftmaxProvider
	dnndriver.SoftmaxGradProvider
	fftdriver.Provider
	randdriver.GeneratorProvider
} = (*device)(nil)

type (
	dnnLibrary  = miopen.Library
	blasLibrary = rocblas.Library
)

// libraries is a device's state in the optional vendor libraries. The device embeds it, and so gains their methods.
type libraries struct {
	*dnnLibrary
	*blasLibrary
	light *hipblaslt.Library
}

// matchLibraries rules out the rocBLAS and hipBLASLt of another ROCm release, which would bring a second HIP runtime with it.
func matchLibraries(major int) {
	if major == 6 {
		rocblas.API.Library.Exclude(".so.5")
		hipblaslt.API.Library.Exclude(".so.1")
	} else {
		rocblas.API.Library.Exclude(".so.4")
		hipblaslt.API.Library.Exclude(".so.0")
	}
}

// newLibraries loads nothing.
func newLibraries(d *device) libraries {
	return libraries{
		dnnLibrary:  miopen.New(d, d.id, d.target.Processor, &gate),
		blasLibrary: rocblas.New(d.id, d.target.Processor, &gate),
		light:       hipblaslt.New(d.id, d.target.Processor, &gate),
	}
}

func (d *device) GEMM(p blasdriver.GEMM) []driver.Candidate {
	return append(d.blasLibrary.GEMM(p), d.light.GEMM(p)...)
}

func (d *device) FFT(p fftdriver.Transform) []driver.Candidate { return rocfft.FFT(d.id, &gate, p) }

func (d *device) NewGenerator(seed uint64) (randdriver.Generator, error) {
	return rocrand.New(d.id, seed)
}

// examineLibraries reports on each optional library.
func examineLibraries() []driver.Finding {
	return []driver.Finding{
		gpuhost.Examine("MIOpen", miopen.API, miopen.Version),
		gpuhost.Examine("rocBLAS", rocblas.API, rocblas.Version),
		gpuhost.Examine("hipBLASLt", hipblaslt.API, hipblaslt.Version),
		gpuhost.Examine("rocFFT", rocfft.API, rocfft.Version),
		gpuhost.Examine("rocRAND", rocrand.API, rocrand.Version),
		gpuhost.Examine("RCCL", nccl.RCCL.API, nccl.RCCL.Version),
	}
}
