package dl

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/streamexec/streamexec/internal/base/env"
)

// loaderPath stands for wherever the system's loader looks.
const loaderPath = ""

// folders lists where to search, in order. Apart from those that the user named, it leaves out folders that are absent.
func folders() []string {
	var all []string
	add := func(found ...string) {
		for _, folder := range found {
			if !slices.Contains(all, folder) {
				all = append(all, folder)
			}
		}
	}
	for _, folder := range filepath.SplitList(env.String("STREAMEXEC_LIBRARY_PATH")) {
		if absolute, err := filepath.Abs(folder); folder != "" && err == nil {
			add(absolute)
		}
	}
	add(loaderPath)
	conda := env.String("CONDA_PREFIX")
	for _, prefix := range []string{env.String("CUDA_HOME"), env.String("ROCM_PATH"), "/opt/rocm", "/usr/local/cuda", conda} {
		add(under(prefix, "lib64", "lib", "targets/*/lib", "core*/lib")...)
	}
	for _, prefix := range append([]string{env.String("VIRTUAL_ENV"), conda}, pythonPrefixes()...) {
		add(under(prefix, "lib/python3*/*-packages/nvidia/*/lib", "lib/python3*/*-packages/_rocm_sdk_*/lib")...)
	}
	return all
}

// pythonPrefixes lists where pip installs when no environment is active.
func pythonPrefixes() (prefixes []string) {
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	return append(prefixes, "/usr/local", "/usr")
}

// under returns the paths below root that match the patterns. root itself is not a pattern.
func under(root string, patterns ...string) (paths []string) {
	if root == "" {
		return nil
	}
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(root), pattern) // It fails only on a malformed pattern.
		for _, match := range matches {
			paths = append(paths, filepath.Join(root, match))
		}
	}
	return paths
}
