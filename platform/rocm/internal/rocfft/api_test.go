package rocfft

import (
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	headers := cabitest.ROCm("rocfft/rocfft.h")
	headers.Optional = true
	cabitest.Check(t, headers, API)
}
