package repo_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/zip"

	_ "github.com/streamexec/streamexec/internal/testing/testenv"
)

// A checkout builds in spite of what these look for, but go install and go get do not.
func TestModuleCanBeFetched(t *testing.T) {
	text, err := os.ReadFile("go.mod")
	require.NoError(t, err)
	mod, err := modfile.Parse("go.mod", text, nil)
	require.NoError(t, err)
	assert.Empty(t, mod.Replace)
	assert.Empty(t, mod.Exclude)

	_, err = zip.CheckDir(".")
	assert.NoError(t, err)
}

func TestCUDAProgramIsSmall(t *testing.T) {
	path := filepath.Join(t.TempDir(), "small")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", path, "./internal/testing/repo/testdata/small").CombinedOutput()
	require.NoError(t, err, "%s", out)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Less(t, info.Size(), int64(6_000_000))
}
