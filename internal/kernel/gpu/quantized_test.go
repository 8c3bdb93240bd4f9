package gpu

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
)

func addQuantizedProblems(all map[string]problem) {
	const i8, u8 = executor.I8, executor.U8
	type product = blasdriver.QuantizedGEMM
	window := dnndriver.Window{
		In: dnndriver.Extent{1, 56, 56}, Out: dnndriver.Extent{1, 54, 54}, Size: dnndriver.Extent{1, 3, 3},
		Stride: dnndriver.Extent{1, 1, 1}, Dilation: dnndriver.Extent{1, 1, 1},
	}
	layer := product{DType: u8, Result: u8, Batch: 2, M: 54 * 54, N: 512, K: 576, Codes: i8, Bits: 8, Group: 576, Zero: i8, ZeroA: true, Bias: executor.I32, Scale: f32}
	token := product{DType: bf16, Result: bf16, Batch: 1, M: 1, N: 4096, K: 4096, Codes: u8, Bits: 4, Group: 128, Scale: bf16, Zero: u8}
	for name, p := range map[string]problem{
		"quantized/token":  by(QuantizedGEMM, token),
		"quantized/decode": pass(DecodeB(token)),
		"quantized/rows":   by(QuantizedGEMM, product{DType: f16, Result: f16, Batch: 1, M: 32, N: 4096, K: 4096, Codes: executor.F8E4M3, Bits: 8, Group: 4096, Scale: f32}),
		"quantized/conv":   by(QuantizedConv, dnndriver.QuantizedConv{Product: layer, Batch: 1, InChannels: 128, Window: window}),
	} {
		all[name] = p
	}
}
