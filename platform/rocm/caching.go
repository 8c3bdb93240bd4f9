package rocm

import (
	"cmp"
	"strings"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
	"github.com/streamexec/streamexec/internal/tune/offline"
	"github.com/streamexec/streamexec/platform/rocm/internal/hipblaslt"
	"github.com/streamexec/streamexec/platform/rocm/internal/miopen"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocfft"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocrand"
)

var (
	_ driver.Cacheable = (*device)(nil)
	_ driver.Versioner = (*device)(nil)
)

var versions = gpuhost.Versions{
	"miopen": miopen.Version, "rocblas": rocblas.Version, "hipblaslt": hipblaslt.Version, "rocfft": rocfft.Version, "rocrand": rocrand.Version,
}

func (d *device) LibraryVersion(library string) string { return versions.Of(library) }

func (d *device) CompilerOptions() string { return hiprtc.Options() }

func init() {
	offline.Register(offline.Vendor{
		Prefix: "gfx", Describe: describeAbsent, Options: hiprtc.Options, Version: hiprtc.Identity, Compile: hiprtc.Compile,
		Extend: func(d *offline.Device) driver.Device { return absent{d} },
	})
}

// describeAbsent has the compute units that HIP reports for the MI100, MI210 and MI300X.
func describeAbsent(arch string) (driver.Description, error) {
	desc := driver.Description{Architecture: arch, WarpSize: 32, SharedMemory: 64 << 10}
	desc.ComputeUnits = cmp.Or(map[string]int{"gfx908": 120, "gfx90a": 104, "gfx942": 304}[arch], 48)
	if strings.HasPrefix(arch, "gfx9") {
		desc.WarpSize = 64
	}
	_, err := hiprtc.Target(arch)
	return desc, err
}

// absent offers, for a GPU that is not here, a candidate under each library's bare name. Building it compiles the
// kernels of ours that go with the library's calls, such as a convolution's epilogue.
type absent struct{ *offline.Device }

func (absent) Conv(p dnndriver.Conv) []driver.Candidate {
	if p.Bias || p.Residual || p.Activation != dnndriver.Identity {
		return nil // Package dnn asks again without them.
	}
	return offline.Placeholders("miopen")
}

func (absent) ConvGrad(dnndriver.ConvGrad) []driver.Candidate { return offline.Placeholders("miopen") }

func (a absent) BatchNorm(p dnndriver.BatchNorm) []driver.Candidate {
	return miopen.Absent(a).BatchNorm(p)
}

func (absent) GEMM(g blasdriver.GEMM) (candidates []driver.Candidate) {
	if g.Epilogue == (blasdriver.Epilogue{}) && len(g.Batch) <= 1 { // Package blas asks again without them.
		candidates = offline.Placeholders("rocblas")
	}
	if hipblaslt.Takes(g) {
		candidates = append(candidates, offline.Placeholders("hipblaslt")...)
	}
	return candidates
}

func (absent) FFT(p fftdriver.Transform) []driver.Candidate {
	if !p.Real || !p.Inverse {
		return nil
	}
	return []driver.Candidate{{Name: "rocfft", Build: gpu.FFTSpectrum(p).Build}}
}
