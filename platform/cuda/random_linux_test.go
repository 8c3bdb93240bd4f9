package cuda

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/platform/cuda/internal/curand"
	"github.com/streamexec/streamexec/rand"
)

func TestCuRANDDrawsOnTheStreamFromItsSeed(t *testing.T) {
	dev, s := openMock(t, "cuda")
	g := must(dev.Driver().(*device).NewGenerator(1 << 32))
	op := must(dev.NewOperation("words", driver.Operation{Close: g.Close, Run: func(c *driver.Call) error {
		return g.Words(c.Stream, c.Operands[0], 4)
	}}))
	words := must(executor.NewTensor(s, executor.U32.Shape(4)))
	for _, first := range []uint32{1 << 31, 1<<31 + 2} {
		require.NoError(t, s.Submit(op, []*executor.Buffer{words.Buffer()}))
		assert.Equal(t, []uint32{first, first, first + 1, first + 1}, download[uint32](t, s, words))
	}
	assert.Equal(t, "10.4.0", must(curand.Version()))
}

func TestTheFirstDrawWaitsForCaptures(t *testing.T) {
	dev, s := openMock(t, "cuda")
	g := must(dev.Driver().(*device).NewGenerator(1))
	op := must(dev.NewOperation("words", driver.Operation{Close: g.Close, Run: func(c *driver.Call) error {
		return g.Words(c.Stream, c.Operands[0], 4)
	}}))
	words := must(dev.Alloc(16))
	devicetest.AssertWaitsForCapture(t, dev, func() error { return s.Submit(op, []*executor.Buffer{words}) })
	must(dev.Capture(func(*executor.Stream) error { return s.Submit(op, []*executor.Buffer{words}) }))
}

func TestAFailedCuRANDGeneratorIsReleased(t *testing.T) {
	const allocationFailed = 102
	dev, _ := openMock(t, "cuda")
	before := askMock(t, curand.API, "mockLive")
	during("curandSetPseudoRandomGeneratorSeed", allocationFailed, func() {
		_, err := rand.NewVendor(dev, 1)
		assert.ErrorIs(t, err, executor.ErrOutOfMemory)
	})
	require.NoError(t, must(rand.NewVendor(dev, 1)).Close())
	assert.Equal(t, before, askMock(t, curand.API, "mockLive"))
}
