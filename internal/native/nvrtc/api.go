// Package nvrtc compiles kernels with NVIDIA's run-time compiler, which needs neither a GPU nor its driver.
package nvrtc

import (
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/native/rtc"
)

// API is libnvrtc.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "NVRTC",
		Remedy: "install the CUDA toolkit, conda's cuda-nvrtc or pip's nvidia-cuda-nvrtc (with -cu12 for CUDA 12), or set STREAMEXEC_LIBRARY_PATH",
		Files: []dl.File{
			{Name: "libnvrtc.so.13", Companions: []string{"libnvrtc-builtins.so.13.*"}},
			{Name: "libnvrtc.so.12", Companions: []string{"libnvrtc-builtins.so.12.*"}},
		},
	},
	Status: "nvrtcResult",
}

// program is nvrtcProgram.
type program uintptr

// result is nvrtcResult.
type result int32

const errCompilation result = 6 // NVRTC_ERROR_COMPILATION

var (
	getErrorString       = cabi.Value[func(result) (string, error)](API, "nvrtcGetErrorString")
	getVersion           = cabi.Func2[*int32, *int32](API, "nvrtcVersion")
	getNumSupportedArchs = cabi.Func1[*int32](API, "nvrtcGetNumSupportedArchs")
	getSupportedArchs    = cabi.Func1[*int32](API, "nvrtcGetSupportedArchs")

	compiler = rtc.Compiler[program]{
		Create:    cabi.Func6[*program, string, string, int32, **byte, **byte](API, "nvrtcCreateProgram"),
		Build:     cabi.Func3[program, int32, **byte](API, "nvrtcCompileProgram"),
		Destroy:   cabi.Func1[*program](API, "nvrtcDestroyProgram"),
		Log:       rtc.NewOutput[program](API, "nvrtcGetProgramLog"),
		BadSource: int(errCompilation),
	}
	cubin = rtc.NewOutput[program](API, "nvrtcGetCUBIN")
	ptx   = rtc.NewOutput[program](API, "nvrtcGetPTX")
)

func init() {
	API.Explain = func(status int) (string, error) {
		message, _ := getErrorString(result(status)) // The status alone still tells what happened.
		return message, nil
	}
}
