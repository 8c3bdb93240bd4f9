package gpu

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
)

func addGradientProblems(all map[string]problem) {
	data := func(c dnndriver.Conv) problem { return dnndriver.ConvGrad{Mode: dnndriver.ConvDataGrad, Conv: c} }
	filter := func(c dnndriver.Conv) problem { return dnndriver.ConvGrad{Mode: dnndriver.ConvFilterGrad, Conv: c} }
	depthwise := fusedConv(f16, nhwc, 128, 96, 96, 96, square(56, 3, 1, 1))
	maxPool := pooling(dnndriver.MaxPool, bf16, nhwc, 128, 64, square(112, 3, 2, 1))
	all["conv-data/stride"] = data(fusedConv(bf16, nhwc, 128, 128, 128, 1, square(56, 3, 2, 1)))
	all["conv-data/depthwise"] = data(depthwise)
	all["conv-filter/nchw"] = filter(fusedConv(f32, nchw, 128, 256, 512, 1, square(14, 3, 1, 1)))
	all["conv-filter/depthwise"] = filter(depthwise)
	all["bias-grad"] = dnndriver.BiasGrad{DType: bf16, Channels: channels(128*56*56, 256, 1)}
	all["pool-grad/max"] = dnndriver.PoolGrad{Pool: maxPool}
	all["pool-grad/global"] = dnndriver.PoolGrad{Pool: pooling(dnndriver.AveragePool, bf16, nhwc, 128, 2048, square(7, 7, 1, 0))}
	all["pool/indexed"] = dnndriver.IndexedPool{Pool: pooling(dnndriver.MaxPool, f32, nchw, 1, 32, square(112, 112, 1, 0))}
	all["lrn"] = dnndriver.LRN{Backward: true, DType: f16, Channels: channels(8, 96, 3025), Size: 5, Alpha: 1e-4, Beta: 0.75, Bias: 1}
}

func TestEverySplitOfALongSumHasTerms(t *testing.T) {
	small := tile{64, 64, 16}
	for k := 1; k < 1<<17; k += 37 {
		splits, steps := product{dtype: f32, batch: 1, m: 8, n: 8, k: k}.splits(device, small), ceilDiv(k, small.step)
		assert.Less(t, (splits-1)*ceilDiv(steps, splits), steps, "k = %d", k)
	}
}

func TestOnlyASmallResultOfLongSumsIsSplit(t *testing.T) {
	first := func(m, k int) string {
		return GEMM(device, denseGEMM(blasdriver.GEMM{DType: f32, M: m, N: m, K: k}, 1))[0].Name
	}
	assert.Equal(t, "portable/tile64x64-split", first(64, 4096))
	assert.Equal(t, "portable/tile64x64", first(64, 256))
	assert.Equal(t, "portable/tile128x128", first(4096, 4096))
}

func TestAStrideSparesTurns(t *testing.T) {
	assert.Equal(t, readers{phases: 4, cells: 28 * 28, turns: 4}, readersOf(square(56, 3, 2, 1)))
	assert.Equal(t, readers{phases: 49, cells: 1, turns: 1}, readersOf(backwardWindow(square(7, 7, 1, 0))))
}
