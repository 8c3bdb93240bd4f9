package host

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/platform/host/internal/compute"
)

var _ interface {
	dnndriver.AttentionProvider
	dnndriver.RaggedAttentionProvider
} = device{}

func (device) Attention(p dnndriver.Attention) []driver.Candidate {
	return offer("attention", p, compute.Attention)
}

func (device) RaggedAttention(p dnndriver.RaggedAttention) []driver.Candidate {
	return offer("attention", p, compute.RaggedAttention)
}
