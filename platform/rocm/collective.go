package rocm

import (
	"github.com/streamexec/streamexec/collective/collectivedriver"
	"github.com/streamexec/streamexec/internal/native/nccl"
)

var _ collectivedriver.Provider = (*device)(nil)

func (d *device) Collectives() (collectivedriver.Backend, error) { return nccl.RCCL.On(d.Do) }
