package cuda

import (
	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/internal/native/nccl"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

var _ collectivedriver.Provider = (*device)(nil)

func init() { nccl.NCCL.API.Explain = cu.NoticingFaults(nccl.NCCL.API.Explain) }

func (d *device) Collectives() (collectivedriver.Backend, error) { return nccl.NCCL.On(d.Do) }
