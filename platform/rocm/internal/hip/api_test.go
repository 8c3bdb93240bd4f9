package hip

import (
	"bytes"
	"os"
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	headers := cabitest.ROCm("hip/hip_runtime_api.h")
	if version, _ := os.ReadFile(headers.Find("hip/hip_version.h")); bytes.Contains(version, []byte("HIP_VERSION_MAJOR 5")) {
		// Debian has only these. ROCm 6 added the functions and renumbered the nodes.
		headers.Except = []string{
			"hipGetDevicePropertiesR0600", "hipStreamGetDevice",
			"hipGraphNodeTypeKernel", "hipGraphNodeTypeMemcpy", "hipGraphNodeTypeMemset", "hipGraphNodeTypeGraph",
		}
		t.Log("the headers of ROCm 5 cannot check", headers.Except)
	}
	cabitest.Check(t, headers, API)
}
