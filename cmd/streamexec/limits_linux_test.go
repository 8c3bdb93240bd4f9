package main

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/streamexec/streamexec/internal/testing/testenv"
)

// capped runs the test again in a process that can map only 256 MiB more, and reports whether this is that process.
func capped(t *testing.T) bool {
	const variable, room = "STREAMEXEC_TEST_CAPPED", 256 << 20
	if os.Getenv(variable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		// Threads take address space, and the C library reserves more for each.
		child.Env = append(os.Environ(), variable+"=1", "GOMAXPROCS=1", "MALLOC_ARENA_MAX=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS: "+t.Name())
		return false
	}
	status, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var pages uint64
	_, err = fmt.Sscan(string(status), &pages)
	require.NoError(t, err)
	limit := pages*uint64(os.Getpagesize()) + room
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}))
	return true
}

// modelOf returns an ONNX model whose graph is one field many times over.
func modelOf(id protowire.Number, content []byte, count int) string {
	field := func(id protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, id, protowire.BytesType), content)
	}
	const irVersion, graph = "\x08\x08", 7
	return irVersion + string(field(graph, bytes.Repeat(field(id, content), count)))
}

// zeros is 1 GiB of them, as bzip2 packs it.
func zeros(t *testing.T) string {
	stream, err := hex.DecodeString("425a6839314159265359a220a29a010101c000c000000820003080291b680201a20100e2ee48a70a121444145340")
	require.NoError(t, err)
	return string(slices.Repeat(stream, 32))
}

func TestFilesPastTheLimitsAreRefusedAtOnce(t *testing.T) {
	if !capped(t) {
		return
	}
	sparse := func(name string) string {
		path := fileWith(t, name, "")
		require.NoError(t, os.Truncate(path, 3<<30))
		return path
	}
	const node, initializer, gibibyteOfFloats = 1, 5, "\x08\x80\x80\x80\x80\x01\x10\x01"
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
	const header = "\x93NUMPY\x01\x00\x42\x00{'descr': '<f4', 'fortran_order': False, 'shape': (10000000000,)}\n"
	dir := t.TempDir()
	run := []string{"run", "--platform=host", "--output=" + filepath.Join(dir, "out.npz"), "--input=x=absent.npy", "{}"}
	input := []string{"run", "--platform=host", "--output=" + filepath.Join(dir, "out.npz"), "--input=pixels={}", blockModel}
	merge := []string{"cache", "merge", "--output=" + filepath.Join(dir, "out.db"), "{}"}
	shapes := []string{"tune", "--platform=host", "--output=" + filepath.Join(dir, "out.json"), "--shapes={}"}
	for _, c := range []struct {
		command    []string
		path, want string
	}{
		{run, sparse("m.onnx"), "larger than the limit"},
		{run, fileWith(t, "m.onnx", modelOf(node, nil, 1<<22)), "more nodes than the limit"},
		{run, fileWith(t, "m.onnx", modelOf(initializer, []byte(gibibyteOfFloats), 1)), "but the file holds 0"},
		{run, fileWith(t, "m.onnx", modelOf(node, nil, 100)[:50]), "cut short"},
		{run, fileWith(t, "m.onnx", pointer), "Git LFS pointer"},
		{[]string{"explain", "--platform=host", "{}"}, "../../onnx/testdata/endless.onnx", "pass the limit"},
		{input, fileWith(t, "x.npy", header), "cut short"},
		{input, fileWith(t, "x.npy", "\x93NUMPY\x02\x00\xff\xff\xff\xff"), "the limit is"},
		{input, fileWith(t, "x.pb", gibibyteOfFloats), "but the file holds 0"},
		{merge, sparse("c.json"), "more than the limit"},
		{merge, fileWith(t, "c.json", strings.Repeat("[", 1<<20)), "max depth"},
		{merge, fileWith(t, "c.json.bz2", zeros(t)), "more than the limit"},
		{[]string{"kdb", "list", "{}"}, fileWith(t, "k.kdb.bz2", zeros(t)), "more than the limit"},
		{shapes, sparse("s.csv"), "at most"},
		{shapes, fileWith(t, "s.csv", pointer), "Git LFS pointer"},
	} {
		args := slices.Clone(c.command)
		for i := range args {
			args[i] = strings.Replace(args[i], "{}", c.path, 1)
		}
		start := testenv.ProcessorTime()
		o := invoke(t, args...)
		assert.Less(t, testenv.ProcessorTime()-start, time.Second, args)
		assert.Empty(t, o.failed(t, exitFailure, c.want))
		assert.Contains(t, o.stderr, c.path)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
