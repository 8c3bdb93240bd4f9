package dl_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/dl"
	"github.com/streamexec/streamexec/internal/testing/cabitest"
)

func install(t *testing.T, elements ...string) string {
	t.Helper()
	path := filepath.Join(elements...)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	cabitest.Build(t, path, "testdata/library.c", "-ldl")
	return path
}

func library(names ...string) *dl.Library {
	l := &dl.Library{Name: "Widgets", Remedy: "install widgets"}
	for _, name := range names {
		l.Files = append(l.Files, dl.File{Name: name})
	}
	return l
}

func TestEachPlaceIsSearched(t *testing.T) {
	for name, place := range map[string]struct{ variable, folder string }{
		"libnamed.so.1": {"STREAMEXEC_LIBRARY_PATH", ""},
		"libhome.so.1":  {"CUDA_HOME", "lib64"},
		"librocm.so.1":  {"ROCM_PATH", "lib"},
		"libcore.so.1":  {"ROCM_PATH", "core-7.14/lib"},
		"libsdk.so.1":   {"VIRTUAL_ENV", "lib/python3.12/site-packages/_rocm_sdk_libraries_gfx1151/lib"},
		"libconda.so.1": {"CONDA_PREFIX", "targets/x86_64-linux/lib"},
		"libpip.so.1":   {"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib"},
	} {
		t.Run(name, func(t *testing.T) {
			root := filepath.Join(t.TempDir(), "odd [name]")
			want := install(t, root, place.folder, name)
			t.Setenv(place.variable, root)
			path, err := library(name).Load()
			require.NoError(t, err)
			assert.Equal(t, want, path)
		})
	}
}

func TestLoaderPathIsSearchedAndReported(t *testing.T) {
	path, err := library("libm.so.6").Load()
	require.NoError(t, err)
	assert.FileExists(t, path)
}

func TestNamedFolderBeatsBetterVersionElsewhere(t *testing.T) {
	named, home := t.TempDir(), t.TempDir()
	want := install(t, named, "liborder.so.12")
	install(t, named, "liborder.so.14")
	install(t, home, "lib", "liborder.so.13")
	t.Setenv("STREAMEXEC_LIBRARY_PATH", named)
	t.Setenv("CUDA_HOME", home)
	l := library("liborder.so.14", "liborder.so.13", "liborder.so.12")
	l.Exclude(".so.14")
	path, err := l.Load()
	require.NoError(t, err)
	assert.Equal(t, want, path)
}

func TestCompanionsAreFoundBySoname(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	for _, name := range []string{"libmain.so.1", "libpart.so.1.5", "libstranger.so.1"} {
		install(t, first, name)
	}
	install(t, second, "libused.so.1")
	t.Setenv("STREAMEXEC_LIBRARY_PATH", first+":"+second)
	l := &dl.Library{
		Files: []dl.File{{Name: "libmain.so.1", Companions: []string{"libpart.so.1.*"}}},
		Uses:  []*dl.Library{library("libused.so.1"), library("libabsent.so.1")},
	}
	address, err := l.Symbol("finds")
	require.NoError(t, err)
	var finds func(string) int32
	purego.RegisterFunc(&finds, address)
	assert.Equal(t, []int32{1, 1, 0}, []int32{finds("libpart.so.1.5"), finds("libused.so.1"), finds("libstranger.so.1")})
}

func TestFailuresSayWhatWasTried(t *testing.T) {
	dir := t.TempDir()
	install(t, dir, "libbare.so")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "libbroken.so.1"), []byte("text"), 0o644))
	t.Setenv("STREAMEXEC_LIBRARY_PATH", dir)

	_, err := library("libbare.so.1").Load()
	var failure *driver.LibraryError
	require.ErrorAs(t, err, &failure)
	assert.ErrorContains(t, err, "Widgets not found (tried libbare.so.1 in "+dir+", the loader's path")

	_, err = library("libbroken.so.1").Load()
	assert.ErrorContains(t, err, "Widgets would not load ("+dir)
}

func TestOldCxxLibraryHasItsOwnRemedy(t *testing.T) {
	dir := t.TempDir()
	cxx := func(path, version string) {
		script := filepath.Join(dir, version)
		require.NoError(t, os.WriteFile(script, []byte(version+" { *; };"), 0o600))
		cabitest.Build(t, path, "testdata/library.c", "-ldl", "-Wl,--version-script="+script)
	}
	path := filepath.Join(dir, "libcxx.so.6")
	cxx(path, "GLIBCXX_3.4.99")
	source := filepath.Join(dir, "user.c")
	require.NoError(t, os.WriteFile(source, []byte("int finds(const char*); int use(void) { return finds(0); }"), 0o600))
	cabitest.Build(t, filepath.Join(dir, "libuser.so.1"), source, path, "-Wl,-rpath,"+dir)
	cxx(path, "GLIBCXX_3.4.1")

	t.Setenv("STREAMEXEC_LIBRARY_PATH", dir)
	_, err := library("libuser.so.1").Load()
	assert.ErrorContains(t, err, "later libstdc++")
}
