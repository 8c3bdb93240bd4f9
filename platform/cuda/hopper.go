package cuda

import (
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/platform/cuda/internal/hopper"
)

// Hopper's kernels need no device to be offered, so one that is absent offers them too.
type hopperProvider interface {
	dnndriver.QuantizedConvProvider
	joined.AttentionProvider
	joined.CodedProvider
}

var _, _ hopperProvider = (*device)(nil), absent{}

func (d *device) QuantizedConv(p dnndriver.QuantizedConv) []driver.Candidate {
	return hopper.QuantizedConv(d.Description(), p)
}

func (a absent) QuantizedConv(p dnndriver.QuantizedConv) []driver.Candidate {
	return hopper.QuantizedConv(a.Description(), p)
}

func (d *device) JoinedAttention(p joined.Attention) []driver.Candidate {
	return hopper.Attention(d.Description(), p)
}

func (a absent) JoinedAttention(p joined.Attention) []driver.Candidate {
	return hopper.Attention(a.Description(), p)
}

func (d *device) CodedSum(p joined.CodedSum) []driver.Candidate {
	return hopper.CodedSum(d.Description(), p)
}

func (a absent) CodedSum(p joined.CodedSum) []driver.Candidate {
	return hopper.CodedSum(a.Description(), p)
}

func (d *device) CodedPool(p joined.CodedPool) []driver.Candidate {
	return hopper.CodedPool(d.Description(), p)
}

func (a absent) CodedPool(p joined.CodedPool) []driver.Candidate {
	return hopper.CodedPool(a.Description(), p)
}
