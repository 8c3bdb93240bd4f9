package cuda

import (
	"bytes"
	"debug/elf"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/fft/fftdriver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/internal/native/nvrtc"
	"github.com/streamexec/streamexec/internal/tune/offline"
	"github.com/streamexec/streamexec/platform/cuda/internal/cublas"
	"github.com/streamexec/streamexec/platform/cuda/internal/cudnn"
	"github.com/streamexec/streamexec/platform/cuda/internal/cufft"
	"github.com/streamexec/streamexec/platform/cuda/internal/hopper"
)

var (
	_ driver.Cacheable = (*device)(nil)
	_ driver.Versioner = (*device)(nil)
)

var versions = gpuhost.Versions{"cudnn": cudnn.Version, "cublas": cublas.Version, "cublaslt": cublas.LtVersion, "cufft": cufft.Version}

func (d *device) LibraryVersion(library string) string { return versions.Of(library) }

func (d *device) CompilerOptions() string { return nvrtc.Options }

func init() {
	offline.Register(offline.Vendor{
		Prefix:   "sm_",
		Describe: describeAbsent,
		Options:  new(device).CompilerOptions,
		Version:  new(device).CompilerVersion,
		Compile:  nvrtc.Compile,
		Extend:   func(d *offline.Device) driver.Device { return absent{d, hopperOnly{d.Description}} },
	})
}

// describeAbsent has the multiprocessors of the T4, A100, A10, L4, H100 and B200, and the shared memory of each.
func describeAbsent(arch string) (driver.Description, error) {
	card, known := map[string]struct{ units, sharedKiB int }{
		"sm_75": {40, 64}, "sm_80": {108, 163}, "sm_86": {72, 99}, "sm_89": {58, 99}, "sm_90": {132, 227}, "sm_100": {148, 227},
	}[arch]
	if !known {
		card.units, card.sharedKiB = 64, 48
	}
	// PTX suits a GPU that is present and newer than the compiler. For one that is only named, it would hide a slip.
	image, err := nvrtc.Compile(arch, driver.Source{})
	if err == nil && !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		err = errs.Invalid("this NVRTC does not know %s: check the name, or install a later one", arch)
	}
	return driver.Description{Architecture: arch, ComputeUnits: card.units, WarpSize: 32, SharedMemory: card.sharedKiB << 10}, err
}

// absent offers our own kernels for a GPU that is not here, and those that go with the libraries' calls.
type absent struct {
	*offline.Device
	hopperOnly
}

func (a absent) Conv(p dnndriver.Conv) []driver.Candidate {
	own := hopper.Conv(a.Description(), p)
	if p.Bias || p.Residual || p.Activation != dnndriver.Identity {
		return own // Package dnn asks again without them.
	}
	return append(own, offline.Placeholders("cudnn", "cublaslt")...)
}

func (absent) ConvGrad(dnndriver.ConvGrad) []driver.Candidate { return offline.Placeholders("cudnn") }

func (a absent) GEMM(p blasdriver.GEMM) []driver.Candidate {
	return hopper.GEMM(a.Description(), p, offline.Placeholders("cublaslt", "cublas")...)
}

func (absent) FFT(p fftdriver.Transform) []driver.Candidate { return cufft.Passes(p) }
