package rand_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/tune/sample"
	"github.com/streamexec/streamexec/rand"
)

func errorOf[T any](_ T, err error) error { return err }

// draw returns the generator's next values.
func draw(t *testing.T, s *executor.Stream, g *rand.Generator, d rand.Distribution, shape executor.Shape) []float64 {
	t.Helper()
	sampler, err := rand.NewSampler(t.Context(), g, rand.SamplerConfig{Y: shape, Distribution: d})
	require.NoError(t, err)
	y, data := must(executor.NewTensor(s, shape)), make([]byte, shape.Size())
	require.NoError(t, errors.Join(sampler.Fill(s, y), s.Read(t.Context(), data, y.Buffer()), sampler.Close(), y.Free()))
	return sample.Decode(shape.DType, data)
}

func TestAPositionResumesTheSequence(t *testing.T) {
	_, s := devicetest.Open(t, "host")
	g, words := must(rand.NewPhilox(s, rand.Position{Seed: 5, Sequence: 6})), executor.U32.Shape
	all := draw(t, s, g, rand.Bits{}, words(12))

	require.NoError(t, g.Seek(s, rand.Position{Seed: 5, Sequence: 6}))
	assert.Equal(t, all[:5], draw(t, s, g, rand.Bits{}, words(5)))
	assert.Empty(t, draw(t, s, g, rand.Bits{}, words(0)))
	resumed := must(rand.NewPhilox(s, must(g.Position(t.Context(), s))))
	assert.Equal(t, all[8:], draw(t, s, resumed, rand.Bits{}, words(4)), "the rest of a block is skipped")
}

func TestAVendorsGeneratorHasNoPositionAndIsNotCaptured(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	g := must(rand.NewVendor(dev, 1))
	assert.Nil(t, g.State())
	assert.ErrorIs(t, errorOf(g.Position(t.Context(), s)), errors.ErrUnsupported)
	assert.ErrorIs(t, g.Seek(s, rand.Position{}), errors.ErrUnsupported)
	assert.Empty(t, draw(t, s, g, rand.Bits{}, executor.U8.Shape(0)))

	y := must(executor.NewTensor(s, executor.U8.Shape(3)))
	sampler := must(rand.NewSampler(t.Context(), g, rand.SamplerConfig{Y: y.Shape(), Distribution: rand.Bits{}}))
	assert.ErrorIs(t, errorOf(dev.Capture(func(s *executor.Stream) error { return sampler.Fill(s, y) })), executor.ErrCapturing)
}

func TestMisuseIsAnError(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	y := must(executor.NewTensor(s, executor.U8.Shape(3)))
	config := rand.SamplerConfig{Y: y.Shape(), Distribution: rand.Bits{}}
	assert.ErrorIs(t, errorOf(rand.NewPhilox(nil, rand.Position{})), executor.ErrInvalid)
	assert.ErrorIs(t, errorOf(rand.NewVendor(nil, 0)), executor.ErrInvalid)
	assert.ErrorIs(t, errorOf(rand.NewSampler(t.Context(), nil, config)), executor.ErrInvalid)
	for _, g := range []*rand.Generator{must(rand.NewPhilox(s, rand.Position{})), must(rand.NewVendor(dev, 1))} {
		sampler := must(rand.NewSampler(t.Context(), g, config))
		assert.ErrorIs(t, sampler.Fill(nil, y), executor.ErrInvalid)
		assert.ErrorContains(t, sampler.Fill(s, nil), "Y is nil, but the plan needs u8[3]")
		require.NoError(t, g.Close())
		assert.ErrorIs(t, sampler.Fill(s, y), executor.ErrClosed)
	}
}
