package rocr

import (
	"reflect"
	"testing"

	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func TestDeclarationsMatchHeaders(t *testing.T) {
	headers := cabitest.ROCm("hsa/hsa.h", "hsa/hsa_ext_amd.h")
	headers.Types = []reflect.Type{reflect.TypeFor[Dispatch](), reflect.TypeFor[Barrier]()}
	cabitest.Check(t, headers, API)
}
