package plan_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/testing/devicetest"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

var (
	vector   = executor.F32.Shape(4)
	problems atomic.Int64
)

func must[T any](value T, err error) T { return devicetest.Must(value, err) }

// problem maps X to Y. Its key is new, so that no earlier choice is remembered for it.
func problem(candidates ...driver.Candidate) plan.Problem {
	return plan.Problem{
		Name: "test", Key: problems.Add(1),
		Operands:   []plan.Operand{plan.In("X", vector), plan.Out("Y", vector, "X"), plan.In("Bias", vector).If(false)},
		Candidates: func() []driver.Candidate { return candidates },
	}
}

func copyOperand(c *driver.Call) error {
	return c.Stream.Copy(c.Operands[1], c.Operands[0], vector.Size())
}

func TestRunChecksOperands(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	_, foreign := devicetest.Open(t, "host")
	p := must(plan.New(t.Context(), dev, problem(plan.Only("copy", copyOperand)...), tuning.Options{}))
	x, long := must(executor.NewTensor(s, vector)), must(executor.NewTensor(s, executor.F32.Shape(8)))
	for want, tensors := range map[string][]*executor.Tensor{
		"want 3 operands":    {x},
		"Y is nil":           {x, nil, nil},
		"Bias was given":     {x, x, x},
		"X is f32[8]":        {long, x, nil},
		"X has strides":      {must(long.Buffer().Tensor(vector, 2)), x, nil},
		"X belongs to":       {must(executor.NewTensor(foreign, vector)), x, nil},
		"test: Y overlaps X": {must(long.Slice(0, 0, 4)), must(long.Slice(0, 2, 6)), nil},
	} {
		err := p.Run(s, tensors)
		require.ErrorIs(t, err, executor.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
	inPlace := []*executor.Tensor{x, x, nil}
	require.NoError(t, p.Run(s, inPlace))
	require.ErrorIs(t, p.Run(nil, inPlace), executor.ErrInvalid)
	require.NoError(t, p.Close())
	assert.ErrorIs(t, p.Run(s, inPlace), executor.ErrClosed)
}

func TestOutputMayAliasOnlyWhatItNames(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	separate := problem(plan.Only("copy", copyOperand)...)
	separate.Operands[1].InPlace = nil
	x := must(executor.NewTensor(s, vector))
	err := must(plan.New(t.Context(), dev, separate, tuning.Options{})).Run(s, []*executor.Tensor{x, x, nil})
	assert.ErrorContains(t, err, "Y overlaps X")
}

func TestMisalignedViewsAreStaged(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	p := must(plan.New(t.Context(), dev, problem(plan.Only("copy", func(c *driver.Call) error {
		assert.Zero(t, (c.Operands[0]|c.Operands[1])%16)
		return copyOperand(c)
	})...), tuning.Options{}))
	all := must(executor.Upload(s, []float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}))
	before := dev.MemoryStats().InUse
	require.NoError(t, p.Run(s, []*executor.Tensor{must(all.Slice(0, 1, 5)), must(all.Slice(0, 5, 9)), nil}))
	assert.Equal(t, []float32{0, 1, 2, 3, 4, 1, 2, 3, 4, 9}, must(executor.Download[float32](t.Context(), s, all)))
	assert.Equal(t, before, dev.MemoryStats().InUse)
}

func TestEmptyOutputNeedsNoCandidate(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	empty := executor.F32.Shape(0)
	p := must(plan.New(t.Context(), dev, plan.Problem{Name: "empty", Operands: []plan.Operand{plan.Out("Y", empty)}}, tuning.Options{}))
	assert.NoError(t, p.Run(s, []*executor.Tensor{must(executor.NewTensor(s, empty))}))
}

func TestRunDoesNotAllocate(t *testing.T) {
	dev, s := devicetest.Open(t, "host")
	p := must(plan.New(t.Context(), dev, problem(plan.Nothing()...), tuning.Options{}))
	x, alpha := must(executor.NewTensor(s, vector)), 1.0
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		alpha++
		if err := p.Run(s, []*executor.Tensor{x, x, nil}, alpha); err != nil {
			t.Fatal(err)
		}
	}))
}

func TestHasteYieldsToALimitOnTheWorkspace(t *testing.T) {
	dev, _ := devicetest.Open(t, "host")
	roomy := driver.Candidate{Name: "roomy in haste", Build: func(ctx context.Context, _ driver.Loader) (driver.Operation, error) {
		op := driver.Operation{Run: copyOperand}
		if haste.On(ctx) {
			op.Workspace = 64
		}
		return op, nil
	}}
	_, err := plan.New(haste.With(t.Context(), true), dev, problem(roomy), tuning.Options{WorkspaceLimit: tuning.NoWorkspace})
	assert.NoError(t, err)
}
