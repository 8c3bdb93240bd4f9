package comgr

import (
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	cabitest.Check(t, cabitest.ROCm("amd_comgr/amd_comgr.h"), API)
}
