package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

func file(version byte, dictionary, data string) []byte {
	b := append([]byte(magic), version, 0)
	b = binary.LittleEndian.AppendUint16(b, uint16(len(dictionary)))
	if version > 1 {
		b = append(b, 0, 0)
	}
	return append(b, dictionary+data...)
}

func dictionary(descr, fortran, shape string) string {
	return fmt.Sprintf("{'descr': %s, 'fortran_order': %s, 'shape': (%s), }\n", descr, fortran, shape)
}

var ordinary = map[string]struct {
	file  []byte
	shape executor.Shape
	data  string
}{
	"version 1":  {file(1, dictionary("'<f4'", "False", "1,"), "abcd"), executor.F32.Shape(1), "abcd"},
	"version 2":  {file(2, dictionary("'<f2'", "False", "2, 1"), "abcd"), executor.F16.Shape(2, 1), "abcd"},
	"version 3":  {file(3, dictionary("'<u4'", "False", ""), "abcd"), executor.U32.Shape(), "abcd"},
	"python 2":   {file(1, dictionary("'|i1'", "False", "1L, 2L"), "ab"), executor.I8.Shape(1, 2), "ab"},
	"other keys": {file(1, `{"shape":(1,),"fortran_order":False,"descr":"u1"}`, "a"), executor.U8.Shape(1), "a"},
	"big-endian": {file(1, dictionary("'>i2'", "False", "2,"), "abcd"), executor.I16.Shape(2), "badc"},
	"complex":    {file(1, dictionary("'>c8'", "False", ""), "abcdefgh"), executor.C64.Shape(), "dcbahgfe"},
	"bool":       {file(1, dictionary("'|b1'", "False", "2,"), "\x00\xff"), executor.Bool.Shape(2), "\x00\x01"},
	"empty":      {file(1, dictionary("'<f8'", "True", "0, 3"), ""), executor.F64.Shape(0, 3), ""},
	"fortran":    {file(1, dictionary("'|u1'", "True", "2, 3, 2"), "agciekbhdjfl"), executor.U8.Shape(2, 3, 2), "abcdefghijkl"},
	"both":       {file(1, dictionary("'>u2'", "True", "2, 2"), "AaCcBbDd"), executor.U16.Shape(2, 2), "aAbBcCdD"},
}

func TestReadOrdinaryFiles(t *testing.T) {
	for name, c := range ordinary {
		for _, size := range []int64{int64(len(c.file)), -1} {
			a, err := Read(bytes.NewReader(c.file), size)
			require.NoError(t, err, name)
			assert.Equal(t, c.shape.String(), a.Shape.String(), name)
			assert.Equal(t, c.data, string(a.Data), name)
		}
	}
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	for want, content := range map[string][]byte{
		"Git LFS pointer":   []byte("version https://git-lfs.github.com/spec/v1\n"),
		".npz archive":      []byte("PK\x03\x04....."),
		"not a .npy":        []byte("1,2,3\n"),
		"version 9.0":       file(9, "", ""),
		"the limit is":      []byte(magic + "\x02\x00\xff\xff\xff\xff"),
		"must give descr":   file(1, "{}", ""),
		"'|O'":              file(1, dictionary("'|O'", "False", ""), ""),
		"element type":      file(1, dictionary("[('a', '<f4')]", "False", ""), ""),
		"negative":          file(1, dictionary("'<f4'", "False", "-1,"), ""),
		"for a dimension":   file(1, dictionary("'<f4'", "False", "x,"), ""),
		"overflows":         file(1, dictionary("'<f4'", "False", "4294967296, 4294967296"), ""),
		"17 dimensions":     file(1, dictionary("'<f4'", "False", strings.Repeat("1,", 17)), "abcd"),
		"only 4 follow the": file(1, dictionary("'<f4'", "False", "100000000000,"), "abcd"),
	} {
		path := filepath.Join(t.TempDir(), "x.npy")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		_, err := ReadFile(path)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
	}
}

func TestEveryPrefixIsCutShort(t *testing.T) {
	whole := ordinary["version 2"].file
	for n := range whole {
		for _, size := range []int64{int64(n), -1} {
			_, err := Read(bytes.NewReader(whole[:n]), size)
			require.ErrorContains(t, err, "cut short", "%d bytes", n)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range ordinary {
		f.Add(c.file)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		a, err := Read(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			require.True(t, errors.Is(err, executor.ErrInvalid) || errors.Is(err, errors.ErrUnsupported), err)
			return
		}
		var again bytes.Buffer
		require.NoError(t, Write(&again, a))
		b, err := Read(&again, int64(again.Len()))
		require.NoError(t, err)
		require.Equal(t, a, b)
	})
}
