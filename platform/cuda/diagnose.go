package cuda

import (
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/nccl"
	"github.com/streamexec/streamexec/internal/native/nvrtc"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
	"github.com/streamexec/streamexec/platform/cuda/internal/cublas"
	"github.com/streamexec/streamexec/platform/cuda/internal/cudnn"
	"github.com/streamexec/streamexec/platform/cuda/internal/cufft"
	"github.com/streamexec/streamexec/platform/cuda/internal/curand"
)

var _ driver.Diagnoser = platform{}

func (platform) Diagnose() []driver.Finding {
	// The driver comes first, because its version decides which versions of the others will do.
	return []driver.Finding{
		gpuhost.Examine("driver", cu.API, initialize),
		gpuhost.Examine("NVRTC", nvrtc.API, nvrtc.Version),
		gpuhost.Examine("cuDNN", cudnn.API, cudnn.Version),
		gpuhost.Examine("cuBLAS", cublas.API, cublas.Version),
		gpuhost.Examine("cuBLASLt", cublas.LtAPI, cublas.LtVersion),
		gpuhost.Examine("NCCL", nccl.NCCL.API, nccl.NCCL.Version),
		gpuhost.Examine("cuRAND", curand.API, curand.Version),
		gpuhost.Examine("cuFFT", cufft.API, cufft.Version),
	}
}
