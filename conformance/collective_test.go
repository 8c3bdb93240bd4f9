package conformance

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/internal/testing/amdtest"
)

func init() {
	for name, value := range map[string]string{"NCCL_SOCKET_IFNAME": "lo", "NCCL_RAS_ENABLE": "0"} {
		check(os.Setenv(name, value))
	}
}

func TestCollectivesOnRCCL(t *testing.T) {
	amdtest.Run(t, amdtest.StandIns, func(t *testing.T) {
		dev := openDevice(t, "rocm:0")
		for _, result := range Run(t.Context(), dev, collectiveCases(), Options{}) {
			assert.Equal(t, Passed, result.Status, result)
		}
		t.Setenv("NCCL_SOCKET_IFNAME", "")
		assert.Equal(t, Skipped, collectiveCases()[0].Run(t.Context(), dev).Status)
	})
}
