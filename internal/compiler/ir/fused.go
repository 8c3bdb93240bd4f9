package ir

import (
	"cmp"
	"slices"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/tune/ops"
)

// Only package fusion makes the operations here, from nodes whose shapes have been checked.

// Dense is a MatMul with an epilogue. It takes a and b, and then the bias and the residual that it has.
type Dense struct {
	Product        MatMul
	Bias, Residual bool
	Activation     blas.Activation
}

// Kind implements [Op].
func (Dense) Kind() string { return "Dense" }

// Infer implements [Op].
func (op Dense) Infer(args []executor.Shape, dims Dims) ([]executor.Shape, error) {
	return op.Product.Infer(args[:2], dims)
}

// Reduction is a [Chain] whose body also has [Reduce] nodes, all over the same axes of the same dimensions. Each output
// has the dimensions of their arguments or of their results. If one drops its axes, it is the only one, and the nodes
// after it read none of those before it.
type Reduction struct{ Chain }

// Kind implements [Op].
func (Reduction) Kind() string { return "Reduction" }

// factor loads a normalisation's scale and variance along an axis, and returns what it multiplies by.
func (n Norm) factor(e *expr.Program, scale, variance executor.Shape, axis int) expr.Ref {
	s, v := e.Load(e.Along(scale, axis)), e.Load(e.Along(variance, axis))
	return e.Apply(expr.Mul, s, e.Apply(expr.Rsqrt, e.Apply(expr.Add, v, e.Const(executor.F32, cmp.Or(n.Epsilon, 1e-5)))))
}

// normalize loads the scale, variance, mean and offset, and applies them to x in F32.
func (n Norm) normalize(e *expr.Program, x expr.Ref, vectors []executor.Shape, axis int) expr.Ref {
	factor := n.factor(e, vectors[0], vectors[1], axis)
	centred := e.Apply(expr.Sub, e.Cast(executor.F32, x), e.Load(e.Along(vectors[2], axis)))
	return e.Apply(expr.Add, e.Apply(expr.Mul, centred, factor), e.Load(e.Along(vectors[3], axis)))
}

// NormAdd is a batch normalisation for inference, with a residual added before its activation.
// It takes x, scale, variance, mean, offset and the residual.
type NormAdd struct{ Norm }

// Kind implements [Op].
func (NormAdd) Kind() string { return "NormAdd" }

// Infer implements [Op].
func (NormAdd) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[0], nil)
}

// Generate implements [Generated].
func (op NormAdd) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	x := args[0]
	y := op.normalize(e, e.Load(e.Broadcast(x)), args[1:5], ChannelAxis(op.Layout, x.Rank()))
	y = e.Apply(expr.Add, y, e.Cast(executor.F32, e.Load(e.Broadcast(x))))
	return e.Cast(x.DType, ops.Activate(e, op.Activation, y))
}

// NormedFilter takes filters, and the scale and variance of a normalisation that follows their convolution.
// It yields the filters that, with a [NormedBias], do both.
type NormedFilter struct{ Norm }

// Kind implements [Op].
func (NormedFilter) Kind() string { return "NormedFilter" }

// Infer implements [Op].
func (NormedFilter) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(args[0], nil)
}

// Generate implements [Generated].
func (op NormedFilter) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	w := e.Cast(executor.F32, e.Load(e.Broadcast(args[0])))
	return e.Cast(args[0].DType, e.Apply(expr.Mul, w, op.factor(e, args[1], args[2], 0)))
}

// NormedBias takes the convolution's bias if it has one, and then the scale, variance, mean and offset.
type NormedBias struct {
	Norm
	DType executor.DType
}

// Kind implements [Op].
func (NormedBias) Kind() string { return "NormedBias" }

// Infer implements [Op].
func (op NormedBias) Infer(args []executor.Shape, _ Dims) ([]executor.Shape, error) {
	return one(op.DType.Shape(args[0].Len()), nil)
}

// Generate implements [Generated].
func (op NormedBias) Generate(e *expr.Program, args []executor.Shape) expr.Ref {
	bias, vectors := e.Const(op.DType, 0), args[len(args)-4:]
	if len(args) > len(vectors) {
		bias = e.Load(e.Along(args[0], 0))
	}
	return e.Cast(op.DType, op.normalize(e, bias, vectors, 0))
}

// Chainable reports whether a node can be in the body of a [Chain].
func Chainable(n *Node) bool {
	switch op := n.Op.(type) {
	case Pointwise, Broadcast:
		return true
	case BiasAdd:
		rank := n.Shapes[0].Rank()
		return ChannelAxis(op.Layout, rank) == rank-1
	}
	return false
}

// Expression returns the body as one expression, and for each of its inputs, which argument that reads.
func (c Chain) Expression() (e *expr.Program, reads []int) {
	nodes := c.Body.nodes
	e = expr.New(c.Body.outputs[0].Value.Shape().Dims...)
	if i := slices.IndexFunc(nodes, func(n *Node) bool { _, ok := n.Op.(Reduce); return ok }); i >= 0 {
		e, _ = nodes[i].Op.(Reduce).Start(nodes[i].Args[0].Shape())
	}
	refs, view := map[*Node]expr.Ref{}, e.Broadcast
	for _, n := range nodes {
		if _, ok := n.Op.(Input); ok {
			continue
		}
		args := make([]expr.Ref, len(n.Args))
		for i, arg := range n.Args {
			if _, ok := refs[arg.Node]; !ok {
				refs[arg.Node], reads = e.Load(view(arg.Shape())), append(reads, arg.Node.ID)
			}
			args[i] = refs[arg.Node]
		}
		refs[n] = emit(e, n.Op, args)
		if op, ok := n.Op.(Reduce); ok && !op.KeepDims {
			// Later nodes line their arguments up with other axes, so they load them again.
			view = func(shape executor.Shape) expr.View { return overRows(e, n.Shapes[0].Dims, shape) }
			for _, input := range c.Body.Inputs() {
				delete(refs, input)
			}
		}
	}
	for _, out := range c.Body.outputs {
		if shape := out.Value.Shape(); slices.Equal(shape.Dims, e.Dims) {
			e.Store(refs[out.Value.Node])
		} else {
			e.StoreAt(e.PerRow(shape), refs[out.Value.Node])
		}
	}
	return e, reads
}

func emit(e *expr.Program, op Op, args []expr.Ref) expr.Ref {
	switch op := op.(type) {
	case Pointwise:
		return op.Emit(e, args)
	case Reduce:
		return op.Fold(e, args[0])
	case BiasAdd:
		return e.Apply(expr.Add, args...)
	}
	return args[0] // The views have done a Broadcast's work.
}

// overRows views an operand that broadcasts to rows, the dimensions that a reduction leaves.
func overRows(e *expr.Program, rows []int, shape executor.Shape) expr.View {
	view := expr.New(rows...).Broadcast(shape)
	for d, reduced := range e.Reduced {
		if reduced {
			view.Strides = slices.Insert(view.Strides, d, 0)
		}
	}
	return view
}
