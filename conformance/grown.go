package conformance

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/streamexec/streamexec/conformance/internal/reference"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/fusion"
	"github.com/streamexec/streamexec/graph"
	"github.com/streamexec/streamexec/internal/compiler/graphtest"
	"github.com/streamexec/streamexec/program"
)

// grownCases compare seeded random graphs, fused on the device, with the same graphs unfused on the host.
func grownCases() (cases []Case) {
	for _, pattern := range slices.Sorted(maps.Keys(graphtest.Switches(&fusion.Options{}))) {
		if slices.Contains([]string{cba, bna, addRelu, addNReluGrad}, pattern) {
			continue // These have cases of their own.
		}
		for seed, dtype := range floats {
			cases = append(cases, flat("fusion/"+pattern, dtype, "grown", plain, Small, func(r *rig, dtype executor.DType) {
				g, inputs := graphtest.Pattern(pattern, uint64(seed), dtype)
				report, _ := r.grown(g, inputs, dtype).run("fused", fusion.On)
				// A layer takes over the group of its product.
				if why := reasons(report.Fusion, pattern); report.Fusion.Fusions[pattern]+report.Fusion.Fusions["layer"] == 0 {
					expect(len(why) > 0, "the program has no %s, and does not say why: it fused %v", pattern, report.Fusion.Fusions)
					r.result.Declined = append(r.result.Declined, pattern+": "+why[0])
				}
			}))
		}
	}
	for seed := range 6 {
		cases = append(cases, flat("fusion/random", executor.F32, "seed-"+strconv.Itoa(seed), plain, Small, func(r *rig, dtype executor.DType) {
			g, inputs := graphtest.Random(uint64(seed), 3)
			r.grown(g, inputs, dtype).run("fused", fusion.On)
		}))
	}
	return cases
}

// grown puts a finished graph's operands on the rig.
func (r *rig) grown(g *graph.Graph, inputs [][]float64, dtype executor.DType) *model {
	m, host := &model{rig: r, g: g, dtype: dtype}, r.open("host")
	s := r.newStream(host)
	p := own(r.trial, must(program.Compile(r.ctx, host, g, program.Options{Fusion: fusionOptions(fusion.Off)})))
	onHost := func(shape executor.Shape) *executor.Tensor { return must(r.alloc(s, shape.Size()).Tensor(shape)) }
	var given, results []*executor.Tensor
	for i, port := range p.Inputs() {
		a := reference.Generate(port.Shape.Dims, func(j int) float64 { return formats[port.Shape.DType].Round(inputs[i][j]) })
		m.inputs, given = append(m.inputs, r.input("In"+port.Name, port.Shape.DType, a)), append(given, onHost(port.Shape))
		check(s.Write(given[i].Buffer(), encode(port.Shape.DType, a.Data)))
	}
	for _, port := range p.Outputs() {
		results = append(results, onHost(port.Shape))
	}
	check(p.Run(r.ctx, s, given, results))
	// The unfused graph rounds each of several steps to its type.
	tolerance := map[executor.DType]float64{executor.F32: 1e-4, executor.F16: 1e-2, executor.BF16: 8e-2}[dtype]
	for i, port := range p.Outputs() {
		data, size := r.read(s, results[i].Buffer()), port.Shape.DType.Size()
		want := reference.Generate(port.Shape.Dims, func(j int) float64 { return decode(formats[port.Shape.DType], data[j*size:][:size]) })
		for j, v := range want.Data {
			if !math.IsNaN(v) && !math.IsInf(v, 0) {
				want.Slack[j] = tolerance * (1 + math.Abs(v))
			}
		}
		m.outputs = append(m.outputs, r.output("Out"+port.Name, port.Shape.DType, want))
	}
	return m
}
