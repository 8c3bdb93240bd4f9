package cu

import (
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
	"github.com/streamexec/streamexec/internal/testing/testenv"
)

func TestResultsThatTheHeaderCallsFatalLoseTheDevice(t *testing.T) {
	path := cabitest.Headers{Variable: "STREAMEXEC_CUDA_INCLUDE"}.Find("cuda.h")
	if path == "" {
		testenv.Missing(t, "set STREAMEXEC_CUDA_INCLUDE to a folder with cuda.h")
	}
	header, err := os.ReadFile(path)
	require.NoError(t, err)
	fatal := regexp.MustCompile(`(?:relaunched|cannot be used anymore)[^/]*/\s*(CUDA_ERROR_\w+)\s*= (\d+)`).FindAllStringSubmatch(string(header), -1)
	require.GreaterOrEqual(t, len(fatal), 10)
	for _, match := range fatal {
		code, err := strconv.Atoi(match[2])
		require.NoError(t, err)
		assert.Equal(t, driver.ErrDeviceLost, Result(code).kind(), match[1])
	}
}
