package host

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/platform/host/internal/compute"
)

var _ interface {
	dnndriver.LayerNormProvider
	dnndriver.GroupNormProvider
	dnndriver.SoftmaxGradProvider
	dnndriver.CrossEntropyProvider
	dnndriver.DropoutProvider
	dnndriver.EmbeddingProvider
	dnndriver.OptimizerProvider
	dnndriver.SkippableOptimizerProvider
} = device{}

func (device) LayerNorm(p dnndriver.LayerNorm) []driver.Candidate {
	return offer("layernorm", p, compute.LayerNorm)
}

func (device) GroupNorm(p dnndriver.GroupNorm) []driver.Candidate {
	return offer("groupnorm", p, compute.GroupNorm)
}

func (device) SoftmaxGrad(p dnndriver.SoftmaxGrad) []driver.Candidate {
	return offer("softmaxgrad", p, compute.SoftmaxGrad)
}

func (device) CrossEntropy(p dnndriver.CrossEntropy) []driver.Candidate {
	return offer("crossentropy", p, compute.CrossEntropy)
}

func (device) Dropout(p dnndriver.Dropout) []driver.Candidate {
	return offer("dropout", p, compute.Dropout)
}

func (device) Embedding(p dnndriver.Embedding) []driver.Candidate {
	return offer("embedding", p, compute.Embedding)
}

func (device) Optimizer(p dnndriver.Optimizer) []driver.Candidate {
	return offer("optimizer", p, compute.Optimizer)
}

func (device) SkippableOptimizer(p dnndriver.SkippableOptimizer) []driver.Candidate {
	return offer("optimizer", p, compute.SkippableOptimizer)
}
