package gpu

import (
	"math"
	"strings"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/csource"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

const (
	thinGroup   = 8  // results of a group at one pixel, which would fill an eighth of the smallest tile
	mostWeights = 72 // that a thread of a direct kernel keeps in registers
	mostTerms   = 49 // that it loads at once
)

// Conv offers convolutions.
func Conv(desc driver.Description, p dnndriver.Conv) []driver.Candidate {
	c := newConv(p)
	thin := c.thin(desc)
	if c.inputs() == 0 || c.groupOut > thinGroup {
		return append(thin, c.implicit(desc)...)
	}
	direct := c.threads(desc, "conv_direct", c.OutChannels, c.Window.Out.Count(), c.terms(),
		c.program(nil, "conv_forward.h", "conv_direct.cu"))
	return append(append(thin, direct.candidate()), c.implicit(desc)...)
}

// ThinFirst moves the kernels for thin groups ahead of NVIDIA's, which take several times as long.
func ThinFirst(desc driver.Description, candidates []driver.Candidate) []driver.Candidate {
	var thin, others []driver.Candidate
	for _, c := range candidates {
		name := strings.TrimPrefix(c.Name, "portable/")
		if strings.HasPrefix(desc.Architecture, "sm_") && (strings.HasPrefix(name, depthwiseName) || strings.HasPrefix(name, bundledName)) {
			thin = append(thin, c)
		} else {
			others = append(others, c)
		}
	}
	return append(thin, others...)
}

// The names of the kernels for thin groups begin so.
const depthwiseName, bundledName = "depthwise", "mma-bundled"

// thin offers the kernels for NHWC groups that have few filters.
func (c conv) thin(desc driver.Description) (candidates []driver.Candidate) {
	for _, d := range c.depthwise(desc) {
		candidates = append(candidates, d.program().candidate())
	}
	if len(candidates) > 0 {
		return candidates
	}
	for _, b := range c.bundled(desc) {
		candidates = append(candidates, b.program().candidate())
	}
	return candidates
}

type conv struct {
	dnndriver.Conv
	groupIn, groupOut int
	epilogue          expr.Epilogue
}

func newConv(p dnndriver.Conv) conv {
	return conv{Conv: p, groupIn: p.InChannels / p.Groups, groupOut: p.OutChannels / p.Groups, epilogue: expr.Plain()}
}

func layerConv(l joined.Layer) conv {
	c := newConv(*l.Conv)
	c.epilogue, c.ConstantW = l.Epilogue, l.Constant
	return c
}

// layerProgram starts a program that is built on src/conv_layer.h.
func (c conv) layerProgram(constants csource.Constants, files ...string) program {
	p := c.program(merge(constants, csource.Constants{"CONSTANT": c.ConstantW}), append([]string{"conv_layer.h"}, files...)...)
	p.epilogue, p.overlaps = &c.epilogue, true
	p.signature.operands = joined.Layer{}.FirstOfEpilogue() + len(c.epilogue.Operands)
	return p
}

func (c conv) inputs() int { return c.Batch * c.InChannels * c.Window.In.Count() }

func (c conv) outputs() int { return c.Batch * c.OutChannels * c.Window.Out.Count() }

// terms is the length of one filter.
func (c conv) terms() int { return c.groupIn * c.Window.Size.Count() }

func (c conv) program(constants csource.Constants, files ...string) program {
	return program{
		files: append([]string{"window.h", "conv.h"}, files...), signature: signature{operands: 5},
		constants: merge(windowConstants(c.Window, c.Layout, c.inputs(), c.outputs(), c.OutChannels*c.terms()), constants,
			csource.Constants{
				"T": c.DType, "GROUPS": c.Groups, "GROUP_IN": max(c.groupIn, 1), "GROUP_OUT": c.groupOut,
				"BIAS": c.Bias, "RESIDUAL": c.Residual, "Activation": activation(c.Activation),
			}),
	}
}

func (c conv) implicit(desc driver.Description) []driver.Candidate {
	p, prog := c.asProduct("conv_forward.h")
	return p.candidates(desc, "conv_implicit", prog)
}

// asProduct takes the file that says what becomes of the sums.
func (c conv) asProduct(output string) (product, program) {
	pixels := c.Window.Out.Count()
	p := product{dtype: c.DType, batch: c.Groups, m: c.Batch * pixels, n: c.groupOut, grouped: c.Groups > 1}
	if c.inputs() > 0 {
		p.k = c.terms()
	}
	xVec, outVec := p.vec(c.groupIn), p.vec(c.groupOut)
	if c.Layout == dnndriver.NCHW {
		p.m, p.n, xVec, outVec = p.n, p.m, c.pixelVec(p), p.vec(pixels)
	}
	constants := csource.Constants{"X_VEC": xVec, "W_VEC": p.vec(p.k), "OUT_VEC": outVec}
	return p, c.program(constants, output, "product.h", "conv_implicit.cu")
}

// pixelVec is the length of a pack of pixels under NCHW. Only a pointwise convolution is sure to read adjacent pixels
// for adjacent outputs.
func (c conv) pixelVec(p product) pack {
	if !pointwise(c.Window) {
		return 1
	}
	return p.vec(c.Window.Out.Count())
}

// channelVec is the number of channels that a thread of a direct kernel takes, if it holds so many terms of each.
func (c conv) channelVec(terms int) int {
	if c.Layout != dnndriver.NHWC || c.groupIn > 1 || c.groupOut > 1 || terms > mostTerms {
		return 1
	}
	vec := packLength(c.DType, c.OutChannels)
	for vec > 1 && vec*terms > mostWeights {
		vec /= 2
	}
	return vec
}

// threads completes a direct kernel, whose result for each image is planes of pixels, each a sum of terms.
func (c conv) threads(desc driver.Description, kernel string, planes, pixels, terms int, p program) program {
	const mostTrips = 8
	vec := c.channelVec(terms)
	packs := c.Batch * planes / vec
	// More pixels for each thread spread the cost of loading its filters, so long as the device stays full.
	trips := min(max(packs*pixels/(max(desc.ComputeUnits, 1)*1024), 1), mostTrips, pixels)
	jobs := packs * ceilDiv(pixels, trips)

	p.constants = merge(p.constants, csource.Constants{
		"THREADS": blockSize, "VEC": vec, "TRIPS": trips, "JOBS": jobs, "CACHED": terms <= mostTerms,
	})
	p.name, p.fallback = "direct", c.Groups == 1
	p.launches = []launch{{kernel, ceilDiv(jobs, blockSize), blockSize}}
	return p
}

// planar reports whether a convolution is NHWC over at most two axes, and small enough for signed 32-bit indices.
func (c conv) planar() bool {
	const most = math.MaxInt32 / 4
	w := c.Window
	reach := func(i int) int { return w.PadBefore[i] + w.In[i] + w.PadAfter[i] + 64*(w.Stride[i]+w.Dilation[i]) }
	return c.Layout == dnndriver.NHWC && w.In[0] == 1 && w.Out[0] == 1 && w.Size[0] == 1 && w.PadBefore[0] == 0 &&
		c.inputs() > 0 && c.outputs() > 0 && max(c.inputs(), c.outputs(), reach(1), reach(2)) <= most
}
