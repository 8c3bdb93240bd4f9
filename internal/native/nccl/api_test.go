package nccl

import (
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchNCCL(t *testing.T) {
	cabitest.Check(t, cabitest.Headers{Variable: "STREAMEXEC_CUDA_INCLUDE", Files: []string{"nccl.h"}}, NCCL.API)
}

func TestDeclarationsMatchRCCL(t *testing.T) {
	headers := cabitest.ROCm("rccl/rccl.h")
	headers.Optional = true
	cabitest.Check(t, headers, RCCL.API)
}
