package hopper

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

func codedSum(channels, window int) joined.CodedSum {
	l := layer(8, channels, 64, 28, window, 1)
	return joined.CodedSum{Other: executor.I8, Result: executor.U8, ZeroOther: true, Conv: dnndriver.QuantizedConv{
		Batch: l.Batch, InChannels: channels, Window: l.Window,
		Product: blasdriver.QuantizedGEMM{
			DType: executor.I8, Codes: executor.I8, Result: executor.I8, Batch: 1, N: l.OutChannels,
			Bias: executor.F32, Scale: executor.F32, ZeroA: true, ZeroC: true,
		},
	}}
}

func TestDeclinesCodesThatItCannotConvolve(t *testing.T) {
	require.NotEmpty(t, CodedSum(h100, codedSum(64, 3)))
	for name, change := range map[string]func(*dnndriver.QuantizedConv){
		"zero points of filters":  func(p *dnndriver.QuantizedConv) { p.Product.Zero = executor.I8 },
		"groups":                  func(p *dnndriver.QuantizedConv) { p.Product.Batch = 2 },
		"ragged filters":          func(p *dnndriver.QuantizedConv) { p.Product.N = 72 },
		"ragged channels":         func(p *dnndriver.QuantizedConv) { p.InChannels = 24 },
		"too many taps to pad":    func(p *dnndriver.QuantizedConv) { p.Window = layer(8, 64, 64, 28, 7, 1).Window },
		"a first layer and a sum": func(p *dnndriver.QuantizedConv) { p.InChannels = 3 },
	} {
		p := codedSum(64, 3)
		change(&p.Conv)
		assert.Empty(t, CodedSum(h100, p), name)
	}
}

// codedChain is the end of a bottleneck, with the start of the next.
func codedChain() joined.CodedSum {
	p := codedSum(64, 1)
	p.Conv.Batch, p.Conv.Product.ZeroA, p.Result = 64, false, executor.I8
	p.Next = new(p.Conv)
	p.Conv.Product.N, p.Next.InChannels = 256, 256
	return p
}

func TestDeclinesCodesThatItCannotChain(t *testing.T) {
	require.NotEmpty(t, CodedSum(h100, codedChain()))
	for name, change := range map[string]func(first, second *dnndriver.QuantizedConv){
		"a zero point of the input": func(first, _ *dnndriver.QuantizedConv) { first.Product.ZeroA = true },
		"a zero point of the sum":   func(_, second *dnndriver.QuantizedConv) { second.Product.ZeroA = true },
		"zero points of filters":    func(_, second *dnndriver.QuantizedConv) { second.Product.Zero = executor.I8 },
		"filters of another type":   func(_, second *dnndriver.QuantizedConv) { second.Product.Codes = executor.U8 },
		"a result of floats":        func(_, second *dnndriver.QuantizedConv) { second.Product.Result = executor.F16 },
		"a stride":                  func(_, second *dnndriver.QuantizedConv) { second.Window = layer(64, 256, 64, 28, 1, 2).Window },
	} {
		p := codedChain()
		change(&p.Conv, p.Next)
		assert.Empty(t, CodedSum(h100, p), name)
	}
}
