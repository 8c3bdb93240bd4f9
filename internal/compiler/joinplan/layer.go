package joinplan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/streamexec/streamexec/blas"
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/base/haste"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/gpu"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/tune/plan"
	"github.com/streamexec/streamexec/tuning"
)

const layerName, operandPrefix = "layer", "Operand"

// LayerConfig is a [joined.Layer] with a library's config for its product.
type LayerConfig struct {
	// Product is a blas.GEMMConfig, a blas.QuantizedGEMMConfig or a dnn.ConvConfig.
	Product  any
	Norm     *joined.Norm
	Epilogue expr.Epilogue
	Constant bool
	Tuning   tuning.Options
}

// NewLayer plans a layer. The plan's operands are in the order that [joined.Layer] gives. The norm's are vectors, and
// the epilogue's are matrices with as many rows as it reads.
func NewLayer(ctx context.Context, dev *executor.Device, c LayerConfig) (*plan.Plan, error) {
	if dev == nil {
		return nil, errs.Invalid("%s: the device is nil", layerName)
	}
	l, err := c.check(dev)
	if err != nil {
		return nil, errs.In(layerName, err)
	}
	offers := func() []driver.Candidate {
		// An epilogue's source may hold sizes, even in a kernel that takes its own as arguments.
		if haste.On(ctx) {
			return []driver.Candidate{l.apart(dev, c)}
		}
		return append(l.kernels(dev), l.apart(dev, c))
	}
	return plan.New(ctx, dev, plan.Problem{Name: layerName, Key: l.Layer, Operands: l.operands(), Candidates: offers}, c.Tuning)
}

// Operands checks a config and lists its plan's operands. The product's have their library's names.
func (c LayerConfig) Operands() ([]plan.Operand, error) {
	l, err := c.check(nil)
	if err != nil {
		return nil, err
	}
	return l.operands(), nil
}

// OperandName returns the name of an epilogue's operand.
func OperandName(i int) string { return fmt.Sprint(operandPrefix, i) }

// IsOperand reports whether a name is one of those.
func IsOperand(name string) bool { return strings.HasPrefix(name, operandPrefix) }

// Offered reports whether a device has a better way to run a layer than [Apart].
func (c LayerConfig) Offered(dev *executor.Device) bool {
	l, err := c.check(dev)
	return err == nil && slices.ContainsFunc(l.kernels(dev), func(c driver.Candidate) bool { return !c.Fallback })
}

// layer is a checked config.
type layer struct {
	joined.Layer
	// product is the library's problem, and result the place of its output.
	product plan.Problem
	result  int
}

func (c LayerConfig) check(dev *executor.Device) (l layer, err error) {
	switch product := c.Product.(type) {
	case blas.GEMMConfig:
		l.product, err = plan.Posed(dev, blas.NewGEMM, product)
	case blas.QuantizedGEMMConfig:
		l.product, err = plan.Posed(dev, blas.NewQuantizedGEMM, product)
	case dnn.ConvConfig:
		if product.Transposed {
			return l, errs.Unsupported("the convolution is transposed")
		}
		l.product, err = plan.Posed(dev, dnn.NewConv, product)
	}
	if err != nil {
		return l, err
	}
	l.Layer = joined.Layer{Norm: c.Norm, Epilogue: c.Epilogue, Constant: c.Constant}
	switch p := l.product.Key.(type) {
	case blasdriver.GEMM:
		l.GEMM = &p
	case blasdriver.QuantizedGEMM:
		l.Quantized = &p
	case dnndriver.Conv:
		l.Conv = &p
	default:
		return l, errs.Invalid("%T is not the config of a product", c.Product)
	}
	l.result = slices.IndexFunc(l.product.Operands, func(o plan.Operand) bool { return o.Output })
	return l, l.unfit()
}

// unfit says which of [joined.Layer]'s conditions does not hold.
func (l layer) unfit() error {
	g, sums := l.GEMM, l.sums()
	switch {
	case !sums.DType.IsFloat():
		return errs.Unsupported("the product is of %v", sums.DType)
	case g != nil && len(g.Batch) > 0, l.Quantized != nil && l.Quantized.Batch > 1:
		return errs.Unsupported("the product is a batch of them")
	case g != nil && (g.TransposeA || !g.TransposeB || g.LeadingA != g.K || g.LeadingB != g.K || g.LeadingC != g.N):
		return errs.Unsupported("the product's second factor is not stored with a row for each column, or its first is transposed")
	case g != nil && !g.Unscaled:
		return errs.Unsupported("the product is scaled")
	case l.Conv != nil && l.Conv.Layout != dnn.NHWC:
		return errs.Unsupported("the convolution's channels are not last")
	case g != nil && g.Activation != blas.Identity, l.Conv != nil && l.Conv.Activation != dnn.Identity:
		return errs.Invalid("the product has an activation of its own")
	case l.Conv != nil && l.Norm != nil:
		return errs.Invalid("a convolution takes no norm")
	case l.Epilogue.Gated && (lastDim(sums)%2 != 0 || g != nil && g.Residual || l.Conv != nil && l.Conv.Residual):
		return errs.Invalid("a gated product has an even number of columns, and no residual")
	case sums.Len() == 0 || l.product.Operands[0].Shape.Len() == 0:
		return errs.Unsupported("the product is empty")
	}
	_, err := l.Epilogue.Program(sums)
	return err
}

func (l layer) kernels(dev *executor.Device) []driver.Candidate {
	return plan.Offers(dev, l.Layer, joined.LayerProvider.Layer, gpu.Layer)()
}

func (l layer) sums() executor.Shape { return l.product.Operands[l.result].Shape }

func (l layer) operands() []plan.Operand {
	operands, norm := slices.Clone(l.product.Operands), cmp.Or(l.Norm, &joined.Norm{})
	y, terms := &operands[l.result].Shape, lastDim(operands[0].Shape)
	rows := y.Len() / max(lastDim(*y), 1)
	if l.Epilogue.Gated {
		y.Dims = append(slices.Clone(y.Dims[:y.Rank()-1]), lastDim(*y)/2)
	}
	operands = append(operands, plan.In("NormScale", norm.Scale.Shape(terms)), plan.In("NormOffset", norm.Offset.Shape(terms)))
	for i, o := range l.Epilogue.Operands {
		operands = append(operands, plan.In(OperandName(i), o.Shape(rows)))
	}
	return operands
}

func lastDim(s executor.Shape) int { return s.Dims[s.Rank()-1] }
