package host

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/platform/host/internal/compute"
)

var _ interface {
	dnndriver.AttentionProvider
	dnndriver.RaggedAttentionProvider
	joined.AttentionLibrary
	joined.SpansProvider
} = device{}

func (d device) Attention(p dnndriver.Attention) []driver.Candidate {
	return d.RaggedAttention(dnndriver.RaggedAttention{Attention: p})
}

func (d device) RaggedAttention(p dnndriver.RaggedAttention) []driver.Candidate {
	return d.AnyAttention(joined.PlainAttention(p))
}

func (device) AnyAttention(p joined.Attention) []driver.Candidate {
	return offer("attention", p, compute.Attention)
}

func (device) Spans(p joined.Spans) []driver.Candidate { return offer("spans", p, compute.Spans) }
