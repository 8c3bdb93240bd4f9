package amdsim

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// What the stand-ins compute is checked by the conformance suite, in package rocm.
func TestStandInsAreStrict(t *testing.T) {
	withStandIns := func(args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), "./run", args...)
		cmd.Env = append(os.Environ(), "AMDSIM_PORTABLE=0")
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	program := filepath.Join(t.TempDir(), "standins")
	output, err := withStandIns("sh", "-c", `LIBRARY_PATH=$LD_LIBRARY_PATH cc -Wall -Wextra -Werror -o "$0" testdata/standins.c `+
		`-Wl,--allow-shlib-undefined -lMIOpen -lrocblas -lamdhip64`, program)
	require.NoError(t, err, output)

	for _, c := range []struct {
		misuse, want string
		aborts       bool
	}{
		{"conv workspace", "status 7\n", false},
		{"beta", "status 7\n", false},
		{"fusion", "status 8\n", false},
		{"leading dimension", "status 4\n", false},
		{"gemm workspace", "status 5\n", false},
		{"leak", "amdsim: MIOpen: leaked 1 miopenTensorDescriptor_t\n", false},
		{"leak", "amdsim: rocBLAS: leaked 1 rocblas_handle\n", false},
		{"uncompiled", "MIOpen: a convolution ran before its solution was compiled", true},
		{"destroyed", "MIOpen: an object was destroyed already", true},
		{"create in a capture", "MIOpen: a handle was made during a capture", true},
		{"two streams", "rocBLAS: two streams share one handle on hipBLASLt", true},
		{"no kernels", "rocBLAS: cannot read TensileLibrary.dat", true},
		{"overrun", "rocBLAS: an operand overruns its allocation", true},
	} {
		output, err := withStandIns(program, c.misuse)
		assert.Equal(t, c.aborts, err != nil, "%s: %v", c.misuse, err)
		assert.Contains(t, output, c.want, c.misuse)
	}
}
