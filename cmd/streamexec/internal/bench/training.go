package bench

import (
	"cmp"
	"fmt"

	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/graph"
)

// variable declares the next weight.
func (n *network) variable(shape executor.Shape, low, high float64) graph.Value {
	name, values := fmt.Sprint(len(n.weights)), n.uniform(shape, low, high)
	n.weights, n.initial[name] = append(n.weights, values), values.Data
	return n.Variable(name, shape)
}

// parameter declares a weight to learn, which is kept in F32, and returns the copy to compute with.
func (n *network) parameter(shape executor.Shape, low, high float64) graph.Value {
	var p graph.Parameter
	if shape.DType != executor.F32 {
		name := fmt.Sprint(len(n.weights), "/half")
		p.Half, n.initial[name] = n.Variable(name, shape), n.uniform(shape, low, high).Data
	}
	p.Variable = n.variable(executor.F32.Shape(shape.Dims...), low, high)
	n.parameters = append(n.parameters, p)
	return cmp.Or(p.Half, p.Variable)
}

// normaliseBatch also keeps running statistics, by PyTorch's rule.
func (n *network) normaliseBatch(x, scale, offset graph.Value) graph.Value {
	const momentum = 0.1
	y, mean, variance := n.BatchNormTraining(x, scale, offset, graph.BatchNormOptions{})
	follow := func(running, batch graph.Value, share float64) {
		n.Assign(running, n.Add(n.Mul(running, n.scalar(1-momentum)), n.Mul(batch, n.scalar(share))))
	}
	count := float64(x.Shape().Len() / channelsOf(x))
	follow(n.variable(scale.Shape(), -0.1, 0.1), mean, momentum)
	follow(n.variable(scale.Shape(), 0.8, 1.2), variance, momentum*count/(count-1))
	return y
}

func (n *network) scalar(value float64) graph.Value { return n.Fill(executor.F32.Shape(), value) }

// gradients adds the backward pass of a loss, and returns the parameters for an optimiser.
func (n *network) gradients(loss graph.Value) []graph.Parameter {
	parameters := n.parameters
	read := make([]graph.Value, len(parameters))
	for i, p := range parameters {
		read[i] = cmp.Or(p.Half, p.Variable)
	}
	for i, gradient := range n.Gradients(loss, read...) {
		parameters[i].Gradient = gradient
	}
	return parameters
}

func resNet50Training(t executor.DType, batch int) []Workload {
	n, images, labels := newNetwork(t), t.Shape(batch, 224, 224, 3), executor.I32.Shape(batch)
	n.training = true
	logits := n.resNet50(n.Input("x", images))
	loss := n.CrossEntropy(logits, n.Input("labels", labels), graph.CrossEntropyOptions{})
	n.Output("loss", loss)
	n.SGD(n.scalar(0.001), n.gradients(loss), graph.SGDOptions{Momentum: 0.9})

	w := n.workload(images, logits)
	w.setup = graph.New()
	w.setup.Output("labels", w.setup.Min(w.setup.Iota(labels, 0), w.setup.Fill(labels, classes-1)))
	return []Workload{w}
}
