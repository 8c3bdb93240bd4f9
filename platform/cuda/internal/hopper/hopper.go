// Package hopper holds tensor-core kernels for GPUs of compute capability 9.0, for problems where the vendor's
// libraries are far from the floor or lose NaN in a fused activation.
package hopper

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

//go:embed hopper.h
var instructions string

//go:embed conv.h
var convShared string

//go:embed halves.h
var halvesEnding string

// The geometry of shared memory, as in hopper.h.
const (
	rowElements  = 64
	rowBytes     = 128
	alignment    = 1024
	barrierBytes = 8
)

// What a multiprocessor gets through in a cycle.
const (
	productsPerCycle = 2048
	sharedPerCycle   = 128 // bytes
	cachePerCycle    = 30  // bytes
)

// Conv offers kernels for ungrouped NHWC convolutions of half types over one or two spatial axes.
func Conv(desc driver.Description, p dnndriver.Conv) []driver.Candidate {
	c, ok := newConv(desc, p)
	if !ok {
		return nil
	}
	l := joined.Layer{Conv: &p, Epilogue: joined.Activated(p.Activation, p.DType), Constant: p.ConstantW}
	return slices.Concat(offer(c.thinKernels()), c.products(maxOffered), products(desc, l, productsOffered/2))
}

// GEMM adds to the vendor's kernels ours for one unscaled product of half types or in TF32. If it is dense with B transposed, it is also
// a pointwise convolution of M images of one pixel.
func GEMM(desc driver.Description, p blasdriver.GEMM, vendor ...driver.Candidate) []driver.Candidate {
	pointwise, _ := joined.Layer{GEMM: &p}.AsConv()
	c, ok := newConv(desc, pointwise)
	l := joined.LayerOf(p)
	all := append(vendor, products(desc, l, productsOffered)...)
	if !ok || !joined.IsDense(p) {
		return withStreamed(desc, l, all)
	}
	if c.places = gemmPlaces; p.Activation == blasdriver.Relu {
		c.activation = "Relu"
	} else {
		c.epilogue = l.Epilogue
	}
	return withStreamed(desc, l, append(all, c.smallProducts()...))
}

// convLayer offers the convolutions' kernels for a layer that has no norm and no gate.
func convLayer(desc driver.Description, l joined.Layer) []driver.Candidate {
	p, dense := l.AsConv()
	c, ok := newConv(desc, p)
	if !dense || !ok || l.Norm != nil || l.Epilogue.Gated || len(l.Epilogue.Operands) > mostOperands {
		return nil
	}
	c.epilogue, c.ConstantW = l.Epilogue, l.Constant
	rest := c.withOperands(placeNorm, placeNorm)
	if l.GEMM != nil {
		c.places = slices.Concat(gemmPlaces, rest)
		return c.smallProducts()
	}
	c.places = slices.Concat(convPlaces, rest)
	return append(offer(c.thinKernels()), c.products(maxOffered)...)
}

// withOperands returns some places, and then those of the epilogue's operands.
func (c conv) withOperands(places ...int) []int {
	for i := range c.epilogue.Operands {
		places = append(places, placeOperands+i)
	}
	return places
}

// Joined offers kernels for a pointwise convolution with a pointwise shortcut or successor, for a first layer with
// its pooling, and for the phases of a convolution of doubled pixels.
func Joined(desc driver.Description, p joined.Problem) []driver.Candidate {
	c, ok := newConv(desc, p.Main)
	if c.places = joinedPlaces; ok && p.Shortcut != nil {
		s, suits := newConv(desc, *p.Shortcut)
		ok = suits && c.pointwise() && s.samples() && s.fillsRows() && s.Activation == dnndriver.Identity && s.h.out == c.h.out && s.w.out == c.w.out
		c.shortcut, c.Residual, c.ConstantW = &s, false, c.ConstantW && s.ConstantW
	}
	switch {
	case !ok:
		return nil
	case p.Pool != nil:
		return offer(c.pooledKernels(*p.Pool))
	case p.Interleaved:
		return offer(likeliest(c.interleavedKernels(), maxOffered))
	case p.Next != nil:
		next, ok := newConv(desc, *p.Next)
		if c.ConstantW = c.ConstantW && next.ConstantW; !ok {
			return nil
		}
		return offer(c.chainedKernels(next))
	}
	return c.products(maxOffered)
}

