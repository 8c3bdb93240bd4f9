// Package hiprtc compiles kernels with AMD's run-time compiler, which needs neither a GPU nor its driver.
package hiprtc

import (
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/native/rtc"
)

// API is libhiprtc.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "hipRTC",
		Remedy: "install ROCm's hip-runtime-amd or amdrocm-runtime, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files: []dl.File{
			{Name: "libhiprtc.so.7", Companions: []string{"libhiprtc-builtins.so.7", "libamd_comgr.so.3"}},
			{Name: "libhiprtc.so.6", Companions: []string{"libhiprtc-builtins.so.6", "libamd_comgr.so.[23]"}},
		},
	},
	Status: "hiprtcResult",
}

// program is hiprtcProgram.
type program uintptr

// result is hiprtcResult.
type result int32

const errCompilation result = 6 // HIPRTC_ERROR_COMPILATION

var (
	getErrorString = cabi.Value[func(result) (string, error)](API, "hiprtcGetErrorString")

	compiler = rtc.Compiler[program]{
		Create:    cabi.Func6[*program, string, string, int32, **byte, **byte](API, "hiprtcCreateProgram"),
		Build:     cabi.Func3[program, int32, **byte](API, "hiprtcCompileProgram"),
		Destroy:   cabi.Func1[*program](API, "hiprtcDestroyProgram"),
		Log:       rtc.NewOutput[program](API, "hiprtcGetProgramLog"),
		BadSource: int(errCompilation),
	}
	codeObject = rtc.NewOutput[program](API, "hiprtcGetCode")
)

func init() {
	API.Explain = func(status int) (string, error) {
		message, _ := getErrorString(result(status)) // The status alone still tells what happened.
		return message, nil
	}
}
