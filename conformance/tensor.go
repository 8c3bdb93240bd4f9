package conformance

import (
	"math"
	"slices"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/program"
)

func tensorCases() []Case {
	return slices.Concat(tensorMathCases(), tensorReduceCases(), tensorScanCases(), tensorRankCases(), tensorIndexCases(),
		tensorShapeCases(), graphLayerCases(), moveCases())
}

// graphCase makes a case of a graph. If that becomes one step, each of the step's candidates runs.
func graphCase(operation string, dtype executor.DType, name string, m mode, size Size, build func(*model)) Case {
	return flat("graph/"+operation, dtype, name, m, size, func(r *rig, dtype executor.DType) {
		g := &model{rig: r, g: graph.New(), dtype: dtype}
		build(g)
		if report, _ := g.run("unfused", fusion.Off); len(report.Steps) == 1 && len(report.Steps[0].Tuning.Candidates) > 1 {
			opts := program.Options{Fusion: fusionOptions(fusion.Off)}
			everyCandidate(r, g.compileStep, &opts, &opts.Tuning, oneStep.run, g)
		}
	})
}

// wrappedBytes stores whole numbers as an integer type, or a bool.
func wrappedBytes(dtype executor.DType, a reference.Array) []byte {
	values := make([]int, len(a.Data))
	for i, v := range a.Data {
		values[i] = int(v)
	}
	return append([]byte{}, integerBytes(dtype, values...)...)
}

// anyInput is typed for any real type.
func (m *model) anyInput(name string, dtype executor.DType, a reference.Array) value {
	return value{m.feed(name, m.rig.anyInput(name, dtype, a)), a}
}

// anyOutput is yield for any real type. An integer result wraps.
func (m *model) anyOutput(name string, v graph.Value, want reference.Array) {
	check(m.g.Err())
	m.fetch(name, v, m.rig.anyOutput(name, v.Shape().DType, want))
}

// between returns random whole numbers from low to high.
func (m *model) between(low, high int, dims ...int) reference.Array {
	return reference.Generate(dims, func(int) float64 { return float64(low + m.trial.random.IntN(high-low+1)) })
}

// anyValues returns random values of the model's type, among which many are equal if it is not a floating-point one.
func (m *model) anyValues(dims ...int) reference.Array {
	switch {
	case m.dtype.IsFloat():
		return m.normal(m.dtype, 0, 1, dims...)
	case m.dtype == executor.Bool:
		return m.between(0, 1, dims...)
	case m.dtype.IsSigned():
		return m.between(-100, 100, dims...)
	}
	return m.between(0, 200, dims...)
}

// roundoff returns the relative error of one operation in the type that the model's type computes in.
func (m *model) roundoff() float64 {
	if m.dtype == executor.F64 {
		return math.Ldexp(1, -53)
	}
	return math.Ldexp(1, -24)
}