// maxOffered bounds the configurations of one kernel, each of which costs a compilation.
const maxOffered = 6

// products offers the kernels that multiply tiles of pixels by tiles of filters, the likeliest first.
func (c conv) products(most int) []driver.Candidate {
	if !c.fillsRows() {
		return nil
	}
	small := offer(likeliest(c.splitKernels(), maxOffered))
	if len(small) > 0 {
		most /= 2
	}
	return append(small, offer(likeliest(c.tiledKernels(), most))...)
}

// smallProducts offers those kernels where they can beat product.cu at a plain product.
func (c conv) smallProducts() []driver.Candidate {
	if c.steps() <= shortSum || !c.fillsRows() {
		return c.products(maxOffered / 2)
	}
	return offer(likeliest(c.splitKernels(), maxOffered))
}

func likeliest[K interface{ cycles() int }](kernels []K, most int) []K {
	cycles, order := make([]int, len(kernels)), make([]int, len(kernels))
	for i, k := range kernels {
		cycles[i], order[i] = k.cycles(), i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(cycles[i], cycles[j]) })
	chosen := make([]K, min(len(kernels), most))
	for i := range chosen {
		chosen[i] = kernels[order[i]]
	}
	return chosen
}

// kernel is one configuration of a kernel file, for one problem.
type kernel interface {
	name() string
	build(context.Context, driver.Loader) (driver.Operation, error)
}

func offer[K kernel](kernels []K) (candidates []driver.Candidate) {
	for _, k := range kernels {
		candidates = append(candidates, driver.Candidate{Name: k.name(), Build: k.build})
	}
	return candidates
}

// axis is a window along one spatial axis.
type axis struct{ in, out, size, stride, dilation, padBefore, padAfter int }

func axisOf(w dnndriver.Window, i int) axis {
	return axis{w.In[i], w.Out[i], w.Size[i], w.Stride[i], w.Dilation[i], w.PadBefore[i], w.PadAfter[i]}
}

// reach is the distance from a window's first tap to its last.
func (a axis) reach() int { return (a.size - 1) * a.dilation }

// span is the length that a number of successive windows cover.
func (a axis) span(windows int) int { return (windows-1)*a.stride + a.reach() + 1 }

// conv is a problem that these kernels may suit, on a device that can run them.
type conv struct {
	dnndriver.Conv
	h, w          axis
	units, shared int
	activation    csource.Type
	epilogue      expr.Epilogue
	// places has, for each operand of a call, its place in package joined.
	places []int
	// shortcut adds its sums to these, if it is not nil.
	shortcut *conv
	// phaseFilters, unless it is 0, counts those of each phase that is interleaved.
	phaseFilters int
	// codes is set if the elements are eight-bit integers.
	codes *joined.CodedSum
}

func newConv(desc driver.Description, p dnndriver.Conv) (conv, bool) {
	c := conv{Conv: p, h: axisOf(p.Window, 1), w: axisOf(p.Window, 2), units: desc.ComputeUnits, shared: desc.SharedMemory, epilogue: expr.Plain()}
	c.activation, c.places = csource.Type(p.Activation.String()), convPlaces
	depth := axisOf(p.Window, 0)
	// Pixels are numbered in 32 bits, with room to step past the last.
	const maxPixels = math.MaxInt32 / 2
	return c, desc.Architecture == "sm_90" && (p.DType == executor.F16 || p.DType == executor.BF16 || p.DType == executor.I8 || p.DType == executor.U8) &&
		p.Layout == dnndriver.NHWC && p.Groups == 1 && p.OutChannels%8 == 0 &&
		depth.in == 1 && depth.out == 1 && depth.size == 1 && depth.padBefore == 0 &&
		c.inPixels() > 0 && max(c.inPixels(), c.pixels()) <= maxPixels
}

func (c conv) pixels() int   { return c.Batch * c.h.out * c.w.out }
func (c conv) inPixels() int { return c.Batch * c.h.in * c.w.in }
func (c conv) taps() int     { return c.h.size * c.w.size }

// rowChannels is how many channels a row of a tile holds.
func (c conv) rowChannels() int { return rowBytes / c.DType.Size() }

