package hopper

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math"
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

//go:embed thin_codes.cu
var thinCodesBody string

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

// CodedSum offers those kernels with the sum that follows.
func CodedSum(desc driver.Description, p joined.CodedSum) []driver.Candidate {
	product := p.Conv.Product
	c, ok := newConv(desc, dnndriver.Conv{
		DType: product.DType, Layout: p.Conv.Layout, Batch: p.Conv.Batch, InChannels: p.Conv.InChannels, OutChannels: product.N,
		Groups: product.Batch, Window: p.Conv.Window, Bias: product.Bias != 0, Residual: p.Other != 0,
	})
	if c.codes, c.places = &p, codedSumPlaces; !c.Residual {
		c.places = c.places[:slices.Index(c.places, joined.Residual)]
	}
	// Padding that is not 0 is put in by a mask with a bit for each tap.
	masks := c.samples() || 1 < c.taps() && c.taps() <= 32
	switch {
	case !ok || product.Zero != 0 || c.OutChannels%16 != 0:
		return nil
	case c.InChannels <= 4 && !c.Residual:
		return offer(c.thinCodesKernels())
	case !c.fillsRows() || product.ZeroA && !masks:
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

// thinCodes is a configuration of thin_codes.cu.
type thinCodes struct {
	conv
	band int
}

func (c conv) thinCodesKernels() (kernels []thinCodes) {
	const mostTaps = 64 // whose fragments fit in registers
	if c.taps() > mostTaps || c.h.in*c.w.in*c.InChannels > math.MaxInt32 || c.w.out > math.MaxUint16 {
		return nil
	}
	for _, pixels := range []int{1792, 896, 448} {
		t := thinCodes{c, min(ceilDiv(pixels, c.w.out), c.h.out)}
		if t.sharedBytes() <= c.shared/2-alignment && !slices.ContainsFunc(kernels, func(k thinCodes) bool { return k.band == t.band }) {
			kernels = append(kernels, t)
		}
	}
	return kernels
}

func (t thinCodes) name() string { return fmt.Sprintf("hopper/thin_rows%d", t.band) }
func (t thinCodes) pitch() int   { return (t.w.out-1)*t.w.stride + t.w.reach() + 1 }

func (t thinCodes) sharedBytes() int {
	return alignment + ceilDiv(t.taps(), 32)*64*rowBytes + 4*t.pitch()*((t.band-1)*t.h.stride+t.h.reach()+1)
}

func (t thinCodes) source() driver.Source {
	return t.conv.source("conv_thin_codes", thinCodesBody, 64, csource.Constants{
		"BATCH": t.Batch, "BAND": t.band, "PITCH": t.pitch(), "SHARED_BYTES": t.sharedBytes(),
	})
}

func (t thinCodes) build(ctx context.Context, load driver.Loader) (driver.Operation, error) {
	const resident = 2
	filterTiles := ceilDiv(t.OutChannels, 64)
	return launch{
		blocks:  filterTiles * min(t.Batch*ceilDiv(t.h.out, t.band), ceilDiv(resident*t.units, filterTiles)),
		threads: 256, shared: t.sharedBytes(), places: t.places, pointers: append([]int{joined.X, joined.W, joined.Y}, codePointers...),
	}.build(ctx, load, t.source())
}
