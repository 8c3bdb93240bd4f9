package miopen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/base/env"
	"github.com/streamexec/streamexec/internal/base/errs"
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/rocm/internal/rocblas"
)

// The operands of a convolution.
const (
	convX = iota
	convW
	convBias
	_ // the residual
	convY
)

// mostSolutions bounds the candidates, each of which may take MIOpen seconds to compile.
const mostSolutions = 4

// algorithmNames leaves out FFT and Winograd: a transform spreads NaN to outputs that never saw it,
// and turns infinity into NaN.
var algorithmNames = map[convAlgorithm]string{algorithmGEMM: "gemm", algorithmDirect: "direct", algorithmImplicitGEMM: "igemm"}

// convDescriptors describes a convolution, in any direction.
type convDescriptors struct {
	x, w, y tensor
	conv    convolution
}

// direction is one of a convolution's three passes.
type direction struct {
	*immediate
	// tensors and operands are in the order that the functions take them.
	tensors  func(convDescriptors) (a, b, out tensor)
	operands [3]int
}

var (
	forward   = &direction{convForward, func(d convDescriptors) (a, b, out tensor) { return d.w, d.x, d.y }, [3]int{convW, convX, convY}}
	gradients = map[dnndriver.ConvGradMode]*direction{
		dnndriver.ConvDataGrad:   {convDataGrad, func(d convDescriptors) (a, b, out tensor) { return d.y, d.w, d.x }, [3]int{0, 1, 2}},
		dnndriver.ConvFilterGrad: {convFilterGrad, func(d convDescriptors) (a, b, out tensor) { return d.y, d.x, d.w }, [3]int{0, 1, 2}},
	}
)

// Conv returns the likeliest solutions for a bare convolution, and for any other, a fusion plan if MIOpen may have one.
// Package dnn also asks for the bare one, and adds the bias, the residual and the activation itself.
func (l *Library) Conv(p dnndriver.Conv) []driver.Candidate {
	if err := checkConv(p); err != nil {
		return gpuhost.Declined(name, err)
	}
	if p.Bias || p.Residual || p.Activation != dnndriver.Identity {
		return l.fusedConv(p)
	}
	return l.solutions(p, forward)
}

// ConvGrad returns the likeliest solutions for a gradient.
func (l *Library) ConvGrad(p dnndriver.ConvGrad) []driver.Candidate {
	if err := checkConv(p.Conv); err != nil {
		return gpuhost.Declined(name, err)
	}
	return l.solutions(p.Conv, gradients[p.Mode])
}

func checkConv(p dnndriver.Conv) error {
	w := p.Window
	return cmp.Or(
		checkLengths(p.Batch*p.InChannels*w.In.Count(), p.Batch*p.OutChannels*w.Out.Count(), p.OutChannels*p.InChannels/p.Groups*w.Size.Count()),
		checkPadding(w))
}

func (b *builder) convolution(p dnndriver.Conv, deterministic bool) convDescriptors {
	w, first := p.Window, firstAxis(p.Window)
	d := convDescriptors{
		x:    b.tensor(p.DType, p.Layout, p.Batch, p.InChannels, w.In[first:]...),
		w:    b.tensor(p.DType, p.Layout, p.OutChannels, p.InChannels/p.Groups, w.Size[first:]...),
		y:    b.tensor(p.DType, p.Layout, p.Batch, p.OutChannels, w.Out[first:]...),
		conv: own(b, createConv, destroyConv),
	}
	b.do(func() error {
		return initConv(d.conv, int32(len(w.In)-first), ints(w.PadBefore[first:]), ints(w.Stride[first:]), ints(w.Dilation[first:]), crossCorrelation)
	})
	b.do(func() error { return setConvGroups(d.conv, int32(p.Groups)) })
	// On gfx90a the gradients would otherwise round F16 operands to BF16.
	b.do(func() error { return setConvAttribute(d.conv, attrAlternateF16, 0) })
	if deterministic {
		b.do(func() error { return setConvAttribute(d.conv, attrDeterministic, 1) })
	}
	return d
}

// list asks for solutions in immediate mode, which unlike Find needs no operands and times nothing: the tuner does that.
func (l *Library) list(p dnndriver.Conv, dir *direction, deterministic bool) ([]solution, error) {
	b := l.newBuilder(context.Background())
	found, count := make([]solution, 4*mostSolutions), uint64(0)
	d := b.convolution(p, deterministic)
	first, second, out := dir.tensors(d)
	b.plan(func(h handle) error {
		return dir.list(h, first, second, d.conv, out, uint64(len(found)), &count, &found[0])
	})
	return slices.DeleteFunc(found[:count], func(s solution) bool {
		return !l.trusts(s, p, dir, deterministic)
	}), errors.Join(b.err, b.close())
}

// trusts reports whether a solution keeps to package dnndriver's contract here.
func (l *Library) trusts(s solution, p dnndriver.Conv, dir *direction, deterministic bool) bool {
	switch {
	case algorithmNames[s.Algorithm] == "", naive.has(s), deterministic && alwaysAtomic.has(s):
		return false
	case s.Algorithm == algorithmGEMM && dir != forward && p.DType != executor.F32:
		return false // It adds up its parts in the tensor's own type.
	case s.Algorithm == algorithmGEMM && !l.canMultiply():
		return false
	}
	return keepsPrecision(s, p.DType, deterministic) && replaysWhole(s, p.Window)
}

func (l *Library) canMultiply() bool {
	_, err := rocblas.FindKernels(l.processor)
	return err == nil && streamsShareNothing()
}

// streamsShareNothing reports whether rocBLAS takes its workspace in stream order. Otherwise the rocBLAS handle inside
// each of MIOpen's has a single one, in which the GEMMs of two streams or two replays would meet.
func streamsShareNothing() bool { return env.String("ROCBLAS_STREAM_ORDER_ALLOC") == "1" }

func (l *Library) solutions(p dnndriver.Conv, dir *direction) (candidates []driver.Candidate) {
	found, err := l.list(p, dir, false)
	if err != nil {
		return gpuhost.Declined(name, err)
	}
	// A solution does not say whether it is deterministic, but MIOpen can be asked for only those that are.
	// If that fails, none counts as such.
	steady, _ := l.list(p, dir, true)
	found = slices.Concat(found[:min(len(found), mostSolutions)], steady[:min(len(steady), 1)])
	if len(found) == 0 {
		return gpuhost.Declined(name, errs.Unsupported("MIOpen has no fast solution that keeps NaN, infinity and precision, and replays whole"))
	}
	for i, s := range found {
		same := func(other solution) bool { return other.ID == s.ID }
		if slices.IndexFunc(found, same) < i {
			continue
		}
		deterministic := slices.ContainsFunc(steady, same)
		c := l.candidate(fmt.Sprintf("%s/%s%d", name, algorithmNames[s.Algorithm], s.ID), func(b *builder) {
			b.convolve(b.convolution(p, deterministic), dir, s)
		})
		c.Nondeterministic = !deterministic
		candidates = append(candidates, c)
	}
	return candidates
}

func (b *builder) convolve(d convDescriptors, dir *direction, s solution) {
	first, second, out := dir.tensors(d)
	workspace, at := b.scratch(int(s.Workspace)), dir.operands
	b.plan(func(h handle) error { return dir.compile(h, first, second, d.conv, out, s.ID) })
	b.call(func(h handle, call *driver.Call) error {
		o := call.Operands
		return dir.run(h, first, o[at[0]], second, o[at[1]], d.conv, out, o[at[2]], workspace(call), s.Workspace, s.ID)
	})
}
