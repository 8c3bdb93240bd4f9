package gpu

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/rand/randdriver"
)

// offered is a problem that knows its own candidates.
type offered func(driver.Description) []driver.Candidate

func by[P any](offer func(driver.Description, P) []driver.Candidate, p P) offered {
	return func(desc driver.Description) []driver.Candidate { return offer(desc, p) }
}

func addTrainingProblems(all map[string]problem) {
	forward := dnndriver.Norm{DType: bf16, Parameters: bf16, Epsilon: 1e-5, Scale: true, Offset: true, Statistics: true}
	backward := forward
	backward.Backward = true
	all["layernorm/sum"] = by(LayerNorm, dnndriver.LayerNorm{Norm: forward, Rows: 16384, Count: 16384, Residual: true, Sum: true})
	all["layernorm/backward"] = by(LayerNorm, dnndriver.LayerNorm{Norm: backward, Rows: 1 << 20, Count: 4096})
	backward.Parameters = f32
	all["layernorm/backward-widest"] = by(LayerNorm, dnndriver.LayerNorm{Norm: backward, Rows: 4096, Count: 8192, RMS: true})
	backward.DType = f32
	all["layernorm/residual"] = pass(ResidualNorm(device, joined.ResidualNorm{
		LayerNorm: dnndriver.LayerNorm{Norm: backward, Rows: 16384, Count: 768},
		Branches:  joined.Branches{Added: bf16, Result: bf16, Carried: true, Copied: true, Summed: true},
	})[0])
	backward.DType = bf16
	all["groupnorm/large"] = by(GroupNorm, dnndriver.GroupNorm{Norm: forward, Batch: 2, Positions: 4096, Channels: 320, Groups: 32})
	all["groupnorm/backward"] = by(GroupNorm, dnndriver.GroupNorm{Norm: backward, Layout: nchw, Batch: 32, Positions: 784, Channels: 128, Groups: 32})
	all["softmax/backward"] = by(SoftmaxGrad, dnndriver.SoftmaxGrad{DType: f32, Channels: channels(8192, 16384, 1), Log: true})

	loss := dnndriver.CrossEntropy{DType: f16, Labels: executor.I64, Channels: channels(4096, 50257, 1), Weights: true, Ignore: true, IgnoredLabel: -100}
	all["crossentropy/forward"] = by(CrossEntropy, loss)
	roomy, aligned := device, loss
	roomy.SharedMemory, aligned.Channels.Count = 64<<10, 50304
	all["crossentropy/both"] = pass(LossAndGradient(roomy, joined.LossAndGradient{CrossEntropy: aligned})[0])
	loss.Backward = true
	all["crossentropy/backward"] = by(CrossEntropy, loss)

	all["embedding/backward"] = by(Embedding, dnndriver.Embedding{Backward: true, DType: f16, Indices: executor.I64, Rows: 30522, Width: 768, Count: 16384})
	all["dropout"] = by(Dropout, dnndriver.Dropout{DType: f16, Count: 1<<31 + 3, Threshold: 1 << 31, Factor: 2, Mask: true})
	all["adamw"] = by(Optimizer, dnndriver.Optimizer{AdamW: true, Pieces: 6000, Gradients: bf16, Half: bf16, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8})
	all["sample/normal"] = by(Sample, randdriver.Sample{Kind: randdriver.Normal, DType: f16, Count: 1001, Scale: 1})
	all["sample/given"] = by(Sample, randdriver.Sample{Kind: randdriver.Bits, DType: executor.U8, Count: 1001, Given: true})
}
