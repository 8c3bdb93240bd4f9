package rocblas

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
)

// FindKernels returns the index of rocBLAS's Tensile kernels for a processor such as gfx942.
// Where there is none, rocBLAS aborts the process at its first product.
func FindKernels(processor string) (string, error) {
	library, err := API.Library.Load()
	if err != nil {
		return "", err
	}
	return findKernels(tensileFolder(library), processor)
}

// tensileFolder follows rocBLAS's own search from the path that it was loaded by.
func tensileFolder(library string) string {
	if named := env.String("ROCBLAS_TENSILE_LIBPATH"); named != "" {
		return named
	}
	beside := filepath.Dir(library)
	for _, relative := range []string{"../../Tensile/library", "library", "../rocblas/library"} {
		folder := beside + "/" + relative // Join would take ".." back across a symbolic link.
		if _, err := os.Stat(folder); err == nil {
			return folder
		}
	}
	// Debian puts the version in the path.
	if versioned, _ := fs.Glob(os.DirFS(beside), "rocblas/*/library"); len(versioned) > 0 {
		return filepath.Join(beside, versioned[len(versioned)-1])
	}
	return filepath.Join(beside, "rocblas/library")
}

// TensileIndex returns the file in a folder that lists the kernels for a processor, or "".
func TensileIndex(folder, processor string) string {
	// Later releases have a folder for each processor, and may compress the index.
	for _, within := range []string{processor + "/", processor + "-xnack?/", ""} {
		for _, index := range []string{"TensileLibrary_lazy_" + processor, "TensileLibrary_" + processor, "TensileLibrary"} {
			if found, _ := fs.Glob(os.DirFS(folder), within+index+".*"); len(found) > 0 { // The pattern is well formed.
				return folder + "/" + found[0]
			}
		}
	}
	return ""
}

func findKernels(folder, processor string) (string, error) {
	if index := TensileIndex(folder, processor); index != "" {
		return index, nil
	}
	return "", errs.Unsupported("rocBLAS has no kernels for %s in %s: install a build for this GPU, or set ROCBLAS_TENSILE_LIBPATH", processor, folder)
}

// WithTensileOnly calls create, and keeps the rocBLAS handles that it makes from multiplying through hipBLASLt, as they
// would on gfx12 and gfx950. hipBLASLt's kernels meet in one buffer for each handle, which neither two streams nor two
// replays may share. A handle reads the choice from the environment as it is made, and has no other setting for it.
// Calls must not overlap.
func WithTensileOnly(create func() error) error {
	const variable = "ROCBLAS_USE_HIPBLASLT"
	before, wasSet := os.LookupEnv(variable)
	if err := os.Setenv(variable, "0"); err != nil {
		return err
	}
	err := create()
	if wasSet {
		return errors.Join(err, os.Setenv(variable, before))
	}
	return errors.Join(err, os.Unsetenv(variable))
}
