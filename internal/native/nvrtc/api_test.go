package nvrtc

import (
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	cabitest.Check(t, cabitest.Headers{Variable: "STREAMEXEC_CUDA_INCLUDE", Files: []string{"nvrtc.h"}}, API)
}
