package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

var archived = Array{executor.U8.Shape(2, 300), bytes.Repeat([]byte("abc"), 200)}

func zipped(t testing.TB, method uint16, names ...string) []byte {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for _, name := range names {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: method})
		require.NoError(t, err)
		require.NoError(t, Write(member, archived))
	}
	require.NoError(t, archive.Close())
	return content.Bytes()
}

func unzip(content []byte) (map[string]Array, error) {
	return readArchive(bytes.NewReader(content), int64(len(content)))
}

func TestReadArchive(t *testing.T) {
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		arrays, err := unzip(zipped(t, method, "/a/b:0.npy", "x.npy"))
		require.NoError(t, err)
		assert.Equal(t, map[string]Array{"/a/b:0": archived, "x": archived}, arrays)
	}
}

func TestReadArchiveRefuses(t *testing.T) {
	good := zipped(t, zip.Store, "x.npy")
	for want, content := range map[string][]byte{
		"cut short":         good[:len(good)-30],
		"checksum":          bytes.Replace(good, []byte("abc"), []byte("xyz"), 1),
		`holds "data.pkl"`:  zipped(t, zip.Store, "data.pkl"),
		"each once":         zipped(t, zip.Store, "x.npy", "x.npy"),
		"this is one array": []byte(magic),
		"a Git LFS pointer": []byte(sniff.LFSPrefix),
	} {
		_, err := unzip(content)
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzReadArchive(f *testing.F) {
	f.Add(zipped(f, zip.Store, "a.npy"))
	f.Add(zipped(f, zip.Deflate, "a.npy", "b.npy"))
	f.Fuzz(func(t *testing.T, content []byte) {
		arrays, err := unzip(content)
		require.True(t, err == nil || errors.Is(err, executor.ErrInvalid), err)
		for _, a := range arrays {
			require.Len(t, a.Data, a.Shape.Size())
		}
	})
}