// steps counts the rows of channels at one tap that make up a sum.
func (c conv) steps() int { return ceilDiv(c.InChannels, c.rowChannels())*c.taps() + c.shortcutSteps() }

func (c conv) shortcutSteps() int {
	if c.shortcut == nil {
		return 0
	}
	return c.shortcut.steps()
}

// fillsRows reports whether the channels are whole 16 bytes, as the copy engine wants, and waste little of a row.
func (c conv) fillsRows() bool {
	return c.InChannels*c.DType.Size()%16 == 0 && c.InChannels >= rowElements/4
}

func (c conv) pointwise() bool { return c.taps() == 1 && c.keepsSize() }

// samples reports whether the convolution is pointwise but for a stride.
func (c conv) samples() bool {
	return c.taps() == 1 && c.h.padBefore|c.h.padAfter|c.w.padBefore|c.w.padAfter == 0 && c.gathers()
}

// blocksInShared is how many blocks of a size a multiprocessor's shared memory holds.
func (c conv) blocksInShared(bytes int) int {
	const reserved = 1024 // by the driver, for each block
	return (c.shared + reserved) / (bytes + reserved)
}

// keepsSize reports whether each output pixel has the number of the input pixel at its window's anchor.
func (c conv) keepsSize() bool {
	return c.h.stride == 1 && c.h.in == c.h.out && c.w.stride == 1 && c.w.in == c.w.out
}

// gathers reports whether the windows are within the limits of an im2col tensor map.
func (c conv) gathers() bool {
	fits := func(a axis) bool { return a.stride <= 8 && a.reach() < 128 && a.padBefore < 128 && a.padAfter < 128 }
	return fits(c.h) && fits(c.w)
}

// source returns a kernel whose tiles are the given number of filters wide.
func (c conv) source(name, body string, filters int, constants csource.Constants) driver.Source {
	maps.Copy(constants, csource.Constants{
		"T": c.DType, "Activation": c.activation, "BIAS": c.Bias, "RESIDUAL": c.Residual, "CONSTANT": c.ConstantW,
		"PIXELS": c.pixels(), "CHANNELS": c.InChannels, "FILTERS": c.OutChannels, "TILE_FILTERS": filters,
	})
	shortcut := cmp.Or(c.shortcut, &conv{})
	maps.Copy(constants, csource.Constants{
		"SHORTCUT_BLOCKS": c.shortcutSteps(), "SHORTCUT_BIAS": shortcut.Bias, "PHASE_FILTERS": c.phaseFilters,
		"SHORTCUT_STRIDE_H": shortcut.h.stride, "SHORTCUT_STRIDE_W": shortcut.w.stride,
	})
	describeWindows(constants, "", c.h, c.w)
	product, ending := macros(c.DType, filters), c.epilogue.Source()+halvesEnding
	if c.codes != nil {
		product, ending = c.codeMacros(filters), c.rescaler()+codesEnding
		constants["Weight"] = c.codes.Conv.Product.Codes
	}
	src := csource.New(name, constants, product, instructions, convShared, ending, body)
	src.Architecture = "sm_90a"
	return src
}

func describeWindows(constants csource.Constants, prefix string, h, w axis) {
	for suffix, a := range map[string]axis{"_H": h, "_W": w} {
		for name, size := range map[string]int{"IN": a.in, "OUT": a.out, "WINDOW": a.size, "STRIDE": a.stride, "DILATION": a.dilation, "PAD": a.padBefore} {
			constants[prefix+name+suffix] = size
		}
	}
}

// macros spells out what inline assembly cannot take from a template.
func macros(t executor.DType, columns int) string {
	return fmt.Sprintf("#define PTX_PAIR \"%vx2\"\n", t) +
		productMacros(halfProduct(t), columns, "+f", ", 1, 1, 0")
}

// productMacros defines the products that conv.h describes. options follow the operands that all kinds have.
func productMacros(kind string, columns int, access, options string) string {
	return wgmma("WGMMA_ONTO", kind, columns, access, "{%a, %b, %c, %d}, %e, p"+options, slices.Concat(fromRegisters, []string{predicate})...) +
		"#define WGMMA(d, a, b) WGMMA_ONTO(d, a, b, 1)\n"
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }
