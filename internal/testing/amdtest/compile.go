package amdtest

import (
	"hash/crc32"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/native/amdgpu"
	"github.com/streamexec/streamexec/internal/native/hiprtc"
)

type architecture struct {
	name  string
	lanes int // as the prelude assumes
}

// architectures are those that every kernel must suit.
var architectures = []architecture{{"gfx90a", 64}, {"gfx942", 64}, {"gfx1100", 32}, {"gfx1201", 32}}

// WithCompiler runs body with the machine's own hipRTC, or else with the rig's, as [Run] does.
func WithCompiler(t *testing.T, body func(*testing.T)) {
	t.Helper()
	if _, err := hiprtc.Version(); err == nil {
		body(t)
	} else {
		Run(t, Portable, body)
	}
}

// CheckKernels fails the test unless src compiles for each architecture, has the named kernels, and spills no register.
func CheckKernels(t testing.TB, src driver.Source, names ...string) {
	t.Helper()
	check(t, architectures, src, names)
}

// CheckKernelsFor is [CheckKernels] for one of the architectures.
func CheckKernelsFor(t testing.TB, name string, src driver.Source, names ...string) {
	t.Helper()
	i := slices.IndexFunc(architectures, func(a architecture) bool { return a.name == name })
	check(t, architectures[i:i+1], src, names)
}

// Variants checks many sources that are a few files with different constants. It is for one goroutine.
type Variants struct {
	// pending are the texts of the files that no source has held so far.
	pending []string
	names   map[string]bool
}

// NewVariants takes the folder of files that the sources are made from.
func NewVariants(t testing.TB, files fs.FS, dir string) *Variants {
	t.Helper()
	entries, err := fs.ReadDir(files, dir)
	require.NoError(t, err)
	v := &Variants{names: map[string]bool{}}
	for _, entry := range entries {
		text, err := fs.ReadFile(files, path.Join(dir, entry.Name()))
		require.NoError(t, err)
		v.pending = append(v.pending, string(text))
	}
	return v
}

// Check is [CheckKernels] for the first source of each name and the first to hold each file, and for all of them if
// the run is [Exhaustive]. Any other is compiled for one architecture, which the test's name picks.
func (v *Variants) Check(t testing.TB, src driver.Source, names ...string) {
	t.Helper()
	check(t, v.choose(t.Name(), src), src, names)
}

func (v *Variants) choose(test string, src driver.Source) []architecture {
	before, again := len(v.pending), v.names[src.Name]
	v.pending = slices.DeleteFunc(v.pending, func(text string) bool { return strings.Contains(src.Code, text) })
	v.names[src.Name] = true
	if !again || len(v.pending) < before || Exhaustive() {
		return architectures
	}
	return architectures[crc32.ChecksumIEEE([]byte(test))%uint32(len(architectures)):][:1]
}

// Exhaustive reports whether STREAMEXEC_TEST_EXHAUSTIVE asks for what takes too long for every run.
func Exhaustive() bool { return os.Getenv("STREAMEXEC_TEST_EXHAUSTIVE") != "" }

func check(t testing.TB, chosen []architecture, src driver.Source, names []string) {
	t.Helper()
	for _, a := range chosen {
		arch, lanes := a.name, a.lanes
		image, err := hiprtc.Compile(arch, src)
		require.NoError(t, err, arch)
		object, err := amdgpu.ReadObject(image)
		require.NoError(t, err, arch)
		require.NotEmpty(t, object.Kernels, arch)
		for _, name := range names {
			_, err := object.Kernel(name)
			assert.NoError(t, err, arch)
		}
		for _, k := range object.Kernels {
			assert.Equal(t, lanes, k.WavefrontSize, "lanes of %s on %s", k.Name, arch)
			assert.Zero(t, k.VectorSpills, "vector registers that %s spills on %s", k.Name, arch)
			assert.Zero(t, k.ScalarSpills, "scalar registers that %s spills on %s", k.Name, arch)
			assert.Zero(t, k.PrivateMemory, "bytes of stack that %s takes on %s", k.Name, arch)
		}
	}
}
