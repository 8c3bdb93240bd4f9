package dnn_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
)

func TestCrossEntropyRefusesConfigs(t *testing.T) {
	for message, config := range map[string]dnn.CrossEntropyConfig{
		"have no classes":                 {Logits: f32(2, 0)},
		"Reduction(3) is not a reduction": {Logits: f32(2, 3), Reduction: 3},
		"Ignore is not set":               {Logits: f32(2, 3), IgnoredLabel: -100},
	} {
		assertInvalid(t, errorOf(config.Shapes()), message)
	}
	assert.ErrorIs(t, errorOf(dnn.CrossEntropyConfig{Logits: f32(2, 3), Labels: executor.F32}.Shapes()), errors.ErrUnsupported)
}

func TestTheMeanLossOfNoSamplesIsZero(t *testing.T) {
	f := newFixture(t)
	p, err := dnn.NewCrossEntropy(t.Context(), f.dev, dnn.CrossEntropyConfig{Logits: f32(0, 3)})
	require.NoError(t, err)
	loss, weight := devicetest.Must(holding(f, []float32{7}).Reshape()), devicetest.Must(holding(f, []float32{7}).Reshape())
	require.NoError(t, p.Forward(f.stream, dnn.CrossEntropyArgs{
		Logits: f.tensor(0, 3), Labels: holding(f, []int64{}, 0), Loss: loss, LogSumExp: f.tensor(0), TotalWeight: weight,
	}))
	assertHolds[float32](f, loss, 0)
	assertHolds[float32](f, weight, 0)
}
