package rocblas

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKernelsAreFoundInEachLayout(t *testing.T) {
	t.Setenv("ROCBLAS_TENSILE_LIBPATH", "")
	for file, serves := range map[string]bool{
		"rocblas/library/TensileLibrary_lazy_gfx1031.dat":              true,
		"rocblas/library/gfx1031/TensileLibrary_lazy_gfx1031.dat.zlib": true,
		"rocblas/4.4.0/library/TensileLibrary_gfx1031.yaml":            true,
		"library/TensileLibrary.dat":                                   true,
		"rocblas/library/TensileLibrary_lazy_gfx1030.dat":              false,
		"rocblas/library/Kernels.so-000-gfx1031.hsaco":                 false,
	} {
		lib := filepath.Join(t.TempDir(), "odd [name]", "lib")
		path := filepath.Join(lib, file)
		require.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)))
		index, err := findKernels(tensileFolder(filepath.Join(lib, "librocblas.so.4")), "gfx1031")
		if serves {
			require.NoError(t, err)
			assert.Equal(t, path, index)
		} else {
			require.ErrorIs(t, err, errors.ErrUnsupported, file)
		}
	}
}
