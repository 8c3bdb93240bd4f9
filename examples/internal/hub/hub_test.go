package hub_test

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/examples/internal/hub"
)

func TestDownload(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer open":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/owner/model/resolve/main/sub/config.json":
			_, _ = io.WriteString(w, `{"Size": 3}`)
		case r.URL.Path == "/owner/model/resolve/main/short":
			w.Header().Set("Content-Length", "10")
			_, _ = io.WriteString(w, "half")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	cache := t.TempDir()
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_TOKEN": "", "XDG_CACHE_HOME": cache, "HOME": cache} {
		t.Setenv(name, value)
	}
	const model = hub.Model("owner/model")

	_, err := model.File(t.Context(), "sub/config.json")
	assert.ErrorContains(t, err, "set HF_TOKEN")
	t.Setenv("HF_TOKEN", "open")
	path, err := model.File(t.Context(), "sub/config.json")
	require.NoError(t, err)
	_, err = model.File(t.Context(), "absent")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	_, err = model.File(t.Context(), "short")
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	folder := filepath.Dir(filepath.Dir(path))
	kept, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Len(t, kept, 1, "a failed download leaves nothing")

	_, err = model.File(t.Context(), "../other")
	assert.ErrorContains(t, err, "within the model's folder")
	_, err = hub.Model("./absent").File(t.Context(), "config.json")
	assert.ErrorContains(t, err, "neither a folder nor a name")

	server.Close()
	for _, m := range []hub.Model{model, hub.Model(folder)} {
		var config struct{ Size int }
		require.NoError(t, m.JSON(t.Context(), "sub/config.json", &config))
		assert.Equal(t, 3, config.Size)
	}
}
