package gpu

import (
	"fmt"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/expr"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

const (
	f16, bf16, f32, f64 = executor.F16, executor.BF16, executor.F32, executor.F64
	nhwc, nchw          = dnndriver.NHWC, dnndriver.NCHW
)

var device = driver.Description{ComputeUnits: 132, MaxThreadsPerBlock: 1024}

// problem is any kind of problem.
type problem any

// pass is a step that works beside a vendor's library, or one that a program can do without, and so solves no problem alone.
type pass driver.Candidate

func offers(desc driver.Description, p problem) []driver.Candidate {
	switch p := p.(type) {
	case pass:
		return []driver.Candidate{driver.Candidate(p)}
	case offered:
		return p(desc)
	case dnndriver.BatchNorm:
		return BatchNorm(desc, p)
	case dnndriver.Softmax:
		return Softmax(desc, p)
	case dnndriver.Pool:
		return Pool(desc, p)
	case dnndriver.Conv:
		return Conv(desc, p)
	case dnndriver.ConvGrad:
		return ConvGrad(desc, p)
	case dnndriver.BiasGrad:
		return BiasGrad(desc, p)
	case dnndriver.IndexedPool:
		return IndexedPool(desc, p)
	case dnndriver.PoolGrad:
		return PoolGrad(desc, p)
	case dnndriver.Attention:
		return Attention(desc, plainly(p))
	case joined.Attention:
		return Attention(desc, p)
	case joined.Spans:
		return Spans(desc, p)
	case dnndriver.LRN:
		return LRN(desc, p)
	}
	return GEMM(desc, p.(blasdriver.GEMM))
}

// square returns a window that is the same along height and width.
func square(in, size, stride, pad int) dnndriver.Window {
	out := (in+2*pad-size)/stride + 1
	return dnndriver.Window{
		In: dnndriver.Extent{1, in, in}, Out: dnndriver.Extent{1, out, out},
		Size: dnndriver.Extent{1, size, size}, Stride: dnndriver.Extent{1, stride, stride}, Dilation: dnndriver.Extent{1, 1, 1},
		PadBefore: dnndriver.Extent{0, pad, pad}, PadAfter: dnndriver.Extent{0, pad, pad},
	}
}

func channels(outer, count, inner int) dnndriver.Channels {
	return dnndriver.Channels{Outer: outer, Count: count, Inner: inner}
}

func norm(mode dnndriver.BatchNormMode, t executor.DType, c dnndriver.Channels, a dnndriver.Activation) dnndriver.BatchNorm {
	return dnndriver.BatchNorm{Mode: mode, DType: t, Channels: c, Epsilon: 1e-5, Activation: a, Running: mode == dnndriver.BatchNormForward}
}

func saved(p dnndriver.BatchNorm) dnndriver.BatchNorm {
	p.SavedOutput = true
	return p
}

// blockEnd gives a pass all that the end of a residual block needs.
func blockEnd(p dnndriver.BatchNorm) dnndriver.BatchNorm {
	p.Residual, p.Mask, p.DY2 = true, !p.SavedOutput, p.Mode == dnndriver.BatchNormBackward
	return p
}

func pooling(mode dnndriver.PoolMode, t executor.DType, l dnndriver.Layout, batch, c int, w dnndriver.Window) dnndriver.Pool {
	return dnndriver.Pool{Mode: mode, DType: t, Layout: l, Batch: batch, Channels: c, Window: w}
}

func fusedConv(t executor.DType, l dnndriver.Layout, batch, in, out, groups int, w dnndriver.Window) dnndriver.Conv {
	return dnndriver.Conv{
		DType: t, Layout: l, Batch: batch, InChannels: in, OutChannels: out, Groups: groups, Window: w,
		Bias: true, Residual: true, Activation: dnndriver.Relu,
	}
}

// denseGEMM completes a product whose operands are contiguous.
func denseGEMM(p blasdriver.GEMM, batch int) blasdriver.GEMM {
	p.LeadingA, p.LeadingB, p.LeadingC = max(p.K, 1), p.N, p.N
	if p.TransposeA {
		p.LeadingA = p.M
	}
	if p.TransposeB {
		p.LeadingB = p.K
	}
	if batch > 1 {
		p.Batch = []blasdriver.Axis{{Count: batch, A: p.M * p.K, B: p.K * p.N, C: p.M * p.N}}
	}
	return p
}

// problems reach every kernel, each side of its compile-time branches, and its greatest use of registers.
func problems() map[string]problem {
	const inference, forward, backward = dnndriver.BatchNormInference, dnndriver.BatchNormForward, dnndriver.BatchNormBackward
	large := channels(128*56*56, 256, 1)
	all := map[string]problem{
		"norm/inference":         norm(inference, f16, large, dnndriver.Relu),
		"norm/forward":           norm(forward, f16, large, dnndriver.Relu),
		"norm/backward":          norm(backward, f16, large, dnndriver.Relu),
		"norm/inference-odd":     norm(inference, f32, channels(5, 3, 49), dnndriver.Tanh),
		"norm/inference-sigmoid": norm(inference, bf16, channels(100001, 1000, 1), dnndriver.Sigmoid),
		"norm/forward-huge":      norm(forward, bf16, channels(1<<22+1, 1000, 1), dnndriver.Tanh),
		"norm/forward-nchw":      norm(forward, bf16, channels(32, 64, 3136), dnndriver.Relu6),
		"norm/forward-one-value": norm(forward, f32, channels(1, 7, 1), dnndriver.Identity),
		"norm/backward-saved":    saved(norm(backward, bf16, channels(1<<22+1, 1000, 1), dnndriver.Tanh)),
		"norm/backward-sigmoid":  norm(backward, bf16, channels(100001, 1000, 1), dnndriver.Sigmoid),
		"norm/backward-huge":     norm(backward, f32, channels(3, 5, 1<<30), dnndriver.Identity),

		"norm/forward-residual":        blockEnd(norm(forward, bf16, large, dnndriver.Relu)),
		"norm/backward-residual":       blockEnd(norm(backward, bf16, large, dnndriver.Relu)),
		"norm/backward-residual-saved": blockEnd(saved(norm(backward, f16, channels(100001, 1000, 1), dnndriver.Tanh))),

		"softmax/warp":    dnndriver.Softmax{DType: f16, Channels: channels(128, 1000, 1)},
		"softmax/block":   dnndriver.Softmax{DType: bf16, Channels: channels(64, 32000, 1), Log: true},
		"softmax/long":    dnndriver.Softmax{DType: f32, Channels: channels(1<<16, 50257, 1)},
		"softmax/strided": dnndriver.Softmax{DType: f32, Channels: channels(4, 21, 4096), Log: true},

		"pool/max":         pooling(dnndriver.MaxPool, f16, nhwc, 128, 64, square(112, 3, 2, 1)),
		"pool/global":      pooling(dnndriver.AveragePool, bf16, nhwc, 1, 2048, square(7, 7, 1, 0)),
		"pool/global-nchw": pooling(dnndriver.MaxPool, f32, nchw, 1, 32, square(112, 112, 1, 0)),
		"pool/empty":       pooling(dnndriver.PaddedAveragePool, f32, nchw, 2, 3, square(0, 2, 1, 1)),

		"gemm/large":      denseGEMM(blasdriver.GEMM{DType: f32, M: 4096, N: 4096, K: 4096}, 1),
		"gemm/transposed": denseGEMM(blasdriver.GEMM{DType: bf16, M: 40001, N: 40001, K: 77, TransposeA: true, TransposeB: true}, 3),
		"gemm/double":     denseGEMM(blasdriver.GEMM{DType: f64, M: 500, N: 501, K: 502}, 2),
		"gemm/empty":      denseGEMM(blasdriver.GEMM{DType: f16, M: 3, N: 5}, 1),
		"gemm/few-rows": by(fewRows, joined.Layer{
			GEMM: &blasdriver.GEMM{DType: f32, M: 8, N: 4096, K: 1024}, Norm: &joined.Norm{Centred: true, Scale: f32, Offset: f32}, Epilogue: gate,
		}),

		"conv/stem":        fusedConv(f16, nhwc, 128, 3, 64, 1, square(224, 7, 2, 3)),
		"conv/3x3":         fusedConv(f32, nhwc, 128, 128, 128, 1, square(28, 3, 1, 1)),
		"conv/huge-nchw":   fusedConv(f16, nchw, 1, 514, 130, 1, square(2048, 3, 1, 1)),
		"conv/pointwise":   fusedConv(bf16, nchw, 32, 256, 64, 1, square(56, 1, 1, 0)),
		"conv/empty":       fusedConv(f32, nhwc, 2, 32, 3, 1, square(0, 2, 1, 1)),
		"conv/thin-groups": fusedConv(f32, nchw, 2, 256, 256, 32, square(14, 3, 1, 1)),

		"excite": pass(Excite(device, joined.Excite{
			DType: f16, Images: 32, Pixels: 49, Channels: 1152, Hidden: 48,
			Reduce: joined.Dense{Bias: true, Epilogue: expr.Plain()}, Expand: joined.Dense{Epilogue: expr.Plain()}, Epilogue: expr.Plain(),
		})[0]),
	}
	// The large window has small images, since its kernels take as long to compile as their tiles are large.
	for size, side := range map[int]int{3: 56, 7: 5} {
		all[fmt.Sprint("conv/depthwise", size)] = fusedConv(f16, nhwc, 128, 96, 96, 96, square(side, size, 1, size/2))
	}
	addGradientProblems(all)
	addAttentionProblems(all)
	addTrainingProblems(all)
	addAlgebraProblems(all)
	addQuantizedProblems(all)
	return all
}
