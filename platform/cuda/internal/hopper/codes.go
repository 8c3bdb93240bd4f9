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

//go:embed codes.h
var codesEnding string

var (
	// codedSumPlaces begins with those of a quantised convolution's operands.
	codedSumPlaces = []int{
		joined.X, joined.W, joined.Y, joined.Bias, placeScaleW, placeZeroW, placeZeroX, placeZeroY,
		joined.Residual, placeOwnScale, placeOtherScale, placeZeroOther, placeSumScale, placeZeroSum,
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
		candidates = append(candidates, products(desc, quantizedLayer(p.Product), productsOffered/2)...)
	}
	return candidates
}

// newCodedConv is newConv for integers.
func newCodedConv(desc driver.Description, p joined.CodedSum) (conv, bool) {
	product := p.Conv.Product
	c, ok := newConv(desc, dnndriver.Conv{
		DType: product.DType, Layout: p.Conv.Layout, Batch: p.Conv.Batch, InChannels: p.Conv.InChannels, OutChannels: product.N,
		Groups: product.Batch, Window: p.Conv.Window, Bias: product.Bias != 0, Residual: p.Other != 0,
	})
	if c.codes, c.places = &p, codedSumPlaces; !c.Residual {
		c.places = c.places[:slices.Index(c.places, joined.Residual)]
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
	case c.InChannels <= wordChannels && !c.Residual:
		return offer(c.thinCodesKernels(unpooled(c.h), unpooled(c.w)))
	case !c.fillsRows() || p.Conv.Product.ZeroA && !masks:
		return nil
	}
	return offer(likeliest(c.tiledKernels(), maxOffered))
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

func (c conv) codeConstants() csource.Constants {
	sum, p := c.codes, c.codes.Conv.Product
	return csource.Constants{
		"Weight": p.Codes, "Bias": cmp.Or(p.Bias, executor.I32), "Coded": p.Result, "Other": cmp.Or(sum.Other, executor.U8), "Result": sum.Result,
		"RELU": p.Relu, "ZERO_X": p.ZeroA, "ZERO_Y": p.ZeroC, "SUM_RELU": sum.Relu, "ZERO_OTHER": sum.ZeroOther, "ZERO_SUM": sum.ZeroSum,
	}
}

func (c conv) codeMacro(columns int) string {
	kind := fmt.Sprintf("k32.s32.%s.%s", ptxTypes[c.DType], ptxTypes[c.codes.Conv.Product.Codes])
	return wgmma("WGMMA", kind, columns, "+r", "{%a, %b, %c, %d}, %e, 1", fromRegisters...)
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
