package cuda

import (
	"github.com/streamexec/streamexec/blas/blasdriver"
	"github.com/streamexec/streamexec/dnn/dnndriver"
	"github.com/streamexec/streamexec/executor/driver"
	"github.com/streamexec/streamexec/internal/kernel/joined"
	"github.com/streamexec/streamexec/platform/cuda/internal/hopper"
)

// hopperOnly offers for the problems that only Hopper's kernels solve. They need no device to be offered, so one that
// is absent offers them too.
type hopperOnly struct{ describe func() driver.Description }

var _, _ interface {
	blasdriver.QuantizedGEMMProvider
	dnndriver.QuantizedConvProvider
	joined.Provider
	joined.LayerProvider
	joined.StandbyProvider
	joined.AttentionProvider
	joined.CodedProvider
} = (*device)(nil), absent{}

func (h hopperOnly) QuantizedGEMM(p blasdriver.QuantizedGEMM) []driver.Candidate {
	return hopper.QuantizedGEMM(h.describe(), p)
}

func (h hopperOnly) QuantizedConv(p dnndriver.QuantizedConv) []driver.Candidate {
	return hopper.QuantizedConv(h.describe(), p)
}

func (h hopperOnly) Joined(p joined.Problem) []driver.Candidate {
	return hopper.Joined(h.describe(), p)
}

func (h hopperOnly) Layer(p joined.Layer) []driver.Candidate {
	return hopper.Layer(h.describe(), p)
}

func (h hopperOnly) StandbyGEMM(p blasdriver.GEMM) []driver.Candidate {
	return hopper.StandbyGEMM(h.describe(), p)
}

func (h hopperOnly) JoinedAttention(p joined.Attention) []driver.Candidate {
	return hopper.Attention(h.describe(), p)
}

func (h hopperOnly) CodedSum(p joined.CodedSum) []driver.Candidate {
	return hopper.CodedSum(h.describe(), p)
}

func (h hopperOnly) CodedPool(p joined.CodedPool) []driver.Candidate {
	return hopper.CodedPool(h.describe(), p)
}
