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
