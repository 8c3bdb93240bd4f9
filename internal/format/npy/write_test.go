package npy

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
)

func TestWriteEveryType(t *testing.T) {
	for dtype, descr := range map[executor.DType]string{
		executor.Bool: "|b1", executor.I8: "|i1", executor.I16: "<i2", executor.I32: "<i4", executor.I64: "<i8",
		executor.U8: "|u1", executor.U16: "<u2", executor.U32: "<u4", executor.U64: "<u8",
		executor.F16: "<f2", executor.F32: "<f4", executor.F64: "<f8", executor.C64: "<c8", executor.C128: "<c16",
	} {
		a := Array{dtype.Shape(3), bytes.Repeat([]byte{1}, 3*dtype.Size())}
		var b bytes.Buffer
		require.NoError(t, Write(&b, a))
		assert.Contains(t, b.String(), "{'descr': '"+descr+"', 'fortran_order': False, 'shape': (3,), }")
		assert.Zero(t, (b.Len()-len(a.Data))%alignment)
		again, err := Read(&b, int64(b.Len()))
		require.NoError(t, err)
		assert.Equal(t, a, again)
	}
}

func TestWriteRefuses(t *testing.T) {
	assert.ErrorIs(t, Write(io.Discard, Array{executor.BF16.Shape(), []byte{0, 0}}), errors.ErrUnsupported)
	assert.ErrorIs(t, Write(io.Discard, Array{executor.F32.Shape(), []byte{0}}), executor.ErrInvalid)
	assert.ErrorContains(t, WriteArchive(io.Discard, map[string]Array{"a\x00b": {}}), "zero byte")
}

func TestArchiveKeepsNames(t *testing.T) {
	arrays := map[string]Array{}
	for i, name := range []string{"gpu_0/softmax:0", "/layer/Relu_output_0", "a/", "größe 1", "x.npy"} {
		arrays[name] = Array{executor.U8.Shape(1), []byte{byte(i)}}
	}
	var b bytes.Buffer
	require.NoError(t, WriteArchive(&b, arrays))
	archive, err := zip.NewReader(bytes.NewReader(b.Bytes()), int64(b.Len()))
	require.NoError(t, err)
	got := map[string]Array{}
	for _, member := range archive.File {
		r, err := member.Open()
		require.NoError(t, err)
		got[member.Name[:len(member.Name)-len(".npy")]], err = Read(r, -1)
		require.NoError(t, err)
	}
	assert.Equal(t, arrays, got)
}
