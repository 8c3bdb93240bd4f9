// Package hub finds a model's files, in a folder or on Hugging Face.
package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"

	"github.com/schollz/progressbar/v3"
)

// Model is a folder, or else a name on the hub such as "Xenova/all-MiniLM-L6-v2".
type Model string

var hubName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)

// File returns the path of one of the model's files. What comes from the hub is downloaded once, with a progress bar on
// the standard error, into streamexec-models in the user's cache folder. HF_ENDPOINT and HF_TOKEN mean what they do to
// Hugging Face's own clients. The error for a file that the model lacks is [fs.ErrNotExist].
func (m Model) File(ctx context.Context, name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("%q must be a path within the model's folder", name)
	}
	if info, err := os.Stat(string(m)); err == nil && info.IsDir() {
		path := filepath.Join(string(m), name)
		_, err := os.Stat(path)
		return path, err
	}
	if !hubName.MatchString(string(m)) {
		return "", fmt.Errorf("%q is neither a folder nor a name on Hugging Face, such as OWNER/MODEL", m)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "streamexec-models", string(m), name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := m.download(ctx, name, path); err != nil {
		return "", fmt.Errorf("downloading %s of %s: %w", name, m, err)
	}
	return path, nil
}

// Read returns the content of one of the model's files.
func (m Model) Read(ctx context.Context, name string) ([]byte, error) {
	path, err := m.File(ctx, name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// JSON decodes one of the model's files.
func (m Model) JSON(ctx context.Context, name string, into any) error {
	content, err := m.Read(ctx, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, into); err != nil {
		return fmt.Errorf("%s of %s: %w", name, m, err)
	}
	return nil
}

func (m Model) download(ctx context.Context, name, path string) error {
	address, err := url.JoinPath(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), string(m), "resolve/main", filepath.ToSlash(name))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if token := os.Getenv("HF_TOKEN"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
		return save(path, response.Body, progressbar.DefaultBytes(response.ContentLength, name))
	case http.StatusNotFound:
		return fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s: check the name, and set HF_TOKEN for a model that is private or gated", response.Status)
	}
	return errors.New(response.Status)
}

// save gives the file its name only once it is whole, so a download that is cut short is not mistaken for one.
func save(path string, content io.Reader, bar *progressbar.ProgressBar) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), ".partial-*")
	if err != nil {
		return err
	}
	_, err = io.Copy(io.MultiWriter(partial, bar), content)
	if err = errors.Join(err, partial.Close()); err != nil {
		return errors.Join(err, bar.Exit(), os.Remove(partial.Name()))
	}
	return errors.Join(bar.Finish(), os.Rename(partial.Name(), path))
}
