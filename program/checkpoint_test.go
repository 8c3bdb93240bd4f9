package program_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/format/pieces"
	"github.com/streamexec/streamexec/internal/format/safetensors"
	"github.com/streamexec/streamexec/program"
)

// smallVariables are those that the files under testdata/format1 hold.
func smallVariables(r rig) program.Variables {
	w, err := executor.Upload(r.stream, []float32{1, 2, 3, 4, 5, 6}, 2, 3)
	require.NoError(r.t, err)
	half, err := executor.Upload(r.stream, []executor.BFloat16{executor.NewBFloat16(-1.5)})
	require.NoError(r.t, err)
	steps, err := executor.NewTensor(r.stream, executor.I64.Shape())
	require.NoError(r.t, err)
	require.NoError(r.t, executor.Write(r.stream, steps, []int64{7}))
	return program.Variables{"w": w, "w/half": half, "w/steps": steps}
}

// describeVariables gives each one's shape and a digest of its bytes.
func describeVariables(r rig, v program.Variables) map[string]string {
	all := map[string]string{}
	for name, t := range v {
		data := make([]byte, t.Shape().Size())
		require.NoError(r.t, r.stream.Read(r.t.Context(), data, t.Buffer()))
		all[name] = fmt.Sprint(t.Shape(), crc32.ChecksumIEEE(data))
	}
	return all
}

// These files are never written again: every release must read them.
func TestVariablesOfFormat1Open(t *testing.T) {
	r := newRig(t, "host")
	for _, name := range []string{"whole.safetensors", "sharded.safetensors.index.json"} {
		loaded, err := program.LoadVariables(t.Context(), r.stream, filepath.Join("testdata/format1", name))
		require.NoError(t, err)
		assert.Equal(t, describeVariables(r, smallVariables(r)), describeVariables(r, loaded))
	}
}

func TestSaveAndRestore(t *testing.T) {
	r := newRig(t, "")
	v, large := smallVariables(r), make([]int32, pieces.Size/2+5)
	for i := range large {
		large[i] = int32(i)
	}
	var err error
	v["large"], err = executor.Upload(r.stream, large)
	require.NoError(t, err)
	v["empty"], err = executor.NewTensor(r.stream, f32(0, 2))
	require.NoError(t, err)
	want := describeVariables(r, v)
	for name, opts := range map[string]program.SaveOptions{"v.safetensors": {}, "v.json": {ShardSize: 100}} {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, v.Save(t.Context(), r.stream, path, opts))
		for _, tensor := range v {
			require.NoError(t, r.stream.Memset(tensor.Buffer(), 1))
		}
		require.NoError(t, v.Restore(t.Context(), r.stream, path))
		assert.Equal(t, want, describeVariables(r, v))
	}
}

func TestRestoreRefusesBeforeItChangesAnything(t *testing.T) {
	r := newRig(t, "host")
	for name, want := range map[string]string{"x": `no tensor "x"`, "w/steps": `"w/steps" is i64[], but the variable is f32[2 3]`} {
		v := program.Variables{"w": smallVariables(r)["w"], name: smallVariables(r)["w"]}
		require.NoError(t, r.stream.Memset(v["w"].Buffer(), 0))
		before := describeVariables(r, v)
		assert.ErrorContains(t, v.Restore(t.Context(), r.stream, "testdata/format1/whole.safetensors"), want)
		assert.Equal(t, before, describeVariables(r, v))
	}
}

func TestCheckpointsRefuse(t *testing.T) {
	r, path := newRig(t, "host"), filepath.Join(t.TempDir(), "v.safetensors")
	assert.ErrorContains(t, program.Variables{"w": nil}.Save(t.Context(), r.stream, path, program.SaveOptions{}), "contiguous tensor")
	assert.ErrorContains(t, smallVariables(r).Save(t.Context(), r.stream, path, program.SaveOptions{ShardSize: 1}), "ends in .json")
	assert.ErrorIs(t, smallVariables(r).Save(t.Context(), nil, path, program.SaveOptions{}), executor.ErrInvalid)
	assert.ErrorContains(t, smallVariables(r).Save(t.Context(), r.stream, "", program.SaveOptions{}), "the path is empty")
	_, err := program.LoadVariables(t.Context(), r.stream, path)
	assert.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, safetensors.Save(path, safetensors.Contents{Metadata: map[string]string{"streamexec.format": "2"}}, 0))
	_, err = program.LoadVariables(t.Context(), r.stream, path)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestNoVariablesLeaveACheckpointAlone(t *testing.T) {
	r, path := newRig(t, "host"), filepath.Join(t.TempDir(), "v.safetensors")
	v := smallVariables(r)
	want := describeVariables(r, v)
	require.NoError(t, v.Save(t.Context(), r.stream, path, program.SaveOptions{}))
	require.NoError(t, v.Free())
	assert.ErrorContains(t, v.Save(t.Context(), r.stream, path, program.SaveOptions{}), "before they are freed")
	assert.ErrorContains(t, v.Restore(t.Context(), r.stream, path), "use LoadVariables")
	loaded, err := program.LoadVariables(t.Context(), r.stream, path)
	require.NoError(t, err)
	assert.Equal(t, want, describeVariables(r, loaded))
}
