package hipblaslt

import (
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	headers := cabitest.ROCm("hipblaslt/hipblaslt.h")
	headers.Optional = true
	cabitest.Check(t, headers, API)
}
