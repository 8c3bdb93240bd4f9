package miopen

import (
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	headers := cabitest.ROCm("miopen/miopen.h")
	headers.Optional = true
	cabitest.Check(t, headers, API)
}
