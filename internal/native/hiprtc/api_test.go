package hiprtc

import (
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	cabitest.Check(t, cabitest.ROCm("hip/hiprtc.h"), API)
}
