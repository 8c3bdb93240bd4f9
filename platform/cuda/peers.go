package cuda

import (
	"github.com/streamexec/streamexec/internal/native/gpuhost"
	"github.com/streamexec/streamexec/platform/cuda/internal/cu"
)

var peers = gpuhost.Peers[*device]{Reach: (*device).reach}

func (d *device) reach(peer *device) error {
	var can int32
	if err := cu.DeviceCanAccessPeer(&can, d.id, peer.id); err != nil || can == 0 {
		return err
	}
	if err := d.Do(func() error { return cu.CtxEnablePeerAccess(peer.ctx, 0) }); !cu.Is(err, cu.PeerAccessEnabled) {
		return err
	}
	return nil
}
