// Package comgr asks AMD's code object manager, which holds the compiler behind hipRTC, what it can compile for.
package comgr

import (
	"fmt"

	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/internal/native/cabi"
	"github.com/streamexec/streamexec/internal/native/dl"
)

// API is libamd_comgr.
var API = &cabi.API{
	Library: &dl.Library{
		Name:   "comgr",
		Remedy: "install ROCm's comgr or amdrocm-llvm, or set ROCM_PATH or STREAMEXEC_LIBRARY_PATH",
		Files:  []dl.File{{Name: "libamd_comgr.so.3"}, {Name: "libamd_comgr.so.2"}},
	},
	Status: "amd_comgr_status_t",
}

// status is amd_comgr_status_t.
type status int32

const invalidArgument status = 2 // AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT

// node is amd_comgr_metadata_node_t.
type node struct {
	Handle uint64 `c:"handle"`
}

var (
	statusString    = cabi.Value[func(status, **byte) (status, error)](API, "amd_comgr_status_string")
	getVersion      = cabi.Value[func(major, minor *uint64) error](API, "amd_comgr_get_version")
	getISAMetadata  = cabi.Func2[string, *node](API, "amd_comgr_get_isa_metadata")
	destroyMetadata = cabi.Func1[node](API, "amd_comgr_destroy_metadata")
)

func init() {
	API.Explain = func(code int) (string, error) {
		var message *byte
		_, _ = statusString(status(code), &message) // The status alone still tells what happened.
		return cabi.GoString(message), nil
	}
}

// Version returns the library's version, such as "2.8".
func Version() (string, error) {
	var major, minor uint64
	if err := getVersion(&major, &minor); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d.%d", major, minor), nil
}

// Knows reports whether the compiler knows a target's processor, and that processor has the target's features.
func Knows(target amdgpu.Target) (bool, error) {
	var metadata node
	switch err := getISAMetadata(amdgpu.Triple+target.String(), &metadata); {
	case cabi.Code(err) == int(invalidArgument):
		return false, nil
	case err != nil:
		return false, err
	}
	return true, destroyMetadata(metadata)
}
