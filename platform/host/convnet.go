package host

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/platform/host/internal/compute"
)

var _ interface {
	dnndriver.ConvGradProvider
	dnndriver.BiasGradProvider
	dnndriver.IndexedPoolProvider
	dnndriver.PoolGradProvider
	dnndriver.LRNProvider
	dnndriver.QuantizedConvProvider
} = device{}

func (device) ConvGrad(p dnndriver.ConvGrad) []driver.Candidate {
	if p.Mode == dnndriver.ConvDataGrad {
		return offer("conv-data-grad", p.Conv, compute.ConvDataGrad)
	}
	return offer("conv-filter-grad", p.Conv, compute.ConvFilterGrad)
}

func (device) BiasGrad(p dnndriver.BiasGrad) []driver.Candidate {
	return offer("bias-grad", p, compute.BiasGrad)
}

func (device) IndexedPool(p dnndriver.IndexedPool) []driver.Candidate {
	return offer("indexed-pool", p, compute.IndexedPool)
}

func (device) PoolGrad(p dnndriver.PoolGrad) []driver.Candidate {
	return offer("pool-grad", p.Pool, compute.PoolGrad)
}

func (device) QuantizedConv(p dnndriver.QuantizedConv) []driver.Candidate {
	return offerFrozen("quantized-conv", p, p.Product.FrozenB, codesForm(p.Product), compute.QuantizedConv)
}

func (device) LRN(p dnndriver.LRN) []driver.Candidate { return offer("lrn", p, compute.LRN) }
