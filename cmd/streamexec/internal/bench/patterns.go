package bench

import (
	"math"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

func convBiasRelu(t executor.DType, batch int) (workloads []Workload) {
	for _, c := range layers(t, batch) {
		g, filters := graph.New(), c.W.Dims[0]
		y := g.Conv(g.Input("x", c.X), g.Input("w", c.W), graph.ConvOptions{Stride: c.Stride, Padding: c.Padding})
		g.Output("y", g.Relu(g.BiasAdd(y, g.Input("bias", t.Shape(filters)))))
		unitVariance := math.Sqrt(3 / float64(c.W.Len()/filters))
		workloads = append(workloads, Workload{
			Shape: convLabel(c), Graph: g, Problem: convProblem(c), ranges: map[string][2]float64{"w": {-unitVariance, unitVariance}},
		})
	}
	return workloads
}

// onActivations applies a pattern to the largest activations of ResNet-50.
func onActivations(build func(w *Workload, g *graph.Graph, x executor.Shape)) func(executor.DType, int) []Workload {
	return func(t executor.DType, batch int) []Workload {
		x := t.Shape(batch, 56, 56, 256)
		w := Workload{
			Shape: times(x.Dims), Graph: graph.New(), Problem: &Problem{X: x.Dims},
			ranges: map[string][2]float64{"scale": {0.5, 1.5}, "offset": {-0.5, 0.5}, "mean": {-0.5, 0.5}, "variance": {0.5, 1.5}},
		}
		build(&w, w.Graph, x)
		return []Workload{w}
	}
}

func perChannel(g *graph.Graph, name string, x executor.Shape) graph.Value {
	return g.Input(name, executor.F32.Shape(x.Dims[x.Rank()-1]))
}

func addRelu(_ *Workload, g *graph.Graph, x executor.Shape) {
	g.Output("y", g.Relu(g.Add(g.Input("a", x), g.Input("b", x))))
}

func addNReluGrad(_ *Workload, g *graph.Graph, x executor.Shape) {
	g.Output("dx", g.ReluGrad(g.AddN(g.Input("a", x), g.Input("b", x)), g.Input("y", x)))
}

func normInference(_ *Workload, g *graph.Graph, x executor.Shape) {
	g.Output("y", g.Relu(g.BatchNorm(g.Input("x", x), perChannel(g, "scale", x), perChannel(g, "offset", x),
		perChannel(g, "mean", x), perChannel(g, "variance", x), graph.BatchNormOptions{})))
}

func normForward(w *Workload, g *graph.Graph, x executor.Shape) {
	y, mean, variance := g.BatchNormTraining(g.Input("x", x), perChannel(g, "scale", x), perChannel(g, "offset", x), graph.BatchNormOptions{})
	g.Output("y", g.Relu(y))
	g.Output("mean", mean)
	g.Output("variance", variance)
	w.rereads = x.Size()
}

func normBackward(w *Workload, g *graph.Graph, x executor.Shape) {
	w.setup = graph.New()
	normForward(w, w.setup, x)
	dx, dscale, doffset := g.BatchNormGrad(g.ReluGrad(g.Input("dy", x), g.Input("y", x)), g.Input("x", x),
		perChannel(g, "scale", x), perChannel(g, "mean", x), perChannel(g, "variance", x),
		graph.BatchNormGradOptions{Offset: perChannel(g, "offset", x)})
	g.Output("dx", dx)
	g.Output("dscale", dscale)
	g.Output("doffset", doffset)
	// dy and x are read twice, and y need not be read at all.
	w.rereads = 2*x.Size() - x.Size()
}
