package gpu

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/kerneltest"
)

// built is a candidate with no device behind it. It is its own module, and notes what is asked of it.
type built struct {
	driver.Module
	op      driver.Operation
	source  driver.Source
	kernels []string
}

type function string

func (f function) Name() string { return string(f) }

func (b *built) Function(name string) (driver.Function, error) {
	b.kernels = append(b.kernels, name)
	return function(name), nil
}

func build(t *testing.T, c driver.Candidate) *built {
	t.Helper()
	var b built
	var err error
	b.op, err = c.Build(t.Context(), func(_ context.Context, src driver.Source) (driver.Module, error) {
		b.source = src
		return &b, nil
	})
	require.NoError(t, err)
	return &b
}

// compileAll compiles every candidate of every problem, and passes each image to check.
func compileAll(t *testing.T, compile func(*testing.T, driver.Source) []byte, check func(*testing.T, *elf.File)) {
	for name, p := range problems() {
		for _, c := range offers(device, p) {
			t.Run(name+"/"+c.Name, func(t *testing.T) {
				t.Parallel()
				b := build(t, c)
				image, err := elf.NewFile(bytes.NewReader(compile(t, b.source)))
				require.NoError(t, err)
				symbols, err := image.Symbols()
				require.NoError(t, err)
				var names []string
				for _, s := range symbols {
					names = append(names, s.Name)
				}
				assert.Subset(t, names, b.kernels)
				check(t, image)
			})
		}
	}
}

func TestTheProblemsReachEveryFile(t *testing.T) {
	var all strings.Builder
	for _, p := range problems() {
		for _, c := range offers(device, p) {
			all.WriteString(build(t, c).source.Code)
		}
	}
	for _, k := range tiledKernels {
		for _, target := range k.targets {
			all.WriteString(k.build(t, target).source.Code)
		}
	}
	files, err := sources.ReadDir("src")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		body, err := sources.ReadFile("src/" + file.Name())
		require.NoError(t, err)
		assert.True(t, strings.Contains(all.String(), string(body)), "nothing compiles %s: add a problem that uses it", file.Name())
	}
}

func TestNVRTCKeepsEveryKernelInRegisters(t *testing.T) {
	kerneltest.Require(t)
	compileAll(t, func(t *testing.T, src driver.Source) []byte { return kerneltest.Compile(t, "sm_90", src) }, noStackFrames)
}

// noStackFrames reads a cubin's attributes. Each is a format, a kind and 16 bits, which may be the length of a payload.
func noStackFrames(t *testing.T, image *elf.File) {
	const hasPayload, frameSize = 4, 0x11
	info, err := image.Section(".nv.info").Data()
	require.NoError(t, err)
	frames := 0
	for len(info) > 0 {
		length := 0
		if info[0] == hasPayload {
			length = int(binary.LittleEndian.Uint16(info[2:]))
		}
		if info[1] == frameSize {
			frames++
			assert.Zero(t, binary.LittleEndian.Uint32(info[8:]), "bytes of stack frame")
		}
		info = info[4+length:]
	}
	assert.NotZero(t, frames)
}
