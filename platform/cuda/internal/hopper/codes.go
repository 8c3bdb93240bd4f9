package hopper

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/internal/kernel/launcher"
)

//go:embed rescaler.h
var rescalerBody string

//go:embed codes.h
var codesEnding string

var (
	// codedSumPlaces begins with those of a quantised convolution's operands.
	codedSumPlaces = []int{
		joined.X, joined.W, joined.Y, joined.Bias, placeScaleW, placeZeroW, placeZeroX, placeZeroY,
		joined.Residual, placeOwnScale, placeOtherScale, placeZeroOther, placeSumScale, placeZeroSum,
		joined.NextW, joined.NextBias, placeNextScale, placeZeroZ, joined.Z,
	}
	// codePointers is ENDING_PARAMETERS in codes.h.
	codePointers = []int{
		joined.Bias, placeScaleW, placeZeroX, placeZeroY,
		placeOwnScale, placeOtherScale, placeZeroOther, placeSumScale, placeZeroSum, placeWorkspace,
	}
)

// QuantizedConv offers kernels for ungrouped NHWC convolutions of integers whose filters have no zero points,
// and for any that are pointwise.
func QuantizedConv(desc driver.Description, p dnndriver.QuantizedConv) []driver.Candidate {
	candidates := CodedSum(desc, joined.CodedSum{Conv: p, Result: p.Product.Result})
	if w := p.Window; p.Layout == dnndriver.NHWC && w.Size.Count() == 1 && w.Stride.Count() == 1 && w.In == w.Out {
		l := quantizedLayer(p.Product)
		l.Constant = p.ConstantW
		candidates = append(candidates, products(desc, l, productsOffered/2)...)
	}
	return candidates
}

// newCodedConv is newConv for integers.
func newCodedConv(desc driver.Description, p joined.CodedSum) (conv, bool) {
	product := p.Conv.Product
	c, ok := newConv(desc, dnndriver.Conv{
		DType: product.DType, Layout: p.Conv.Layout, Batch: p.Conv.Batch, InChannels: p.Conv.InChannels, OutChannels: product.N,
		Groups: product.Batch, Window: p.Conv.Window, Bias: product.Bias != 0, Residual: p.Other != 0, ConstantW: p.Conv.ConstantW,
	})
	if c.codes, c.places = &p, codedSumPlaces; !c.Residual {
		c.places = c.places[:slices.Index(c.places, joined.Residual)]
	} else if p.Next == nil {
		c.places = c.places[:slices.Index(c.places, joined.NextW)]
	}
	return c, ok && product.Zero == 0 && c.OutChannels%16 == 0
}

// CodedPool offers the kernel of first layers with the pooling that follows.
func CodedPool(desc driver.Description, p joined.CodedPool) []driver.Candidate {
	c, ok := newCodedConv(desc, joined.CodedSum{Conv: p.Conv, Result: p.Conv.Product.Result})
	if !ok {
		return nil
	}
	return offer(c.thinCodesKernels(axisOf(p.Pool, 1), axisOf(p.Pool, 2)))
}

// CodedSum offers a convolution's kernels with the sum that follows.
func CodedSum(desc driver.Description, p joined.CodedSum) []driver.Candidate {
	c, ok := newCodedConv(desc, p)
	// Padding that is not 0 is put in by a mask with a bit for each tap.
	masks := c.samples() || 1 < c.taps() && c.taps() <= 32
	switch {
	case !ok:
		return nil
	case p.Next != nil:
		return offer(c.chainedCodesKernels(desc, *p.Next))
	case c.InChannels <= wordChannels && !c.Residual:
		return offer(c.thinCodesKernels(unpooled(c.h), unpooled(c.w)))
	case !c.fillsRows() || p.Conv.Product.ZeroA && !masks:
		return nil
	}
	return offer(likeliest(c.tiledKernels(), maxOffered))
}

// chainedCodesKernels takes two layers whose factors are of the same types and have no zero points.
func (c conv) chainedCodesKernels(desc driver.Description, p dnndriver.QuantizedConv) []chained {
	next, ok := newCodedConv(desc, joined.CodedSum{Conv: p, Result: p.Product.Result})
	first, second := c.codes.Conv.Product, p.Product
	if !ok || first.ZeroA || second.ZeroA || first.DType != second.DType || first.Codes != second.Codes || second.Result.Size() != 1 {
		return nil
	}
	c.ConstantW = c.ConstantW && next.ConstantW
	return c.chainedKernels(next)
}

// result is the type of what is stored.
func (c conv) result() executor.DType {
	if c.codes != nil {
		return c.codes.Result
	}
	return c.DType
}

// slotFilters is how many results a row of a slot holds.
func (c conv) slotFilters() int { return rowBytes / c.result().Size() }

// tableBytes is the shared memory that the ending needs for each filter.
func (c conv) tableBytes() int {
	if c.codes != nil {
		return 12
	}
	return 0
}

// rescaler returns rescaler.h with those of its constants that only codes have.
func (c conv) rescaler() string {
	sum, p := c.codes, c.codes.Conv.Product
	return csource.Constants{
		"Bias": cmp.Or(p.Bias, executor.I32), "Coded": p.Result, "Other": cmp.Or(sum.Other, executor.U8), "Result": sum.Result,
		"RELU": p.Relu, "ZERO_X": p.ZeroA, "ZERO_Y": p.ZeroC, "SUM_RELU": sum.Relu, "ZERO_OTHER": sum.ZeroOther, "ZERO_SUM": sum.ZeroSum,
	}.Declare() + rescalerBody
}

func (c conv) codeMacros(columns int) string {
	return productMacros(fmt.Sprintf("k32.s32.%s.%s", ptxTypes[c.DType], ptxTypes[c.codes.Conv.Product.Codes]), columns, "+r", "")
}

// totalling returns the launch that adds up each filter in the workspace, if the input has a zero point.
func (c conv) totalling() []launcher.Launch {
	if !c.codes.Conv.Product.ZeroA {
		return nil
	}
	return []launcher.Launch{{
		Function: "total_filters", Dims: driver.LaunchDims{Grid: driver.Dim3{X: ceilDiv(c.OutChannels, 8)}, Block: driver.Dim3{X: 256}},
		Params: []launcher.Param{{At: slices.Index(c.places, joined.W)}, {Kind: launcher.Workspace}}, Options: launcher.Options{Programmatic: true},
	}}
}
