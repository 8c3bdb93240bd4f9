package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/format/sniff"
)

func fileOf(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func parseBytes(content []byte) (*File, error) {
	return parse(bytes.NewReader(content), int64(len(content)))
}

func elementsOf(t testing.TB, f *File) map[string]string {
	all := map[string]string{}
	for name, tensor := range f.Tensors {
		data, err := io.ReadAll(tensor.Reader())
		require.NoError(t, err)
		require.Len(t, data, tensor.Shape.Size())
		all[name] = string(data)
	}
	return all
}

const pair = `"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}`

var sample = fileOf(`{"s":{"dtype":"BF16","shape":[],"data_offsets":[2,4]},"__metadata__":{"k":"v"},`+pair+
	`,"e":{"dtype":"F32","shape":[0,3],"data_offsets":[2,2]}}  `, "abcd")

func TestParse(t *testing.T) {
	f, err := parseBytes(sample)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "ab", "s": "cd", "e": ""}, elementsOf(t, f))
	assert.Equal(t, map[string]string{"k": "v"}, f.Metadata)
	assert.Equal(t, "bf16[]", f.Tensors["s"].Shape.String())
	for n := 1; n < len(sample); n++ {
		_, err := parseBytes(sample[:n])
		assert.ErrorContains(t, err, "cut short", "%d bytes", n)
	}
}

func TestParseRefuses(t *testing.T) {
	changed := func(old, text string) []byte { return fileOf("{"+strings.Replace(pair, old, text, 1)+"}", "ab") }
	for want, content := range map[string][]byte{
		"is empty":               nil,
		"Git LFS pointer":        []byte(sniff.LFSPrefix),
		"web page":               []byte("<!DOCTYPE html>"),
		"PyTorch":                []byte("PK\x03\x04"),
		"but the limit is":       []byte("12345678{}"),
		"header is malformed":    fileOf("{}{}", ""),
		"metadata is malformed":  fileOf(`{"__metadata__":{"k":1}}`, ""),
		`lists "a" twice`:        fileOf("{"+pair+","+pair+"}", "ab"),
		`"b" overlaps`:           fileOf("{"+pair+`,"b`+pair[2:]+"}", "ab"),
		"1 bytes follow":         fileOf("{"+pair+"}", "abc"),
		`"F8_E8M0" is not supp`:  changed("U8", "F8_E8M0"),
		"needs 4 bytes":          changed("U8", "U16"),
		"negative":               changed("[2]", "[-2]"),
		"overflows":              changed("[2]", "[4294967296,4294967296]"),
		"in order":               changed("[0,2]", "[2,0]"),
		`unknown field "stride"`: changed(`"shape"`, `"stride":1,"shape"`),
	} {
		_, err := parseBytes(content)
		assert.ErrorContains(t, err, want)
	}
}

var stored = map[string]string{"bytes": "abc", "wide": "12345678", `"odd"/<name>`: "xy"}

func contents() Contents {
	return Contents{
		Shapes:   map[string]executor.Shape{"bytes": executor.U8.Shape(3), "wide": executor.I64.Shape(), `"odd"/<name>`: executor.F16.Shape(1, 1)},
		Metadata: map[string]string{"k": "v"},
		Elements: func(w io.Writer, name string) error {
			_, err := io.WriteString(w, stored[name])
			return err
		},
	}
}

func requireStored(t *testing.T, path string, files int) {
	f, err := Open(path)
	require.NoError(t, err)
	assert.Equal(t, stored, elementsOf(t, f))
	assert.Equal(t, map[string]string{"k": "v"}, f.Metadata)
	for name, tensor := range f.Tensors {
		assert.Zero(t, tensor.offset%int64(tensor.Shape.DType.Size()), name)
	}
	require.NoError(t, f.Close())
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, files)
}

func TestSaveReplacesWholeOrNotAtAll(t *testing.T) {
	for name, files := range map[string]int{"m.safetensors": 1, "m.safetensors.index.json": 3} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, Save(path, contents(), 1))
		require.NoError(t, Save(path, contents(), 6))
		requireStored(t, path, files)

		failing := contents()
		failing.Elements = func(w io.Writer, name string) error {
			if name == "wide" {
				return io.ErrShortWrite
			}
			return contents().Elements(w, name)
		}
		require.ErrorIs(t, Save(path, failing, 1), io.ErrShortWrite)
		requireStored(t, path, files)

		require.NoError(t, os.WriteFile(path, []byte(`{"notes": 1}`), 0o600))
		assert.ErrorContains(t, Save(path, contents(), 1), "will not write over")
	}
}

func TestShards(t *testing.T) {
	dir := t.TempDir()
	shard, path := filepath.Join(dir, "m-1.safetensors"), filepath.Join(dir, "m.json")
	require.NoError(t, os.WriteFile(shard, fileOf("{"+pair+"}", "ab"), 0o600))
	for want, text := range map[string]string{
		"no weight_map":              `{}`,
		"outside the index's folder": `{"weight_map":{"a":"../m-1.safetensors"}}`,
		`shard "m-2.safetensors"`:    `{"weight_map":{"a":"m-1.safetensors","b":"m-2.safetensors"}}`,
		"which lacks it":             `{"weight_map":{"a":"m-1.safetensors","b":"m-1.safetensors"}}`,
		"does not put there":         `{"weight_map":{"b":"m-1.safetensors"}}`,
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := Open(path)
		assert.ErrorContains(t, err, want)
	}
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+`{"weight_map":{"a":"m-1.safetensors"}}`+"\r\n"), 0o600))
	f, err := Open(path)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "ab"}, elementsOf(t, f))
	require.NoError(t, f.Close())
	require.NoError(t, Save(path, contents(), 100))
	assert.FileExists(t, shard, "Save did not make it")
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := parseBytes(content)
		if err != nil {
			require.True(t, errors.Is(err, executor.ErrInvalid) || errors.Is(err, errors.ErrUnsupported), err)
			return
		}
		elementsOf(t, file)
	})
}

func FuzzParseIndex(f *testing.F) {
	f.Add([]byte(`{"metadata":{"total_size":2},"weight_map":{"a":"x/m-1.safetensors"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		x, err := parseIndex(text)
		if err != nil {
			require.ErrorIs(t, err, executor.ErrInvalid)
			return
		}
		for _, shard := range x.files() {
			require.True(t, strings.HasPrefix(path.Join("/dir", shard)+"/", "/dir/"), shard)
		}
	})
}

func TestSaveThroughALinkLeavesTheIndexWithItsShards(t *testing.T) {
	dir := t.TempDir()
	path, link, folder := filepath.Join(dir, "m.json"), filepath.Join(t.TempDir(), "latest.json"), filepath.Join(t.TempDir(), "latest")
	require.NoError(t, Save(path, contents(), 100))
	if err := os.Symlink(path, link); err != nil {
		t.Skip(err)
	}
	assert.ErrorContains(t, Save(link, contents(), 100), "parted from its shards")
	requireStored(t, path, 2)

	require.NoError(t, os.Symlink(dir, folder))
	require.NoError(t, Save(filepath.Join(folder, "m.json"), contents(), 100))
	requireStored(t, path, 2)
}
