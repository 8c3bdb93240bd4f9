package cuda

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
)

var _ interface {
	dnndriver.AttentionProvider
	joined.AttentionLibrary
} = (*device)(nil)

func (d *device) Attention(p dnndriver.Attention) []driver.Candidate {
	return d.AnyAttention(joined.PlainAttention(dnndriver.RaggedAttention{Attention: p}))
}

func (d *device) AnyAttention(p joined.Attention) []driver.Candidate { return d.dnn.Attention(p) }
