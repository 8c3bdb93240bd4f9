package conformance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/graphtest"
	"github.com/streamexec/streamexec/program"
	"github.com/streamexec/streamexec/tuning"
)

// network is a graph that runs unfused and then fused, against one reference.
type network struct {
	name  string
	build func(*model)
	// fusions is how many groups of the case's pattern fuse. Where it is 0, the report must give a reason.
	fusions int
	// closer requires the fused results to be no further from the reference than the unfused.
	closer bool
	size   Size // Small if it is empty
	mode   mode
	forms  []form
}

// model is a graph being built, with a tensor on the rig for each input and output.
type model struct {
	*rig
	g               *graph.Graph
	dtype           executor.DType
	inputs, outputs []*executor.Tensor
	// A case keeps the layout that it names, unless it sets channelsLast.
	channelsLast tuning.Switch
	precision    executor.DType
	weights      string
	products     string
	variables    program.Variables
}

func (m *model) feed(name string, x *executor.Tensor) graph.Value {
	m.inputs = append(m.inputs, x)
	return m.g.Input(name, x.Shape())
}

func (m *model) fetch(name string, v graph.Value, into *executor.Tensor) {
	m.outputs = append(m.outputs, into)
	m.g.Output(name, v)
}

// fusionOptions leaves nothing that changes the result to the environment.
func fusionOptions(enable fusion.Switch) fusion.Options {
	opts := fusion.Options{Enable: enable, Layer: fusion.On, Excite: fusion.On, GroupNorm: fusion.On}
	for _, setting := range graphtest.Switches(&opts) {
		*setting = fusion.On
	}
	return opts
}

func (n network) of(pattern string, f form) Case {
	return rigged("fusion/"+pattern, f, n.name, n.mode, cmp.Or(n.size, Small), func(r *rig, dtype executor.DType) {
		m := &model{rig: r, g: graph.New(), dtype: dtype}
		n.build(m)
		n.checkPass(m.g, pattern)

		unfused, unfusedDistance := m.run("unfused", fusion.Off)
		expect(len(unfused.Fusion.Groups) == 0, "with fusion off, these fused: %v", unfused.Fusion.Groups)
		fused, fusedDistance := m.run("fused", fusion.On)
		n.checkProgram(m, pattern, unfused, fused)
		expect(!n.closer || fusedDistance <= unfusedDistance,
			"the fused results are %.4g from the reference in all, but the unfused only %.4g", fusedDistance, unfusedDistance)

		// No library plans these patterns' kernels, so no other case forces their candidates.
		if (pattern == addRelu || pattern == addNReluGrad) && len(fused.Steps) == 1 && len(fused.Steps[0].Tuning.Candidates) > 1 {
			opts := program.Options{Fusion: fusionOptions(fusion.On)}
			everyCandidate(r, m.compileStep, &opts, &opts.Tuning, oneStep.run, m)
		}
	})
}

// checkPass checks what the pass finds, which is the same for every device.
func (n network) checkPass(g *graph.Graph, pattern string) {
	_, report, err := fusion.Apply(g, fusionOptions(fusion.On))
	check(err)
	expect(report.Fusions[pattern] == n.fusions, "the pass fused %v, want %d of %s; it skipped %v", report.Fusions, n.fusions, pattern, report.Skipped)
	expect(n.fusions > 0 || len(reasons(report, pattern)) > 0, "the report does not say why %s was not fused", pattern)
}

func reasons(report fusion.Report, pattern string) (found []string) {
	for _, s := range report.Skipped {
		if s.Pattern == pattern && s.Reason != "" {
			found = append(found, s.Reason)
		}
	}
	return found
}

// checkProgram checks that the device runs what the pass fused.
func (n network) checkProgram(m *model, pattern string, unfused, fused program.Report) {
	steps := map[string]int{}
	for _, s := range fused.Steps {
		for operation := range strings.SplitSeq(s.Operation, "+") {
			steps[operation]++
		}
	}
	// Folding a normalisation into weights that vary takes two steps, which read no image.
	folds := func(s program.Step) bool { return strings.HasPrefix(s.Operation, "Normed") }
	passes := len(slices.DeleteFunc(slices.Clone(fused.Steps), folds))
	// Elementwise work on an empty tensor has no step for fusion to save.
	if slices.ContainsFunc(m.inputs, func(x *executor.Tensor) bool { return x.Shape().Len() == 0 }) {
		passes--
	}
	got, why := fused.Fusion.Fusions[pattern], reasons(fused.Fusion, pattern)
	switch {
	case pattern == cba && got < n.fusions && len(why) > 0:
		// A vendor's library may refuse a fused convolution.
		m.result.Declined = append(m.result.Declined, pattern+": "+why[0])
	case got != n.fusions:
		m.fail("fused", fmt.Errorf("the program has %d of %s, want %d; it skipped %q", got, pattern, n.fusions, why))
	case got > 0 && len(unfused.Steps) > 0 && (steps[pattern] != got || passes >= len(unfused.Steps)):
		m.fail("fused", fmt.Errorf("the report has %d of %s, but %d steps became %q", got, pattern, len(unfused.Steps), slices.Sorted(maps.Keys(steps))))
	}
}

// run compiles the graph, verifies it, and returns its report and the results' distance from the reference.
func (m *model) run(label string, enable fusion.Switch) (program.Report, float64) {
	p, err := program.Compile(m.ctx, m.dev, m.g, program.Options{
		Fusion: fusionOptions(enable), Tuning: m.mode.tuning(), Variables: m.variables,
		ChannelsLast: cmp.Or(m.channelsLast, tuning.Off), Precision: m.precision, Weights: m.weights, Products: m.products,
	})
	report := ownOrSkip(m.trial, p, err).Report()
	var chosen []string
	for _, s := range report.Steps {
		chosen = append(chosen, s.Tuning.Chosen)
		m.noteCandidate(s.Tuning.Chosen)
		for _, c := range s.Tuning.Candidates {
			if c.Err != nil {
				m.noteRejection(c)
			}
		}
	}
	m.distance = 0
	m.fail(fmt.Sprint(label, " with ", chosen), m.verify(func(s *executor.Stream) error { return p.Run(m.ctx, s, m.inputs, m.outputs) }))
	return report, m.distance
}

// oneStep is a program of a single step, seen as that step's plan.
type oneStep struct{ *program.Program }

func (m *model) compileStep(ctx context.Context, dev *executor.Device, opts program.Options) (oneStep, error) {
	p, err := program.Compile(ctx, dev, m.g, opts)
	return oneStep{p}, err
}

func (p oneStep) Report() tuning.Report { return p.Program.Report().Steps[0].Tuning }

func (p oneStep) run(s *executor.Stream, m *model) error { return p.Run(m.ctx, s, m.inputs, m.outputs) }

// splitAcrossDevices checks the pass alone, since the second device may not exist.
func splitAcrossDevices(t *trial) {
	g := graph.New()
	x := g.Input("X", executor.F32.Shape(8, 10))
	desc := t.dev.Description()
	g.Output("Y", g.Relu(g.Add(x, x).On(t.dev.String())).On(fmt.Sprintf("%s:%d", desc.Platform, desc.Ordinal+1)))
	network{}.checkPass(g, addRelu)
}
