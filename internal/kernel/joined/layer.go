package joined

import (
	"fmt"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
)

// Layer is a product with the work around it. Exactly one of the first three fields is set, and its result is a float.
//
// Its operands are all of that problem's, in their order, then the norm's scale and offset, and then the epilogue's.
// The result has half the product's columns if the epilogue is gated, and there is then no residual.
type Layer struct {
	// GEMM is one unscaled product of dense matrices, whose B is transposed. Its activation is Identity.
	GEMM *blasdriver.GEMM
	// Quantized is one product, and no batch.
	Quantized *blasdriver.QuantizedGEMM
	// Conv is NHWC, and its activation is Identity.
	Conv *dnndriver.Conv
	// Norm, if it is set, is applied to each row of A first. A convolution has none.
	Norm *Norm
	// Epilogue takes the sums once they have their bias and residual.
	Epilogue expr.Epilogue
	// Constant says that the weights, what decodes them, the bias and the norm's vectors may be read before the work
	// ahead on the stream has finished.
	Constant bool
}

// Norm is x / sqrt(mean(x²) + Epsilon) * scale + offset, after the mean is taken from x if it is Centred.
type Norm struct {
	Centred bool
	Epsilon float64
	// Scale and Offset are the types of those vectors, or 0 if they are absent.
	Scale, Offset executor.DType
}

// NormScale returns the place of that operand. The offset follows it.
func (l Layer) NormScale() int {
	if l.Quantized != nil {
		return 9
	}
	return 5
}

// FirstOfEpilogue returns the place of the epilogue's first operand.
func (l Layer) FirstOfEpilogue() int { return l.NormScale() + 2 }

// AsConv returns the layer's convolution, or its dense product as a pointwise convolution of images of one pixel.
func (l Layer) AsConv() (c dnndriver.Conv, ok bool) {
	if l.Conv != nil {
		return *l.Conv, true
	}
	if l.GEMM == nil {
		return c, false
	}
	p, one := l.GEMM, dnndriver.Extent{1, 1, 1}
	return dnndriver.Conv{
		DType: p.DType, Batch: p.M, InChannels: p.K, OutChannels: p.N, Groups: 1, Bias: p.Bias, Residual: p.Residual, ConstantW: p.ConstantB,
		Window: dnndriver.Window{In: one, Out: one, Size: one, Stride: one, Dilation: one},
	}, true
}

// Activations are by the names that blas and dnn share.
var Activations = map[string]expr.Op{
	"Relu": expr.Relu, "Relu6": expr.Relu6, "Sigmoid": expr.Sigmoid, "Tanh": expr.Tanh, "Gelu": expr.Gelu, "GeluTanh": expr.GeluTanh, "Silu": expr.Silu,
}

// Activated is the epilogue that applies an activation. It has no nodes if that needs a parameter.
func Activated(a fmt.Stringer, t executor.DType) expr.Epilogue {
	e := expr.Plain()
	if op, ok := Activations[a.String()]; ok {
		e.Nodes = append(e.Nodes, expr.Node{Op: op, Type: t, Args: []expr.Ref{0}})
	} else if a.String() != blasdriver.Identity.String() {
		e.Nodes = nil
	}
	return e
}

// LayerOf returns a product with its activation as the epilogue. It is a layer only if the product [IsDense].
func LayerOf(p blasdriver.GEMM) Layer {
	return Layer{GEMM: &p, Epilogue: Activated(p.Activation, p.DType), Constant: p.ConstantB}
}

// IsDense reports whether a product is one, unscaled and of dense matrices, with only B transposed.
func IsDense(p blasdriver.GEMM) bool {
	return len(p.Batch) == 0 && p.Unscaled && !p.TransposeA && p.TransposeB && p.LeadingA == p.K && p.LeadingB == p.K && p.LeadingC == p.N
}

// StandbyProvider is implemented by a device with kernels that a product can start on at once, at any size. A library
// takes milliseconds to choose its own, and to load them.
type StandbyProvider interface {
	StandbyGEMM(blasdriver.GEMM) []driver.Candidate
}

// LayerProvider is implemented by a device that has kernels of its own for layers.
type LayerProvider interface {
	Layer(Layer) []driver.Candidate
}
