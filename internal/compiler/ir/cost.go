package ir

import (
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/executor"
)

// Operations counts the multiplications and additions in a node's convolutions and matrix products.
// Other arithmetic is left out, since memory is what limits it.
func (n *Node) Operations() (count float64) {
	if op, ok := n.Op.(multiplier); ok {
		return 2 * op.products(n.ArgShapes(), n.Shapes)
	}
	if n.Fusion != nil {
		for _, member := range n.Fusion.Body.Nodes() {
			count += member.Operations()
		}
	}
	return count
}

// multiplier is an operation whose time goes into sums of products.
type multiplier interface {
	products(args, results []executor.Shape) float64
}

// filtered counts the products that make an image whose channels are the first axis of w.
func filtered(image, w executor.Shape) float64 {
	return float64(image.Len()) * float64(w.Len()/max(w.Dims[0], 1))
}

func (Conv) products(args, results []executor.Shape) float64 { return filtered(results[0], args[1]) }

func (ConvTranspose) products(args, _ []executor.Shape) float64 { return filtered(args[0], args[1]) }

func (op MatMul) products(args, results []executor.Shape) float64 {
	a := args[0].Dims
	inner := a[len(a)-1]
	if op.TransposeA && len(a) > 1 {
		inner = a[len(a)-2]
	}
	return float64(results[0].Len()) * float64(inner)
}

func (op Dense) products(args, results []executor.Shape) float64 {
	return op.Product.products(args, results)
}

func (op Attention) products(args, results []executor.Shape) float64 {
	c := op.Config(args)
	keys := c.K.Dims[1]
	if c.Layout == dnn.HeadsFirst {
		keys = c.K.Dims[2]
	}
	return float64(c.Q.Len()+results[0].Len()) * float64(keys)
}
